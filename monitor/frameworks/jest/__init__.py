"""jest."""

from civitals.monitor.frameworks.javascript import JAVASCRIPT

FRAMEWORK = JAVASCRIPT._replace(
    name="jest",
    reader="Jest",
    command="npx jest",
    forced_exit="--forceExit",
    fewer_workers="Run jest with --maxWorkers={}",
    more_workers="run the files side by side with --maxWorkers",
    fewer_threads="Run jest with --maxConcurrency=1",
    fresh_heap="run jest with --workerIdleMemoryLimit={}MB and without --runInBand",
)
