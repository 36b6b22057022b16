"""Our own sentences as HTML."""

import re

from markupsafe import Markup, escape

from civitals.exporters.escaping import visible
from civitals.monitor.model.case_ids import family
from civitals.monitor.model.report import Finding

_MASK = "\0"  # `visible` leaves none


def prose(text: str, finding: Finding | None = None) -> Markup:
    """What is between backticks becomes code. A backtick in a name that the job gave stays a backtick."""
    text = visible(text)
    for name in sorted(_names_in(finding), key=len, reverse=True) if finding else ():
        text = text.replace(name, name.replace("`", _MASK))
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))).replace(_MASK, "`"))


def _names_in(finding: Finding) -> set[str]:
    """Those with a backtick, in each form that a sentence may give them."""
    holders = (name for each in finding.contributors for name in (each.name, each.test))
    names = (each for each in (finding.victim, *finding.suspects, *finding.later_victims, *holders) if each)
    forms = (form for each in names for whole in (each, family(each)) for form in (whole, whole.rpartition("::")[2]))
    return {visible(each) for each in forms if "`" in each and each.strip("`")}
