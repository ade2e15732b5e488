"""How a session compiles its model: by its SessionOptions, by install(), and by its keywords."""

import difflib
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from tenon._options import CACHE_BY_DEFAULT, CompileOptions, PathName
from tenon._origin import ExternalData, Outline
from tenon._session_options import SessionOptions


class SessionKeywords(CompileOptions, total=False):
    threads: int
    libraries: Sequence[PathName]
    cache_bytes: bool
    assume_intact: bool
    external_data: ExternalData


NAMES = SessionKeywords.__optional_keys__
installed: dict[str, Any] = {}


def resolve(settings: SessionOptions, given: Mapping[str, Any], outline: Outline) -> dict[str, Any]:
    """The keywords for compile(). Each of the three sources overrides the one before it."""
    keywords: dict[str, Any] = {
        "threads": max(settings.intra_op_num_threads, 0),
        # ONNX Runtime keeps its fast kernels at every level, and -O0 has none.
        "level": min(max(int(settings.graph_optimization_level), 1), 3),
        "dims": _suited("dims", settings._dims, outline) or {},
    }
    shared = {name: _suited(name, value, outline) for name, value in installed.items()}
    for source in shared, _known(given):
        dims = {**keywords["dims"], **(source.get("dims") or {})}
        keywords |= {**source, "dims": dims}
    if not keywords.get("caches") and not outline.is_compiled:
        keywords["caches"] = CACHE_BY_DEFAULT
    return keywords


def _known(given: Mapping[str, Any]) -> dict[str, Any]:
    """ONNX Runtime ignores the keywords that it does not know, and packages pass such."""
    for name in given.keys() - NAMES:
        if meant := difflib.get_close_matches(name, NAMES, 1, 0.8):
            warnings.warn(f"the keyword {name!r} is ignored; is it {meant[0]!r}?", stacklevel=4)
    return {name: given[name] for name in given.keys() & NAMES}


def _suited(option: str, value: Any, outline: Outline) -> Any:
    """What is left of an option for any model, without the names that this one lacks."""

    def applies(name: str) -> bool:
        match option:
            case "dims":
                return name in outline.dimensions
            case "keep":
                return name in outline.outputs or name.rpartition("[")[0] in outline.outputs
            case "caches":
                pattern = re.compile(".*".join(map(re.escape, name.split("*"))))
                return any(map(pattern.fullmatch, outline.inputs))
        return name in outline.inputs

    if outline.is_compiled and option in CompileOptions.__optional_keys__:
        return None
    if value and option in ("padding", "keep"):
        return list(filter(applies, [value] if isinstance(value, str) else value))
    if isinstance(value, Mapping) and option in ("dims", "shapes", "like", "constants", "caches"):
        return {name: value[name] for name in filter(applies, value)}
    return value
