"""GitHub Actions. It tells a job neither its time limit nor its leg of a matrix."""

from collections.abc import Mapping

from civitals.monitor.ci.provider import Description, Provider, link


def _describe(env: Mapping[str, str]) -> Description:
    repository, run, job = env["GITHUB_REPOSITORY"], env["GITHUB_RUN_ID"], env["GITHUB_JOB"]
    tracking = env["RUNNER_TRACKING_ID"]  # a step overwrites it to keep a process from being cleaned up
    return Description(
        key=(repository, run, job),
        tie_breakers=(env["RUNNER_NAME"], env["GITHUB_RUN_ATTEMPT"], tracking * tracking.startswith("github_")),
        name=job,
        runner=env["RUNNER_NAME"],
        repository=repository,
        run_url=link(env["GITHUB_SERVER_URL"], repository, "actions/runs", run),
        commit=env["GITHUB_SHA"],
        branch=env["GITHUB_HEAD_REF"] or env["GITHUB_REF_NAME"],
        is_pull_request=bool(env["GITHUB_HEAD_REF"]),
    )


PROVIDER = Provider("GitHub Actions", ("GITHUB_ACTIONS",), _describe, job_process="Runner.Worker", repeats_keys=True)
