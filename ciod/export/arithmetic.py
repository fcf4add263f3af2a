"""The operations on symbols that compute values. Signatures follow NumPy's, or else torch's."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ciod.export.symbol import (
    BOOLEAN,
    FLOAT,
    INTEGER,
    Symbol,
    add_node,
    cast,
    promote_types,
    register_operator,
)

type Axes = int | Sequence[int] | None

# For each ONNX operator: the narrowest type of its inputs, and the names that call it. Integer
# division and remainder are those of operands that are not negative.
ELEMENTWISE_OPERATORS = {
    "Add": (INTEGER, "add __add__ __radd__"),
    "Sub": (INTEGER, "subtract sub __sub__ __rsub__"),
    "Mul": (INTEGER, "multiply mul __mul__ __rmul__"),
    "Div": (FLOAT, "divide div __truediv__ __rtruediv__"),
    "Mod": (INTEGER, "remainder __mod__"),
    "Pow": (FLOAT, "power __pow__ __rpow__"),
    "MatMul": (FLOAT, "matmul __matmul__ __rmatmul__"),
    "Max": (INTEGER, "maximum"),
    "Min": (INTEGER, "minimum"),
    "Equal": (INTEGER, "equal __eq__"),
    "Less": (INTEGER, "less __lt__"),
    "LessOrEqual": (INTEGER, "less_equal __le__"),
    "Greater": (INTEGER, "greater __gt__"),
    "GreaterOrEqual": (INTEGER, "greater_equal __ge__"),
    "And": (BOOLEAN, "bitwise_and __and__"),
    "Or": (BOOLEAN, "bitwise_or __or__"),
    "Not": (BOOLEAN, "invert __invert__"),
    "Neg": (INTEGER, "negative __neg__"),
    "Abs": (INTEGER, "absolute abs"),
    "Ceil": (FLOAT, "ceil"),
    "Floor": (FLOAT, "floor"),
    "Round": (FLOAT, "round"),
    "Exp": (FLOAT, "exp"),
    "Log": (FLOAT, "log"),
    "Sqrt": (FLOAT, "sqrt"),
    "Tanh": (FLOAT, "tanh"),
}
REDUCTIONS = {
    "ReduceSum": (INTEGER, "sum"),
    "ReduceProd": (INTEGER, "prod"),
    "ReduceMean": (FLOAT, "mean"),
    "ReduceMax": (INTEGER, "max amax"),
    "ReduceMin": (INTEGER, "min amin"),
}
REFLECTED_METHODS = "__radd__", "__rsub__", "__rmul__", "__rtruediv__", "__rpow__", "__rmatmul__"


def _create_elementwise(operator: str, minimum: np.dtype, name: str) -> Callable[..., Symbol]:
    def compute(*operands: Any) -> Symbol:
        ordered = operands[::-1] if name in REFLECTED_METHODS else operands
        return add_node(operator, *promote_types(*ordered, minimum=minimum))

    return compute


def _create_reduction(operator: str, minimum: np.dtype, _name: str) -> Callable[..., Symbol]:
    def compute(
        array: Symbol, axis: Axes = None, keepdims: bool = False, initial: Any = None
    ) -> Any:
        axes = np.arange(array.ndim) if axis is None else np.atleast_1d(axis) % array.ndim
        (array,) = promote_types(array, minimum=minimum)
        result = add_node(operator, array, axes, keepdims=int(keepdims))
        if initial is None:
            return result
        return {"ReduceMax": np.maximum, "ReduceMin": np.minimum}[operator](result, initial)

    return compute


for _table, _create in (
    (ELEMENTWISE_OPERATORS, _create_elementwise),
    (REDUCTIONS, _create_reduction),
):
    for _operator, (_minimum, _names) in _table.items():
        for _name in _names.split():
            register_operator(_name)(_create(_operator, _minimum, _name))


@register_operator("__ne__", "not_equal")
def _compare_unequal(first: Any, second: Any) -> Any:
    return ~np.equal(first, second)


@register_operator("__floordiv__", "floor_divide")
def _divide_integers(dividend: Any, divisor: Any) -> Any:
    quotient = add_node("Div", *promote_types(dividend, divisor, minimum=INTEGER))
    return quotient.floor() if quotient.dtype == FLOAT else quotient


@register_operator("bitwise_right_shift")
def _shift_right(array: Any, bit_count: int) -> Any:
    return np.floor(array * 2.0**-bit_count)


@register_operator("log2")
def _compute_log2(array: Any) -> Any:
    return np.log(array) / np.log(2)


@register_operator("float")
def _cast_to_float(array: Symbol) -> Symbol:
    return cast(array, FLOAT)


@register_operator("long")
def _cast_to_integer(array: Symbol) -> Symbol:
    return cast(array, INTEGER)


@register_operator("cpu", "numpy", "contiguous", "copy")
def _return_unchanged(array: Symbol) -> Symbol:
    return Symbol(array.name)


@register_operator("clip", "clamp")
def _clip(array: Any, min: Any = None, max: Any = None) -> Any:
    array = array if min is None else np.maximum(array, min)
    return array if max is None else np.minimum(array, max)


@register_operator("where")
def _choose(condition: Any, if_true: Any, if_false: Any) -> Symbol:
    return add_node("Where", condition, *promote_types(if_true, if_false, minimum=INTEGER))


@register_operator("interp")
def _interpolate(array: Any, inputs: Sequence[float], outputs: Sequence[float]) -> Any:
    result = outputs[0]
    for (start, low), (end, high) in pairwise(zip(inputs, outputs, strict=True)):
        result = result + (array - start).clip(0, end - start) * ((high - low) / (end - start))
    return result


@register_operator("any")
def _reduce_any(array: Any, axis: Axes = None) -> Any:
    return cast(array, FLOAT).abs().sum(axis) > 0


@register_operator("all")
def _reduce_all(array: Symbol, axis: Axes = None) -> Any:
    return ~_reduce_any(np.invert(cast(array, BOOLEAN)), axis)


@register_operator("cumsum")
def _accumulate(array: Symbol, axis: int) -> Symbol:
    return add_node("CumSum", array, axis)


@register_operator("diff")
def _compute_differences(array: Any, axis: int = -1) -> Any:
    leading = (slice(None),) * (axis % array.ndim)
    return array[*leading, 1:] - array[*leading, :-1]


@register_operator("norm")
def _compute_norm(array: Any, axis: Axes = None, keepdims: bool = False) -> Any:
    return np.sqrt((array * array).sum(axis, keepdims))


@register_operator("normalize")
def _normalize(array: Any, *, p: float, axis: int, eps: float, out: None) -> Any:
    return array / _compute_norm(array, axis, keepdims=True).clip(eps)


@register_operator("layer_norm")
def _normalize_layer(array: Symbol, shape: list[int], *, eps: float, **_defaults: Any) -> Symbol:
    return add_node("LayerNormalization", array, np.ones(shape), np.zeros(shape), epsilon=eps)


@register_operator("avg_pool2d")
def _pool_averages(planes: Any, side: int) -> Any:
    _, height, width = planes.shape
    return planes.reshape(-1, height // side, side, width // side, side).mean((2, 4))


@register_operator("embedding_bag")
def _sum_rows(indices: Any, table: Any, *, per_sample_weights: Any, **_defaults: Any) -> Any:
    return (per_sample_weights[:, None] @ table[indices])[:, 0]
