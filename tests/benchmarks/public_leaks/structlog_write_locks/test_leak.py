import io

import structlog


def test_it():
    for job in range(1200):
        output = io.StringIO()
        log = structlog.wrap_logger(structlog.WriteLogger(output), processors=[structlog.processors.JSONRenderer()])
        for step in range(20):
            log.info("step done", job=job, step=step, detail="x" * 2000)
        assert output.getvalue().count("\n") == 20
