"""Builds the guest's disk: Debian with systemd and Python, kept between runs, and this checkout."""

import hashlib
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from rigs import CACHE, REPOSITORY, SCENARIOS, program

PACKAGES = "systemd-sysv,systemd-oomd,earlyoom,e2fsprogs,udev,dbus,python3,procps,util-linux,linux-image-cloud-amd64"
GUEST_PYTHON = "3.11"  # Debian 12's
SHELL_UNIT = """\
[Service]
ExecStart=/usr/bin/python3 /opt/guest_shell.py
OOMScoreAdjust=-1000
OOMPolicy=continue
"""
COMMAND = """\
#!/usr/bin/python3
from civitals.monitor.cli.main import main
main()
"""


def base_image():
    """The folder that holds `disk.img` and `vmlinuz`."""
    inputs = [Path(__file__), Path(__file__).with_name("guest_shell.py"), REPOSITORY / "requirements.lock"]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()
    folder = CACHE / f"guest-{digest[:12]}"
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            _build(Path(scratch)).rename(folder)
    return folder


def _build(scratch):
    root, result, extras = scratch / "root", scratch / "result", scratch / "extras"
    result.mkdir()
    site = extras / f"usr/local/lib/python{GUEST_PYTHON}/dist-packages"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--only-binary=:all:"]
    libraries = ["msgspec", "platformdirs", "prometheus-client", "py-spy", "pytest", "pytest-forked", "pytest-xdist"]
    target = [f"--python-version={GUEST_PYTHON}", f"--target={site}", "-c", REPOSITORY / "requirements.lock"]
    subprocess.run([*pip, *target, *libraries], check=True)
    for path, text in {
        "opt/guest_shell.py": Path(__file__).with_name("guest_shell.py").read_text(),
        "etc/systemd/system/guest-shell.service": SHELL_UNIT,
        "usr/local/bin/civitals": COMMAND,
    }.items():
        (extras / path).parent.mkdir(parents=True, exist_ok=True)
        (extras / path).write_text(text)
    shutil.move(site / "bin/py-spy", extras / "usr/local/bin")
    (extras / "usr/local/bin/civitals").chmod(0o755)
    inside = [
        "useradd --create-home ci",
        "useradd --system civitals",
        "systemctl -q disable earlyoom systemd-oomd.service systemd-oomd.socket",  # the tests that need one start it
        "python3 -m compileall -q /usr/lib/python3.11 /usr/local/lib",  # compiling is slow when emulated
    ]
    subprocess.run(
        [
            program("mmdebstrap"),
            "--quiet",
            "--variant=apt",
            f"--include={PACKAGES}",
            f"--customize-hook=sync-in {extras} /",
            *(f'--customize-hook=chroot "$1" {command}' for command in inside),
            "bookworm",
            root,
        ],
        check=True,
    )
    shutil.copy(next(root.glob("boot/vmlinuz-*")), result / "vmlinuz")
    subprocess.run([program("mke2fs"), "-q", "-t", "ext4", "-d", root, result / "disk.img", "2G"], check=True)
    return result


def pack_checkout(archive):
    """A tar of the product and the scenarios, laid out as the guest unpacks it."""
    site = f"usr/local/lib/python{GUEST_PYTHON}/dist-packages/civitals"
    with tarfile.open(archive, "w") as tar:
        tar.add(REPOSITORY / "monitor", f"{site}/monitor")
        tar.add(REPOSITORY / "exporters", f"{site}/exporters")
        tar.add(SCENARIOS, "opt/scenarios")
