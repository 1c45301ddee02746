"""The process's entry point. It imports nothing until it can answer Ctrl-C."""


def run() -> None:
    try:
        from hingebox.cli import main

        main(prog_name="hingebox")
    except KeyboardInterrupt:
        raise SystemExit(130) from None


if __name__ == "__main__":
    run()
