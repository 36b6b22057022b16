"""The small tables of who held what, as rows for any output."""

from collections.abc import Callable
from typing import NamedTuple

from civitals.exporters.labels import SECTIONS, contributors_label, holder_label, share_label
from civitals.monitor.model.case_ids import family
from civitals.monitor.model.report import Contributor, Finding
from civitals.monitor.model.units import MIB, duration, size

_MAX_CONTRIBUTORS = 5
_AMOUNTS: dict[str, Callable[[float], str]] = {"bytes": size, "count": "{:,.0f}".format}


class Share(NamedTuple):
    amount: str
    label: str
    holders: list[Contributor]


class Holdings(NamedTuple):
    heading: str
    shares: list[Share]  # empty where there are no two to compare
    holders: list[Contributor]  # those that stand under no share


def amount_in(unit: str | None) -> Callable[[float], str]:
    return _AMOUNTS.get(unit or "", duration)


def holder_prefix(holder: Contributor, under: str = "") -> str:
    """The names of processes and of the test runner's parts say what they are. So may the label that it is `under`."""
    is_said = holder.type in ("harness", "process") or (holder.type, under) == ("fixture", share_label("fixture"))
    return "" if is_said else f"{holder_label(holder.type)} "


def tables_of(finding: Finding) -> list[Holdings]:
    """The test that was hit is named in the first line, so it needs no row all to itself."""
    holders = finding.contributors[:_MAX_CONTRIBUTORS]
    its_own = [[("test", name)] for name in (finding.victim, family(finding.victim or ""))]
    if [(each.type, each.name) for each in holders] in its_own and finding.leading_share in (None, "test"):
        holders = []
    least = MIB / 2 if finding.unit == "bytes" else 1
    shown = {name: value for name, value in finding.shares.items() if value >= least and finding.unit in _AMOUNTS}
    shares = [
        Share(amount_in(finding.unit)(value), share_label(name, finding), holders * (name == finding.leading_share))
        for name, value in shown.items()
    ]
    tables = [Holdings(SECTIONS["shares"], shares, [])] if shares[1:] else []
    if holders and not (tables and finding.leading_share in shown):
        tables.append(Holdings(contributors_label(finding), [], holders))
    return tables
