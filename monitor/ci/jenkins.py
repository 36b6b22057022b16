"""Jenkins. It doesn't tell a job its time limit."""

from collections.abc import Mapping

from civitals.monitor.ci.provider import Description, Provider


def _describe(env: Mapping[str, str]) -> Description:
    return Description(
        key=(env["JOB_NAME"], env["BUILD_NUMBER"]),
        tie_breakers=(env["NODE_NAME"], env["EXECUTOR_NUMBER"]),  # parallel branches of one build
        name=env["JOB_NAME"],
        runner=env["NODE_NAME"],
        run_url=env["BUILD_URL"],
        commit=env["GIT_COMMIT"],
        branch=env["BRANCH_NAME"] or env["GIT_BRANCH"],
        default_branch=env["BRANCH_NAME"] * (env["BRANCH_IS_PRIMARY"] == "true"),
    )


_WRAPPERS = ("sh", "durable_task_mo")  # a pipeline's `sh` steps outlive the agent on purpose
PROVIDER = Provider("Jenkins", ("JENKINS_URL", "JENKINS_HOME"), _describe, detached_steps=_WRAPPERS, repeats_keys=True)
