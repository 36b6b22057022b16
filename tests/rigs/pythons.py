"""Other Python versions, and environments with nothing of civitals in them."""

import os
import shutil
import subprocess
from pathlib import Path

from rigs import CACHE, missing


def interpreter(version):
    """From the rigs' cache, pyenv or PATH."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    candidates = [CACHE / f"python{version}/bin/python", *pyenv.glob(f"versions/{version}.*/bin/python")]
    for candidate in filter(None, [*candidates, shutil.which(f"python{version}")]):
        if os.path.exists(candidate) and subprocess.run([candidate, "-c", ""], capture_output=True).returncode == 0:
            return str(candidate)
    return missing(f"the program python{version}")


def environment(folder, python, *requirements):
    """The `bin` folder of a new virtual environment."""
    subprocess.run([python, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", *requirements], check=True)
    return folder / "bin"
