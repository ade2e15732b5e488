"""A stand-in for the `tenon` program that counts how often it is started."""

import shlex
from pathlib import Path

from tests.support.command import PROGRAM


class CountingCompiler:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self.path, self._log = folder / "tenon", folder / "starts"
        self._log.touch()
        self.rewrite()

    def rewrite(self, first: str = "") -> None:
        """With a command that runs before each start. The cache takes it for another build."""
        log, program = shlex.quote(str(self._log)), shlex.quote(str(PROGRAM))
        self.path.write_text(f'#!/bin/sh\n{first}\necho >> {log}\nexec {program} "$@"\n')
        self.path.chmod(0o755)

    def __len__(self) -> int:
        return self._log.stat().st_size
