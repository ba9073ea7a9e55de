"""The `bellglass` command: the binary's command line, with what the interpreter changed at its start undone."""

import contextlib
import os
import signal
import sys

from . import _native


def main() -> int:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    if os.path.basename(sys.argv[0]) == "bwrap" or sys.argv[1:2] == ["bwrap"]:
        # bwrap hands an ignored SIGPIPE on to its command, and it is Python that ignored it.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    _restore_locale()
    return _native.main(sys.argv)


def _restore_locale() -> None:
    """In the C locale Python sets LC_CTYPE, which the sandboxed command would inherit."""
    with contextlib.suppress(OSError), open("/proc/self/environ", "rb") as file:
        original = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0"))
        if b"LC_CTYPE" in original:
            os.environb[b"LC_CTYPE"] = original[b"LC_CTYPE"]
        else:
            os.environb.pop(b"LC_CTYPE", None)


if __name__ == "__main__":
    sys.exit(main())
