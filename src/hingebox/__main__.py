"""The process's entry point. It imports no file until it can answer Ctrl-C."""

import gc


def run() -> None:
    try:
        from hingebox.cli import main

        main(prog_name="hingebox")
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    finally:
        gc.freeze()  # or Python spends a fifth of a second collecting Numba's objects on its way out


if __name__ == "__main__":
    run()
