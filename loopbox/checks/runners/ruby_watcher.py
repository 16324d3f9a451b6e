"""The host's side of `box_scripts/ruby_watch.rb`, through which runners are watched from inside Ruby."""

from loopbox.checks.spec import Check

from .base import Watch, box_script, standing_in


def on_class(check: Check, name: str, script: str) -> Watch | None:
    """Every Ruby of the check loads the script once it has defined that class."""
    files = {"ruby/watch.rb": box_script("ruby_watch.rb"), f"ruby/on_class/{name}.rb": box_script(script)}
    return standing_in(check, "ruby", "ruby.sh", files)
