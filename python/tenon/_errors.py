"""The package's exceptions."""

import re

# The compiler and the runtime give their advice as flags of the command.
_ARGUMENTS = {
    "--cache": "caches={PAST: PRESENT}",
    "--const": "constants={INPUT: VALUE}",
    "--dim": "dims={NAME: SIZE or (LOW, HIGH)}",
    "--freeze-defaults": "freeze_defaults=True",
    "--keep": "keep=[OUTPUT, ...]",
    "--library": "libraries=[PATH]",
    "--like": "like={INPUT: SHAPE}",
    "--operators": "operators=[PATH]",
    "--padding": "padding=INPUT",
    "--shape": "shapes={INPUT: [AXIS, ...]}",
    "--target": "target=[CPU, ...]",
}


def printable(text: str) -> str:
    """A model's names may hold what a terminal would obey."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


class Error(RuntimeError):
    """Tenon refuses, or has failed."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))
        for flag in sorted(_ARGUMENTS.keys() & re.findall(r"--[a-z-]+", message)):
            self.add_note(f"In Python, {flag} is {_ARGUMENTS[flag]}.")


class CompileError(Error):
    """A model is malformed or unsupported, or an option does not fit it."""


class UnreadableModelError(CompileError):
    """The file is no ONNX model at all, or is cut short."""


class InputError(Error, ValueError):
    """A model does not accept the inputs of a call."""


class DeclinedInputError(InputError):
    """The model may take the inputs, but no specialization that was compiled does."""
