"""Runs inside the guest: executes the shell scripts that arrive on the second serial port."""

import json
import os
import subprocess
import tempfile
import tty

port = os.open("/dev/ttyS1", os.O_RDWR | os.O_NOCTTY)
tty.setraw(port)
with open(port, "rb") as requests, open(os.dup(port), "wb") as replies:
    replies.write(b'"ready"\n')
    replies.flush()
    for line in requests:
        # A file, not a pipe, so that a script may leave a process running.
        with tempfile.TemporaryFile() as output:
            code = subprocess.call(["bash", "-ec", json.loads(line)], stdout=output, stderr=output)
            output.seek(0)
            replies.write(json.dumps([code, output.read().decode(errors="replace")]).encode() + b"\n")
            replies.flush()
