"""`python -m tenon SCRIPT`: runs a program that was written for ONNX Runtime on Tenon."""

import argparse
import ast
import runpy
import sys
from pathlib import Path
from typing import Any

import tenon


def _option(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name, value


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m tenon",
        usage="%(prog)s [--option NAME=VALUE]... (SCRIPT | -m MODULE) [ARGUMENT]...",
        description="Runs a Python program with Tenon in the place of ONNX Runtime.",
    )
    parser.add_argument(
        "--option",
        action="append",
        default=[],
        type=_option,
        metavar="NAME=VALUE",
        help="a keyword of tenon.install(), such as padding=attention_mask or threads=2",
    )
    parser.add_argument("-m", action="store_true", help="run a module, as python -m does")
    parser.add_argument("program", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.program:
        parser.error("name a script or a module")
    sys.argv = arguments.program
    if not arguments.m:
        script = Path(sys.argv[0])
        if not script.exists():
            parser.error(f"there is no file {sys.argv[0]!r}")
        if not sys.flags.safe_path:
            sys.path[0] = str(script.resolve().parent)
    try:
        tenon.install(**dict(arguments.option))
    except (TypeError, ValueError, AttributeError) as error:
        parser.error(f"--option: {error}")
    if arguments.m:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
