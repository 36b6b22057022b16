"""CircleCI. It tells a job neither its time limit nor its runner's name."""

from collections.abc import Mapping

from civitals.monitor.ci.provider import Description, Provider, link


def _describe(env: Mapping[str, str]) -> Description:
    return Description(
        key=(env["CIRCLE_WORKFLOW_JOB_ID"],),
        tie_breakers=(env["CIRCLE_NODE_INDEX"],),
        name=env["CIRCLE_JOB"],
        repository=link(env["CIRCLE_PROJECT_USERNAME"], env["CIRCLE_PROJECT_REPONAME"]),
        run_url=env["CIRCLE_BUILD_URL"],
        commit=env["CIRCLE_SHA1"],
        branch=env["CIRCLE_BRANCH"],
    )


PROVIDER = Provider("CircleCI", ("CIRCLECI",), _describe, has_host_side=False)
