"""The table of kinds, against what else names them."""

import re

from civitals.monitor.model.kinds import KINDS
from rigs import REPOSITORY


def test_the_rules_and_dashboards_name_only_kinds_and_causes_that_exist():
    files = [REPOSITORY / "deploy/prometheus/rules.yml", *REPOSITORY.glob("deploy/grafana/dashboards/*.json")]
    text = "".join(each.read_text().replace('\\"', '"') for each in files)
    kinds, causes = (
        "|".join(re.findall(rf'\b{label}[=!]~?"([\w|]+)"', text)).split("|") for label in ("kind", "cause")
    )
    assert set(kinds) <= set(KINDS)
    assert set(causes) <= {"unknown", *(cause for each in KINDS.values() for cause in each.causes)}


def test_the_alerts_cover_running_out_of_memory_and_being_cut_short():
    alerted = "|".join(re.findall(r'kind=~?"([\w|]+)"', (REPOSITORY / "deploy/prometheus/rules.yml").read_text()))
    assert {name for name, each in KINDS.items() if each.ran_out_of or each.status} <= set(alerted.split("|"))


def test_the_manual_has_every_kind():
    manual = (REPOSITORY / "docs/reference/findings.md").read_text()
    assert [name for name in KINDS if f"`{name}`" not in manual] == []
