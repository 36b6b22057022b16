"""mocha."""

from civitals.monitor.frameworks.javascript import JAVASCRIPT

FRAMEWORK = JAVASCRIPT._replace(
    name="mocha",
    reader="Mocha",
    command="npx mocha",
    forced_exit="--exit",
    fewer_workers="Run mocha with `--jobs {}`",
    more_workers="run the files side by side with --parallel",
    collects_files=True,
)
