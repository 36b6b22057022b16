"""Starts one step, relays its output, and stops it the way GitHub's runner does."""

import os
import select
import signal
import subprocess
import time

CANCEL_SIGNALS = ((0, signal.SIGINT), (7.5, signal.SIGTERM), (10, signal.SIGKILL))  # seconds after the cancel
HELD_PIPE_SECONDS = 5


def run(command, *, env, cwd, log, is_cancelled, time_scale):
    """Returns the exit code, and whether the step was cancelled."""
    step = subprocess.Popen(
        command, env=env, cwd=cwd, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    try:
        with open(f"/proc/{step.pid}/oom_score_adj", "w") as score:
            score.write("500")
    except OSError:
        pass  # it has already ended

    pipes, signals = [step.stdout, step.stderr], list(CANCEL_SIGNALS)
    cancelled_at = ended_at = None
    while ended_at is None or (pipes and time.monotonic() < ended_at + HELD_PIPE_SECONDS * time_scale):
        for pipe in select.select(pipes, [], [], 0.1 if pipes else 0.01)[0]:
            if chunk := os.read(pipe.fileno(), 65536):
                log.write(chunk)
            else:
                pipes.remove(pipe)
        now = time.monotonic()
        if step.poll() is not None:
            ended_at = ended_at or now
        elif cancelled_at or is_cancelled():
            cancelled_at = cancelled_at or now
            if signals and now >= cancelled_at + signals[0][0] * time_scale:
                step.send_signal(signals.pop(0)[1])  # never to its children, or its group
    step.stdout.close()
    step.stderr.close()
    return step.returncode if step.returncode >= 0 else 128 - step.returncode, cancelled_at is not None
