"""`node --test`."""

from civitals.monitor.frameworks.javascript import JAVASCRIPT

FRAMEWORK = JAVASCRIPT._replace(
    name="node_test",
    reader="NodeTest",
    command="node --test",
    forced_exit="--test-force-exit",
    fewer_workers="Run node with --test-concurrency={}",
    fewer_threads="Take `concurrency` off these tests",
)
