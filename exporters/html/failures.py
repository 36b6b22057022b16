"""The tests that simply failed."""

from civitals.monitor.model.report import Report
from civitals.monitor.model.report_tests import each_test


def unexplained_failures(report: Report) -> list[str]:
    """Those whose last attempt failed, and that no error names."""
    errors = (each for each in report.findings if each.severity == "error")
    named = {name for each in errors for name in (each.victim, *each.later_victims, *each.suspects)}
    failed: dict[str, None] = {}
    for test in each_test(report):
        if test.outcome == "failed" and test.id not in named:
            failed[test.id] = None
        else:
            failed.pop(test.id, None)
    return list(failed)
