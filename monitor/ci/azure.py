"""Azure Pipelines. It doesn't tell a job its time limit."""

from collections.abc import Mapping
from urllib.parse import quote

from civitals.monitor.ci.provider import Description, Provider, link


def _describe(env: Mapping[str, str]) -> Description:
    build, job = env["BUILD_BUILDID"], env["SYSTEM_JOBID"]  # a job's id is unique only within a pipeline
    page = build and f"_build/results?buildId={quote(build)}&view=logs&j={quote(job)}"
    branch = env["SYSTEM_PULLREQUEST_SOURCEBRANCH"] or env["BUILD_SOURCEBRANCH"]
    return Description(
        key=(build, job),
        tie_breakers=(env["AGENT_NAME"], env["SYSTEM_JOBATTEMPT"]),
        name=env["SYSTEM_JOBDISPLAYNAME"] or env["SYSTEM_JOBNAME"],
        runner=env["AGENT_NAME"],
        repository=env["BUILD_REPOSITORY_NAME"],
        run_url=link(env["SYSTEM_COLLECTIONURI"], quote(env["SYSTEM_TEAMPROJECT"]), page),
        commit=env["BUILD_SOURCEVERSION"],
        branch=branch.removeprefix("refs/heads/"),
        is_pull_request=bool(env["SYSTEM_PULLREQUEST_SOURCEBRANCH"]),
    )


PROVIDER = Provider("Azure Pipelines", ("TF_BUILD",), _describe, job_process="Agent.Worker", hides_failures=True)
