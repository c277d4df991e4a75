"""The command line: parse, call, print."""

import atexit
import gc
import os
import signal
import sys

_INTERRUPTED = 128 + signal.SIGINT


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    # There is nothing to clean up yet, and a library that is interrupted while it loads prints a traceback.
    usual = signal.getsignal(signal.SIGINT)
    if usual is signal.default_int_handler:
        signal.signal(signal.SIGINT, lambda *_: os._exit(_INTERRUPTED))
    # Most of a short run is imports, which leave no garbage: look for it seldom, and not at the end.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from queryveil.cli.app import run

    try:
        if usual is signal.default_int_handler:
            signal.signal(signal.SIGINT, usual)
        run()
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
