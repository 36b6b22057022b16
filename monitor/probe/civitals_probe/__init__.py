"""The part of civitals that runs inside the tests' interpreter.

That interpreter is not ours: standard library only, Python 3.8 or newer, no threads, no
processes, and no exception ever escapes. Every Python in the job imports this file, so it
imports nothing until pytest or unittest appears.
"""

import sys

OLDEST_PYTEST = 7


class ImportWatcher:
    """A finder that sees pytest or unittest being imported, and loads the rest of the probe.

    It stays on `sys.meta_path`, because leaving while Python walks that list would skip the
    next finder.
    """

    done = False

    def find_spec(self, name: str, path: "list[str] | None" = None, target: object = None) -> object:
        if name.startswith("civitals_probe.") and path:
            return _spec_hidden_from_coverage(name, f"{path[0]}/{name.partition('.')[2]}.py")
        try:
            if not self.done and name.startswith("_pytest."):
                self._add_plugin()
            elif name == "unittest.loader":  # by now its cases and suites are defined
                module = "why_unittest" if "CIVITALS_WHY_DIR" in sys.modules["os"].environ else "unittest_patch"
                __import__(f"civitals_probe.{module}", fromlist=["install"]).install()
        except Exception:
            try:
                __import__("civitals_probe.debug", fromlist=["log_fault"]).log_fault()
            except Exception:
                pass
        return None

    def _add_plugin(self) -> None:
        config = sys.modules.get("_pytest.config")
        if config is None or not hasattr(config, "default_plugins"):
            return
        self.done = True
        if int(sys.modules["_pytest"].__version__.split(".")[0]) >= OLDEST_PYTEST:
            __import__("civitals_probe.plugin")
            # Unlike PYTEST_PLUGINS, this is not inherited by a child that can't import us.
            vars(config)["default_plugins"] += ("civitals_probe.plugin",)


def _spec_hidden_from_coverage(name: str, file: str) -> object:
    from importlib.machinery import ModuleSpec, SourceFileLoader
    from types import CodeType

    def renamed(code: CodeType) -> CodeType:
        constants = tuple(renamed(each) if isinstance(each, CodeType) else each for each in code.co_consts)
        return code.replace(co_filename=f"<{name.replace('.', '/')}.py>", co_consts=constants)

    class Loader(SourceFileLoader):
        def get_code(self, fullname: str) -> "CodeType | None":
            code = super().get_code(fullname)
            return code and renamed(code)

    return ModuleSpec(name, Loader(name, file))  # with no location, it gets no `__file__` either
