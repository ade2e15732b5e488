"""Python source that makes a function anew, for a script that must run without Tenon.

What comes from a package is imported. What comes from an adapter, a test or a script is copied,
with all that it refers to.
"""

from __future__ import annotations

import ast
import inspect
import sys
import textwrap
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any


def _is_importable(value: Any) -> bool:
    module = sys.modules.get(value.__module__)
    if module is None or getattr(module, value.__qualname__, None) is not value:
        return False
    path = Path(getattr(module, "__file__", None) or "")
    if module.__name__.startswith(("__main__", "tenon")) or path.name.startswith("test_"):
        return False
    is_installed = not path.name or path.is_relative_to(sys.prefix)
    return bool(module.__package__) or is_installed or module.__name__ in sys.stdlib_module_names


def _walk(node: ast.AST) -> Iterator[ast.AST]:
    """All but annotations, which are never evaluated."""
    yield node
    for field, value in ast.iter_fields(node):
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST) and field not in ("annotation", "returns"):
                yield from _walk(child)


def _text_of(value: Any) -> str:
    if value.__name__ != "<lambda>":
        return textwrap.dedent(inspect.getsource(value))
    tree = ast.parse("".join(inspect.findsource(value)[0]))
    (only,) = (
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Lambda) and node.lineno == value.__code__.co_firstlineno
    )
    return ast.unparse(only)


class Script:
    def __init__(self) -> None:
        self.modules: set[str] = set()
        self._imports: set[str] = set()
        self._definitions: list[str] = []
        self._bound: dict[str, Any] = {}

    def text(self) -> str:
        head = "\n".join(["from __future__ import annotations", "", *sorted(self._imports)])
        return "\n\n\n".join([head, *self._definitions]) + "\n"

    def bind(self, name: str, value: Any) -> None:
        if name in self._bound:
            if self._bound[name] is not value:
                raise ValueError(f"two things are called {name}")
            return
        self._bound[name] = value
        if isinstance(value, ModuleType):
            self._import(value.__name__, name)
        elif (spelled := self._spell(value)) != name:
            self._definitions.append(f"{name} = {spelled}")

    def _import(self, module: str, alias: str | None = None) -> None:
        self.modules.add(module.partition(".")[0])
        self._imports.add(
            f"import {module}" + (f" as {alias}" if alias not in (None, module) else "")
        )

    def _spell(self, value: Any) -> str:
        if isinstance(value, partial):
            self._import("functools")
            words = [*map(self._spell, (value.func, *value.args))]
            words += (f"{key}={self._spell(item)}" for key, item in value.keywords.items())
            return f"functools.partial({', '.join(words)})"
        if type(value) is dict:
            items = (
                f"    {self._spell(key)}: {self._spell(item)},\n" for key, item in value.items()
            )
            return f"{{\n{''.join(items)}}}"
        if type(value) in (list, tuple, set, frozenset):
            listed = f"[{', '.join(map(self._spell, value))}]"
            return listed if type(value) is list else f"{type(value).__name__}({listed})"
        if isinstance(value, ModuleType):
            self._import(value.__name__)
            return value.__name__
        if hasattr(value, "__qualname__") and _is_importable(value):
            self._import(value.__module__)
            return f"{value.__module__}.{value.__qualname__}"
        if isinstance(value, FunctionType | type):
            return self._copy(value)
        ast.literal_eval(repr(value))  # Raises unless that is a literal.
        return repr(value)

    def _bind_globals(self, text: str, known: dict[str, Any], own: set[str]) -> None:
        nodes = list(_walk(ast.parse(text)))
        own = own | {node.arg for node in nodes if isinstance(node, ast.arg)}
        own |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        for node in nodes:
            if isinstance(node, ast.Name) and node.id in known and node.id not in own:
                self.bind(node.id, known[node.id])
            # `import a` need not bring a.b with it.
            if isinstance(node, ast.Attribute) and ast.unparse(node) in sys.modules:
                self._import(ast.unparse(node))

    def _copy(self, value: Any) -> str:
        name, text = str(value.__name__), _text_of(value)
        is_function = isinstance(value, FunctionType)
        known = value.__globals__ if is_function else vars(sys.modules[value.__module__])
        cells = inspect.getclosurevars(value).nonlocals if is_function else {}
        cells = {key: item for key, item in cells.items() if item is not value}
        self._bind_globals(text, known, {name, *cells})
        if name == "<lambda>" and not cells:
            return text
        if known.get(name) is value and not cells:
            if self._bound.setdefault(name, value) is not value:
                raise ValueError(f"two things are called {name}")
            if text.rstrip() not in self._definitions:
                self._definitions.append(text.rstrip())
            return name
        arguments = ", ".join(f"{key}={self._spell(item)}" for key, item in cells.items())
        maker = f"make_{len(self._definitions)}"
        body = f"return {text}" if name == "<lambda>" else f"{text}\nreturn {name}"
        self._definitions.append(
            f"def {maker}({', '.join(cells)}):\n{textwrap.indent(body, '    ')}"
        )
        return f"{maker}({arguments})"
