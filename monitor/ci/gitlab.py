"""GitLab CI."""

import contextlib
import math
from collections.abc import Mapping
from datetime import datetime

from civitals.monitor.ci.provider import Description, Provider, number
from civitals.monitor.model.units import parse_duration


def _describe(env: Mapping[str, str]) -> Description:
    time_limit = number(env["CI_JOB_TIMEOUT"])
    with contextlib.suppress(ValueError):
        time_limit = min(parse_duration(env["RUNNER_SCRIPT_TIMEOUT"]), time_limit or math.inf)
    return Description(
        key=(env["CI_PROJECT_PATH"], env["CI_JOB_ID"]),
        name=env["CI_JOB_NAME"],
        runner=env["CI_RUNNER_DESCRIPTION"] or env["CI_RUNNER_ID"],
        repository=env["CI_PROJECT_PATH"],
        run_url=env["CI_JOB_URL"],
        commit=env["CI_COMMIT_SHA"],
        branch=env["CI_COMMIT_REF_NAME"],
        default_branch=env["CI_DEFAULT_BRANCH"],
        is_pull_request=bool(env["CI_MERGE_REQUEST_IID"]),
        time_limit=time_limit,
        started_at=_unix_time(env["CI_JOB_STARTED_AT"]),
    )


def _unix_time(text: str) -> float | None:
    try:
        return datetime.strptime(text, "%Y-%m-%dT%H:%M:%S%z").timestamp()
    except ValueError:
        return None


PROVIDER = Provider("GitLab CI", ("GITLAB_CI",), _describe, has_host_side=False)
