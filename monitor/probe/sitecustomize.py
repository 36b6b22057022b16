"""`civitals run` puts this folder first on PYTHONPATH, so every Python in the job runs this file.

Coverage tools would count our files as the project's, and could fail its threshold. They pass
over code whose file name is in angle brackets, so the whole probe runs under such names.
"""

with open(__file__.rpartition("sitecustomize")[0] + "civitals_probe/bootstrap.py", "rb") as _file:  # pragma: no cover
    exec(compile(_file.read(), "<civitals_probe/bootstrap.py>", "exec"), {"shadow": __file__})
