"""Runs of a model whose caches last from each to the next, and the inputs that follow from them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tenon import _runtime
from tenon._errors import Error, InputError
from tenon._values import Array, Port

if TYPE_CHECKING:
    from tenon._model import Model

# As Hugging Face's models have them. No graph says what such an input means.
_TOKENS = "input_ids", "decoder_input_ids", "inputs_embeds"
_MASK, _POSITIONS, _PLACES = "attention_mask", "position_ids", "cache_position"
_BRANCH = "use_cache_branch"


class Stream:
    """Runs of a model whose key/value caches last from each to the next. It is for one thread."""

    def __init__(self, model: Model) -> None:
        self._output_names = tuple(p.name for p in model.outputs if p.cache_partner is None)
        if len(self._output_names) == len(model.outputs):
            raise Error(
                "a stream keeps key/value caches, and the model was compiled without --cache, "
                "or that found no pair"
            )
        self._cursor = _runtime.Cursor(model._engine)
        self._text = _Text(model.inputs)

    def run(
        self,
        inputs: Mapping[str, Any],
        outputs: Iterable[str] | None = None,
        *,
        seed: int | None = None,
    ) -> dict[str, Any]:
        """As Model.run(), but a past that is not given is the last run's present.

        `attention_mask`, `position_ids`, `cache_position` and `use_cache_branch` may be left out.
        A present costs a copy, and so is returned only if `outputs` names it.
        """
        names = self._output_names if outputs is None else names_of(outputs)
        mask = self._text.mask_after(inputs)
        feed = inputs if mask is None else self._text.complete(inputs, mask)
        values = self._cursor.run(feed, names, None, seed)
        self._text.mask = mask
        return dict(zip(names, values, strict=False))

    def rewind(self, length: int = 0) -> None:
        """Keeps that many positions of each cache, so 0 begins a new text."""
        self._cursor.rewind(length)
        mask = self._text.mask
        self._text.mask = mask[:, :length] if mask is not None and length else _NO_TOKENS


def names_of(outputs: Iterable[str]) -> Sequence[str]:
    return outputs if isinstance(outputs, str) else tuple(outputs)  # The extension refuses a str.


_NO_TOKENS = np.ones((1, 0), bool)


class _Text:
    """Which of the tokens so far are real, and which are padding."""

    def __init__(self, inputs: Sequence[Port]) -> None:
        ports = {p.name: p for p in inputs if p.shape is not None and not p.has_default}
        self._derived = [ports[x] for x in (_MASK, _POSITIONS, _PLACES, _BRANCH) if x in ports]
        self._tokens = next((name for name in _TOKENS if name in ports), None)
        self._growing = {p.name: p.cache_axis for p in inputs if p.cache_axis is not None}
        # The mask of a fixed buffer has a place for each token that may come.
        shape = ports[_MASK].shape if _MASK in ports else None
        self._width = shape[-1] if shape and isinstance(shape[-1], int) else None
        self.mask: Array | None = _NO_TOKENS
        """None where the inputs have left that unknown."""

    def mask_after(self, inputs: Mapping[str, Any]) -> Array | None:
        if not (self._derived and self._tokens and isinstance(inputs, Mapping)):
            return None
        shape = _shape_of(inputs.get(self._tokens))
        if len(shape) < 2:
            return None
        batch, new = shape[:2]
        before, given = self._mask_before(inputs), inputs.get(_MASK)
        if len(_shape_of(given)) == 2:
            mask: Array = np.asarray(given) != 0
            if self._width is None:
                return mask
            return None if before is None else mask[:, : before.shape[1] + new]
        if before is None or given is not None:
            return None
        if before.all():
            return np.ones((batch, before.shape[1] + new), bool)
        if len(before) != batch:
            return None
        return np.concatenate([before, np.ones((batch, new), bool)], axis=1)

    def _mask_before(self, inputs: Mapping[str, Any]) -> Array | None:
        if inputs.get(_BRANCH) is not None and not np.any(inputs[_BRANCH]):
            return _NO_TOKENS
        for name in self._growing.keys() & inputs.keys():
            shape, axis = _shape_of(inputs[name]), self._growing[name]
            if axis >= len(shape):
                continue
            # Given pasts may have their rows in another order, and so their padding.
            is_known = not shape[axis] or (self.mask is not None and self.mask.all())
            return np.ones((1, shape[axis]), bool) if is_known else None
        return self.mask

    def complete(self, inputs: Mapping[str, Any], mask: Array) -> dict[str, Any]:
        assert self._tokens is not None
        feed, new = dict(inputs), _shape_of(inputs[self._tokens])[1]
        for port in self._derived:
            if feed.get(port.name) is None:
                feed[port.name] = self._derive(port, mask, new).astype(port.dtype)
        return feed

    def _derive(self, port: Port, mask: Array, new: int) -> Array:
        assert port.shape is not None
        total = mask.shape[1]
        if port.name == _BRANCH:
            return np.full((1,) * len(port.shape), total > new)
        if port.name == _PLACES:
            return np.arange(total - new, total)
        if port.name == _POSITIONS:
            positions = np.maximum(mask.cumsum(axis=1)[:, total - new :] - 1, 0)
            copies = [size if isinstance(size, int) else 1 for size in port.shape[:-2]]
            return np.tile(positions, (*copies, 1, 1))  # Text has the same in each of an image's.
        if self._width is not None and total > self._width:
            raise InputError(f"input '{_MASK}' has room for {self._width} tokens, not {total}")
        return mask if self._width is None else np.pad(mask, [(0, 0), (0, self._width - total)])


def _shape_of(value: Any) -> tuple[int, ...]:
    """Empty for what is no tensor, which the run then refuses in its own words."""
    try:
        return tuple(np.shape(value))
    except ValueError:
        return ()
