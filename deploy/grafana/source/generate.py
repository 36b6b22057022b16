"""Writes the dashboards as JSON, into the folder that is given or else ../dashboards."""

import json
import sys
from pathlib import Path

import fleet
import gpu
import runner
import suites
from grafana_foundation_sdk.cog.encoder import JSONEncoder


def _in_plain_sight(node: dict[str, object]) -> dict[str, object]:
    """The SDK always sets this placement, which hides links and annotations in a menu."""
    return {key: value for key, value in node.items() if value != "inControlsMenu"}


def main(folder: Path) -> None:
    for module in (fleet, runner, suites, gpu):
        board = json.loads(JSONEncoder().encode(module.build().build()), object_hook=_in_plain_sight)
        text = json.dumps(board, sort_keys=True, indent=2)
        (folder / f"{board['uid'].removeprefix('civitals-')}.json").write_text(text + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "dashboards")
