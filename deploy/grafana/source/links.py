"""Where a click leads."""

from typing import Any

Link = dict[str, Any]
_KEEP = "${datasource:queryparam}&${__url_time_range}"


def _cell(column: str) -> str:
    return f"${{__data.fields.{column}:percentencode}}"


def to_runner(machine: str = _cell("Machine")) -> Link:
    return {"title": "This machine's graphs", "url": f"/d/civitals-runner?var-instance={machine}&{_KEEP}"}


def to_test(column: str | None) -> Link:
    """With no column, the value that is clicked is the test."""
    test = _cell(column) if column else "${__value.raw:percentencode}"
    return {"title": "This test over time", "url": f"/d/civitals-tests?var-test={test}&{_KEEP}"}


def to_dashboard(name: str, title: str) -> Link:
    return {"title": title, "url": f"/d/civitals-{name}?{_KEEP}"}


OF_A_SERIES = to_runner("${__field.labels.instance:percentencode}")
TO_THE_MOMENT = {
    "title": "This machine at that moment",
    "url": f"/d/civitals-runner?var-instance={_cell('Machine')}&${{datasource:queryparam}}"
    "&time=${__data.fields.When.numeric}&time.window=1800000",
}
TO_THE_LOG = {"title": "The run's log", "url": "${__data.fields.Run:raw}", "targetBlank": True}  # only ever http(s)
