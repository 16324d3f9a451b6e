"""The host's side of `box_scripts/node_watch.cjs`, through which runners are watched from inside Node."""

from loopbox.checks.spec import Check

from .base import Watch, box_script, standing_in


def in_every_node(check: Check, place: str, script: str) -> Watch | None:
    """The script goes to `place`, beside the watcher."""
    files = {f"node/{name}.cjs": box_script(f"node_{name}.cjs") for name in ("watch", "report")}
    return standing_in(check, "node", "node.sh", {**files, f"node/{place}": box_script(script)})
