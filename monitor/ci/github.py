"""GitHub Actions."""

from collections.abc import Mapping


def describe(environment: Mapping[str, str]) -> dict[str, str]:
    """The fields of an `Identity`; none outside GitHub Actions."""
    if environment.get("GITHUB_ACTIONS") != "true":
        return {}
    server, repository, run = (environment.get(f"GITHUB_{key}", "") for key in ("SERVER_URL", "REPOSITORY", "RUN_ID"))
    return {
        "name": environment.get("GITHUB_JOB", ""),
        "runner": environment.get("RUNNER_NAME", ""),
        "repository": repository,
        "run_url": f"{server}/{repository}/actions/runs/{run}" if server and repository and run else "",
        "commit": environment.get("GITHUB_SHA", ""),
        "branch": environment.get("GITHUB_HEAD_REF") or environment.get("GITHUB_REF_NAME", ""),
    }
