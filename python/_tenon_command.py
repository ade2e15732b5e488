"""The `tenon` command that pip installs. It becomes the program that the package holds.

It lies outside the package, because importing that takes longer than many a command.
"""

import os
import signal
import sys


def main() -> None:
    # Python ignores these, and the program would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    program = f"{__file__.rpartition('/')[0]}/tenon/tenon"  # pathlib too is slow to import.
    os.execv(program, [program, *sys.argv[1:]])
