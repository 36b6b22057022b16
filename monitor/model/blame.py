"""Whom a finding can be put down to."""

from civitals.monitor.model.report import Finding

_LEAST_PART = 0.2  # of the largest share


def culprit_of(finding: Finding) -> str | None:
    """A test or a fixture. Where hundreds each leave a little, the largest of them is not to blame."""
    least = max(finding.shares.values(), default=0) * _LEAST_PART
    named = (each for each in finding.contributors[:1] if each.type in ("test", "fixture"))
    culprit = next((each.name for each in named if each.amount is None or each.amount >= least), None)
    return None if finding.cause == "progressing" else culprit
