"""Loads the probe, then gets out of the way. Run by sitecustomize, on any Python from 2.7."""

import os
import sys

folder = os.path.dirname(os.path.abspath(globals()["shadow"]))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != folder]

is_wanted = os.environ.get("CIVITALS_MARKS_DIR") or os.environ.get("CIVITALS_WHY_DIR")
if sys.version_info >= (3, 8) and is_wanted and "civitals_probe" not in sys.modules:
    try:
        package = type(sys)("civitals_probe")
        package.__path__ = [os.path.join(folder, "civitals_probe")]
        with open(os.path.join(folder, "civitals_probe", "__init__.py"), "rb") as source:
            exec(compile(source.read(), "<civitals_probe/__init__.py>", "exec"), vars(package))
        sys.modules["civitals_probe"] = package
        sys.meta_path.insert(0, package.ImportWatcher())
    except Exception:
        pass


class WorkingFolder(object):
    """With no PYTHONPATH, `$PYTHONPATH:src` has an empty entry, which stands for the working folder. Ours filled it.

    A careful script makes the same value and no such entry. So this finds only the modules that nothing else does.
    """

    def __init__(self):  # type: () -> None
        self.folder = os.getcwd()

    def find_spec(self, name, path=None, target=None):  # type: (str, object, object) -> object
        spec = None if path else sys.modules["_frozen_importlib_external"].PathFinder.find_spec(name, [self.folder])
        if spec is None or spec.origin:
            return spec
        spec.submodule_search_locations = [os.path.join(self.folder, name)]  # or it would follow sys.path
        for _, _, files in os.walk(spec.submodule_search_locations[0]):
            if any(each.endswith(".py") for each in files):
                return spec
        return None


if (
    sys.version_info >= (3, 8)
    and os.environ.get("CIVITALS_NO_PYTHONPATH")
    and os.pathsep in os.environ.get("PYTHONPATH", "")
):
    try:
        sys.meta_path.append(WorkingFolder())  # type: ignore[arg-type]
    except OSError:
        pass

# Run the sitecustomize that ours shadows. If there is none, `site` gets the ImportError that it
# expects. Python 2 would clear our module's globals if nothing referred to it.
ours = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
