"""The operations on symbols that select, move or create values. Signatures follow NumPy's."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ciod.export.symbol import (
    BOOLEAN,
    Symbol,
    add_node,
    cast,
    promote_types,
    register_operator,
    to_symbol,
)

SLICE_END = 2**31 - 1  # OpenVINO computes indices in 32 bits


@register_operator("getitem")
def _select(array: Any, index: Any) -> Symbol:
    array, items = to_symbol(array), list(index) if isinstance(index, tuple) else [index]
    if sum(isinstance(item, Symbol | np.ndarray | list) for item in items) > 1:
        return add_node("GatherND", array, _stack(items, -1))
    axis = 0
    for position, item in enumerate(items):
        if item is Ellipsis:
            axis = array.ndim - sum(later is not None for later in items[position + 1 :])
        elif item is None:
            array, axis = add_node("Unsqueeze", array, [axis]), axis + 1
        elif isinstance(item, slice):
            array, axis = _slice_axis(array, axis, item), axis + 1
        else:
            indices = to_symbol(item)
            indices = _find_nonzero(indices) if indices.dtype == BOOLEAN else indices
            array, axis = add_node("Gather", array, indices, axis=axis), axis + indices.ndim
    return array


def _slice_axis(array: Symbol, axis: int, item: slice) -> Symbol:
    if item.start is item.stop is item.step is None:
        return array
    step, shape = item.step or 1, list(array.static_shape)
    first, end = (0, SLICE_END) if step > 0 else (-1, -SLICE_END)
    bounds = first if item.start is None else item.start, end if item.stop is None else item.stop
    length, is_static = shape[axis], not any(isinstance(bound, Symbol) for bound in bounds)
    shape[axis] = len(range(length)[item]) if is_static and length is not None else None
    start, stop = (_stack([bound]) for bound in bounds)
    return add_node("Slice", array, start, stop, [axis], [step], shape=tuple(shape))


@register_operator("flatnonzero")
def _find_nonzero(array: Symbol) -> Symbol:
    return add_node("NonZero", _flatten(array), shape=(1, None))[0]


@register_operator("take_along_axis")
def _take_along_axis(array: Any, indices: Symbol, axis: int) -> Symbol:
    return add_node("GatherElements", array, indices, axis=axis)


@register_operator("gather")
def _gather(array: Symbol, axis: int, indices: Symbol) -> Symbol:
    return _take_along_axis(array, indices, axis)


@register_operator("diagonal")
def _get_diagonal(array: Symbol) -> Symbol:
    indices = create_range(array.shape[0])
    return array[indices, indices]


@register_operator("chunk")
def _split_equally(array: Symbol, count: int, axis: int = 0) -> list[Symbol]:
    size = array.shape[axis] // count
    parts = (slice(index * size, (index + 1) * size) for index in range(count))
    return [_slice_axis(array, axis % array.ndim, part) for part in parts]


@register_operator("reshape", "view")
def _reshape(array: Symbol, *lengths: Any) -> Symbol:
    lengths = tuple(lengths[0]) if isinstance(lengths[0], Sequence) else lengths
    shape = _get_static_shape(lengths)
    if shape.count(None) == 1 and 0 not in shape:  # a constant shape needs no further nodes
        lengths = tuple(-1 if length is None else length for length in shape)
    return add_node("Reshape", array, _stack(lengths), allowzero=1, shape=shape)


@register_operator("flatten", "ravel")
def _flatten(array: Symbol, first: int = 0, last: int = -1) -> Symbol:
    shape, stop = array.shape, last % array.ndim + 1
    return _reshape(array, *shape[:first], math.prod(shape[first:stop]), *shape[stop:])


@register_operator("unflatten")
def _unflatten(array: Symbol, axis: int, lengths: Sequence[Any]) -> Symbol:
    return _reshape(array, *array.shape[:axis], *lengths, *array.shape[axis + 1 :])


@register_operator("permute_dims", "transpose", "swapaxes")
def _permute_axes(array: Symbol, first: Any, second: int | None = None) -> Symbol:
    """Take a permutation as in NumPy's `transpose`, or two axes as in torch's."""
    axes = list(range(array.ndim) if second is not None else first)
    if second is not None:
        axes[first], axes[second] = axes[second], axes[first]
    return add_node("Transpose", array, perm=axes)


@register_operator("flip")
def _flip(array: Symbol, axis: int) -> Symbol:
    return _slice_axis(array, axis % array.ndim, slice(None, None, -1))


@register_operator("concatenate", "cat", "vstack")
def _concatenate(arrays: Sequence[Any], axis: int = 0, dtype: Any = None) -> Symbol:
    parts = [part for part in promote_types(*arrays) if part.static_shape[axis] != 0]
    joined = add_node("Concat", *parts, axis=axis) if len(parts) > 1 else parts[0]
    return cast(joined, dtype or joined.dtype)


@register_operator("hstack")
def _concatenate_columns(arrays: Sequence[Any]) -> Symbol:
    return _concatenate(arrays, min(1, to_symbol(arrays[0]).ndim - 1))


@register_operator("stack")
def _stack(arrays: Sequence[Any], axis: int = 0) -> Symbol:
    if not any(isinstance(array, Symbol) for array in arrays):
        return to_symbol(np.stack(arrays, axis))
    parts = [
        add_node("Unsqueeze", array, [axis])
        if isinstance(array, Symbol)
        else np.expand_dims(array, axis)
        for array in arrays
    ]
    return _concatenate(parts, axis)


@register_operator("tile")
def _tile(array: Symbol, counts: int | Sequence[int]) -> Symbol:
    repeats = np.atleast_1d(counts)
    return add_node(
        "Tile", array, np.pad(repeats, (array.ndim - len(repeats), 0), constant_values=1)
    )


@register_operator("repeat_interleave")
def _repeat_rows(array: Symbol, count: int, axis: int) -> Symbol:
    indices = create_range(array.shape[axis] * count) // count
    return add_node("Gather", array, indices, axis=axis)


@register_operator("pad")
def _pad_with_zeros(array: Symbol, widths: Sequence[int], **_defaults: Any) -> Symbol:
    """Take `widths` as torch does: before and after the last axis, then the one before it."""
    pairs = np.pad(widths, (0, 2 * array.ndim - len(widths))).reshape(-1, 2)
    return add_node("Pad", array, pairs[::-1].T.ravel())


@register_operator("new_full")
def _create_full(like: Symbol, shape: Sequence[Any], value: float, dtype: Any = None) -> Symbol:
    scalar = cast(value, dtype or like.dtype)
    return add_node("Expand", scalar, _stack(shape), shape=_get_static_shape(shape))


@register_operator("new_ones")
def _create_ones(like: Symbol, shape: Sequence[Any]) -> Symbol:
    return _create_full(like, shape, 1)


@register_operator("zeros_like")
def _create_zeros(like: Symbol, dtype: Any = None, shape: Sequence[Any] = ()) -> Symbol:
    return _create_full(like, shape or like.shape, 0, dtype)


@register_operator("full_like", "ones_like")
def _create_full_like(like: Symbol, value: float = 1) -> Symbol:
    return _create_full(like, like.shape, value)


@register_operator("new_tensor")
def _create_constant(like: Symbol, values: Any) -> Symbol:
    return cast(values, like.dtype)


def create_range(count: Any) -> Any:
    """Return the integers from 0 to below `count`."""
    if isinstance(count, Symbol):
        return add_node("Range", 0, count, 1, shape=(None,))
    return to_symbol(np.arange(count))


def _get_static_shape(lengths: Sequence[Any]) -> tuple[int | None, ...]:
    return tuple(None if isinstance(n, Symbol) or n < 0 else int(n) for n in lengths)
