"""Stops a process for a moment. It goes on afterwards, even if `run` is killed meanwhile."""

import contextlib
import signal
import subprocess
from collections.abc import Iterator

from civitals.monitor.run.process_ancestry import send

# Its stdin is closed by the death of `run` too.
_RESUMER = "read -r _; kill -CONT $0"


@contextlib.contextmanager
def paused(pid: int) -> Iterator[None]:
    with contextlib.ExitStack() as resuming:
        with contextlib.suppress(OSError):  # the job may have used up its processes
            quiet = subprocess.DEVNULL
            command = ["/bin/sh", "-c", _RESUMER, str(pid)]
            resumer = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
            )
            resuming.enter_context(resumer)
            resuming.callback(resumer.kill)
        resuming.callback(send, signal.SIGCONT, [pid])
        send(signal.SIGSTOP, [pid])
        yield
