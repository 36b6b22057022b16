"""The engine's client. As a program it is `docker exec`, which relays output and forwards no signal.

docker.py SOCKET CONTAINER WORKDIR VARIABLE... -- COMMAND...
"""

import json
import os
import signal
import socket
import sys


def call(address, **request):
    """Prints the output that the engine sends, and returns its last reply."""
    with socket.socket(socket.AF_UNIX) as engine:
        engine.connect(address)
        engine.sendall(json.dumps(request).encode() + b"\n")
        for reply in map(json.loads, engine.makefile("rb")):
            if "output" not in reply:
                return reply
            sys.stdout.buffer.write(reply["output"].encode("latin-1"))
            sys.stdout.buffer.flush()
    raise ConnectionError(f"the engine failed to {request['action']}")


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    address, container, workdir, *rest = sys.argv[1:]
    env, command = {name: os.environ[name] for name in rest[: rest.index("--")]}, rest[rest.index("--") + 1 :]
    sys.exit(call(address, action="exec", container=container, workdir=workdir, env=env, command=command)["exit_code"])
