def main() -> None:
    try:
        from .cli.main import main as command_line
    except KeyboardInterrupt:  # The imports take long enough for a Ctrl-C to land in them.
        raise SystemExit(130) from None
    command_line()


if __name__ == "__main__":
    main()
