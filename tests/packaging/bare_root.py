"""A Debian release with its essential packages and Python alone, to run commands in."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from tests.python.support import output_of
from tests.support.real_models import CACHE

RELEASES = {12: "bookworm", 13: "trixie"}
AS_ROOT = [] if os.geteuid() == 0 else ["sudo"]
BOOTSTRAP_LIMIT_S = 1800


def bootstrapped(release: int) -> Path:
    root = CACHE / "debian" / RELEASES[release]
    # debootstrap removes its own folder last.
    if not (root / "usr/bin/python3").exists() or (root / "debootstrap").exists():
        root.parent.mkdir(parents=True, exist_ok=True)
        options = ["--variant=minbase", "--include=python3-venv"]
        output_of(*AS_ROOT, "debootstrap", *options, root.name, root, seconds=BOOTSTRAP_LIMIT_S)
    return root


class BareRoot:
    """Its commands run as this user, with no network, in `home`, which they see as /tmp/home."""

    def __init__(self, release: int) -> None:
        self.root = bootstrapped(release)
        self.home = self.root / "tmp/home"
        shutil.rmtree(self.home, ignore_errors=True)
        self.home.mkdir()

    def sh(self, script: str) -> str:
        apart = ["--mount-proc", "--pid", "--fork", "--net", f"--root={self.root}"]
        user = [f"--setuid={os.getuid()}", f"--setgid={os.getgid()}", "--wd=/tmp/home"]
        shell = ["env", "-i", "PATH=/usr/bin", "HOME=/tmp/home", "sh", "-ec", script]
        return output_of(*AS_ROOT, "unshare", *apart, *user, *shell)
