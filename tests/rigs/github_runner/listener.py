"""Runner.Listener: loads `.env`, then runs the jobs that appear in `queue/`, one at a time, each in a worker."""

import os
import subprocess
import time
from pathlib import Path

root = Path.cwd()
# The real one sets these inside .NET, so only its children's /proc/PID/environ shows them.
environment = dict(os.environ)
if (root / ".env").exists():
    for line in (root / ".env").read_text(encoding="utf-8-sig").split("\n"):
        name, equals, value = line.partition("=")
        if name and equals:
            environment.pop(name, None)
            environment |= {name: value} if value else {}
(root / "listening").write_text(str(os.getpid()))

while True:
    for queued in sorted((root / "queue").glob("*.json")):
        folder = root / "jobs" / queued.stem
        folder.mkdir(exist_ok=True)
        queued.rename(folder / "job.json")
        worker = [root / "bin/Runner.Worker", "-ES", Path(__file__).with_name("worker.py"), "spawnclient", folder]
        (folder / "done").write_text(str(subprocess.call(worker, env=environment, stdin=subprocess.DEVNULL)))
    time.sleep(0.2)
