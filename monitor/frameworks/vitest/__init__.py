"""vitest."""

from civitals.monitor.frameworks.javascript import JAVASCRIPT

FRAMEWORK = JAVASCRIPT._replace(
    name="vitest",
    reader="Vitest",
    command="npx vitest run",
    fewer_workers="Run vitest with --maxWorkers={}",
    fewer_threads="Run vitest with --maxConcurrency=1",
    fresh_heap="run vitest with --pool=forks --isolate and no singleFork, so that each file gets a new process",
)
