import atexit
import gc
import sys

from . import NEEDS_WSL


def main() -> None:
    if sys.platform == "win32":
        print(f"error: {NEEDS_WSL}", file=sys.stderr)
        raise SystemExit(3)
    # Imports make many objects and no garbage. Collecting among them, at the start and again at the exit, would
    # take a third of a short run's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        from .cli.main import main as command_line
        from .cli.streams import prepare_streams
    except KeyboardInterrupt:  # The imports take long enough for a Ctrl-C to land in them.
        raise SystemExit(130) from None
    prepare_streams()
    command_line()


if __name__ == "__main__":
    main()
