"""The `tensmith` command, also run as `python -m tensmith`."""

import signal
import sys

from . import _native


def main() -> int:
    """Runs the command with this process's arguments, and gives its exit status."""
    # Python's handler only takes a note, which nothing would read until the command is over.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.command(["tensmith", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
