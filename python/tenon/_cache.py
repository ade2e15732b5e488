"""Compiled models on disk, each named after a digest of all that decides its bytes.

An entry arrives whole, by renaming, and is verified whenever it is loaded; that alone makes the
cache safe to share. The lock only spares processes from compiling the same model at once.
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
import hashlib
import itertools
import os
import re
import secrets
import shutil
import stat
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from tenon import _program
from tenon._errors import Error
from tenon._options import Attachment, Word
from tenon._outline import Outline, outline_of

_DEFAULT_MEGABYTES = 10_000
_ABANDONED_AFTER_SECONDS = 24 * 3600
_CPU_FACTS = ("vendor_id", "cpu family", "model\t", "flags", "Features", "CPU impl", "CPU part")
_OURS = re.compile(r"[0-9a-f]{64}\.(tenon|lock|\w+\.work)")

Loaded = TypeVar("Loaded")


def obtain(
    model: Path | bytes, flags: list[Word], load: Callable[[Path], Loaded], *, caches_memory: bool
) -> Loaded:
    """Loads the model's artifact, compiling it if need be. `load` must verify the whole file.

    An artifact holds the weights and the constants. So if any come from memory, it stays there too,
    unless `caches_memory` is set.
    """
    is_from_memory = any(map(_program.is_in_memory, [model, *flags]))
    folder = _folder() if caches_memory or not is_from_memory else None
    key = folder and _key(model, flags)
    if folder and key:
        entry = folder / f"{key}.tenon"
        if (loaded := _reuse(entry, load)) is not None:
            return loaded
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(_lock(entry.with_suffix(".lock")))
            except OSError as error:
                _warn(folder, error.strerror)
            else:
                loaded = _reuse(entry, load)  # The lock's last holder may have made it.
                return _add(entry, model, flags, load) if loaded is None else loaded
    with _program.memory_file() as artifact:
        _program.call("compile", model, [*flags, "-o", artifact])
        return load(artifact)


def _reuse(entry: Path, load: Callable[[Path], Loaded]) -> Loaded | None:
    try:
        loaded = load(entry)
    except (Error, OSError):  # Absent or damaged.
        return None
    with contextlib.suppress(OSError):
        os.utime(entry)
    return loaded


def _add(
    entry: Path, model: Path | bytes, flags: list[Word], load: Callable[[Path], Loaded]
) -> Loaded:
    # The compiler gives it this name only once it is whole.
    artifact = entry.with_suffix(f".{secrets.token_hex(8)}.work")
    sources = [model, *flags, *_data_files(model, outline_of(model))]
    umask = -1 if all(map(_is_public, sources)) else 0o077
    try:
        _program.call("compile", model, [*flags, "-o", artifact], umask=umask)
        loaded = load(artifact)
        if _key(model, flags) == entry.stem:  # Unless a file was changed meanwhile.
            with contextlib.suppress(OSError):
                artifact.replace(entry)
                _trim(entry)
    finally:
        artifact.unlink(missing_ok=True)
    return loaded


def files_of(model: Path | bytes, flags: list[Word]) -> list[Path]:
    """Those that the compiler reads."""
    sources = [model, *flags, *_data_files(model, outline_of(model))]
    return [source for source in sources if isinstance(source, Path) and source.is_file()]


def _is_public(source: Word | bytes) -> bool:
    """Whether every user may read it. Only then may they read an entry that was made from it."""
    if not isinstance(source, Path):
        return isinstance(source, str)
    path = Path(os.path.realpath(source))
    return (
        path.is_file()
        and bool(path.stat().st_mode & stat.S_IROTH)
        and all(folder.stat().st_mode & stat.S_IXOTH for folder in path.parents)
    )


# ---- The folder


def _warn(folder: Path, reason: str | None) -> None:
    message = f"{folder} cannot cache compiled models: {reason}; set TENON_COMPILE_CACHE"
    warnings.warn(message, RuntimeWarning, stacklevel=1)


def _folder() -> Path | None:
    chosen = os.environ.get("TENON_COMPILE_CACHE")
    if chosen == "off":
        return None
    folder = Path(chosen or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "tenon"))
    try:
        folder = folder.expanduser()
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except (OSError, RuntimeError) as error:
        _warn(folder, getattr(error, "strerror", str(error)))
        return None
    if status.st_mode & stat.S_IWOTH or status.st_uid not in (0, os.geteuid()):
        _warn(folder, "they are native code, and another user may write there")
        return None
    return folder


@contextlib.contextmanager
def _lock(path: Path) -> Iterator[None]:
    with path.open("ab") as file:
        with contextlib.suppress(OSError):  # Not every file system has locks.
            fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_UN)  # A forked child may keep the file open.
                path.unlink()


def _size_limit() -> int:
    text = os.environ.get("TENON_COMPILE_CACHE_MB") or str(_DEFAULT_MEGABYTES)
    if not text.isdecimal():
        raise Error(f"TENON_COMPILE_CACHE_MB must be a whole number, not {text!r}")
    return int(text) * 1_000_000


def _trim(newest: Path) -> None:
    """Removes the entries that were used longest ago. Whoever has one open keeps it."""
    room = _size_limit() - newest.stat().st_size
    entries = []
    for path in newest.parent.iterdir():
        if path == newest or not _OURS.fullmatch(path.name):
            continue
        with contextlib.suppress(OSError):  # Another process is trimming too.
            status = path.stat()
            if path.suffix == ".tenon":
                entries.append((status.st_mtime_ns, status.st_size, path))
            elif status.st_mtime < time.time() - _ABANDONED_AFTER_SECONDS:
                (shutil.rmtree if path.is_dir() else os.unlink)(path)
    for _, size, path in sorted(entries, reverse=True):
        room -= size
        if room < 0:
            path.unlink(missing_ok=True)


# ---- The key


def _key(model: Path | bytes, flags: list[Word]) -> str | None:
    """None where it is not certain what the compiler would read."""
    outline = outline_of(model)
    if not outline.is_whole or any(isinstance(w, Path) and not w.is_file() for w in flags):
        return None
    parts = [_compiler(), *map(_digest, [model, *flags, *_data_files(model, outline)])]
    if isinstance(model, Path) and (plans := Path(f"{model}.plans")).is_file():
        parts.append(_digest(plans))  # What `tenon compile --measure` has found.
    targets = [word for word in flags if isinstance(word, str) and word.startswith("--target=")]
    if not targets or "native" in targets[0]:
        parts.append(_digest(_cpu()))
    return hashlib.sha256(b"".join(parts)).hexdigest()


def _digest(item: Word | bytes) -> bytes:
    if isinstance(item, Path):
        if not item.is_file():
            return _digest("no file")
        with item.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    if isinstance(item, Attachment):
        return _digest(item.prefix) + _digest(item.content)
    return hashlib.sha256(os.fsencode(item)).digest()


def _data_files(model: Path | bytes, outline: Outline) -> Iterator[Path]:
    for name in sorted(outline.data_files):
        location = Path(os.fsdecode(name.partition(b"\0")[0]))
        # The compiler refuses any other.
        if isinstance(model, Path) and not location.is_absolute() and ".." not in location.parts:
            yield model.parent / location


@functools.cache
def _compiler() -> bytes:
    """Builds from between two releases share a version number."""
    return _digest(_program.PROGRAM)


@functools.cache
def _cpu() -> str:
    with contextlib.suppress(OSError), Path("/proc/cpuinfo").open() as file:
        first = itertools.takewhile(str.strip, file)
        return "".join(line for line in first if line.startswith(_CPU_FACTS))
    return os.uname().machine  # Loading still refuses code that this CPU cannot run.
