"""Loads the probe, then gets out of the way. Run by sitecustomize, on any Python from 2.7."""

import os
import sys

folder = os.path.dirname(os.path.abspath(globals()["shadow"]))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != folder]

if sys.version_info >= (3, 8) and os.environ.get("CIVITALS_MARKS_DIR") and "civitals_probe" not in sys.modules:
    try:
        package = type(sys)("civitals_probe")
        package.__path__ = [os.path.join(folder, "civitals_probe")]
        with open(os.path.join(folder, "civitals_probe", "__init__.py"), "rb") as source:
            exec(compile(source.read(), "<civitals_probe/__init__.py>", "exec"), vars(package))
        sys.modules["civitals_probe"] = package
        sys.meta_path.insert(0, package.ImportWatcher())
    except Exception:
        pass

# Run the sitecustomize that ours shadows. If there is none, `site` gets the ImportError that it
# expects. Python 2 would clear our module's globals if nothing referred to it.
ours = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
