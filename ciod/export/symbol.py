"""A stand-in for a NumPy array or a torch tensor, which records what is done with it.

Runtimes differ most in their narrow and wide types, so a symbol has one of few: float32 for every
float and for int8 features, int64 for other integers, bool, and uint8 for pixels.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from onnx import helper

from ciod.export.graph import GRAPH, StaticShape

FLOAT, INTEGER, BOOLEAN, PIXEL = map(np.dtype, (np.float32, np.int64, bool, np.uint8))
# The implementation of each function and method of NumPy and torch, by name.
OPERATORS: dict[str, Callable[..., Any]] = {}
_NUMPY_KEYWORDS = {"dim": "axis", "keepdim": "keepdims"}


class Symbol:
    """A value of the current graph. It has the methods and operators in `OPERATORS`."""

    # Constants that the traced code creates on this device become constants of the graph.
    device = torch.device("cpu")
    is_cpu = False

    def __init__(self, name: str) -> None:
        """Refer to a value whose type the graph knows."""
        self.name = name
        self.dtype, self.static_shape = GRAPH.get().get_type(name)
        self.ndim = len(self.static_shape)

    @property
    def shape(self) -> tuple[Any, ...]:
        """Each length: an int if it is the same in every run, or else a scalar symbol."""
        return tuple(
            add_node("Shape", self)[axis] if length is None else length
            for axis, length in enumerate(self.static_shape)
        )

    @property
    def T(self) -> Symbol:
        """The axes in reverse order."""
        return add_node("Transpose", self, perm=range(self.ndim)[::-1])

    @property
    def mT(self) -> Symbol:
        """The last two axes exchanged."""
        return self.swapaxes(-1, -2)

    def __len__(self) -> int:
        """Return the number of rows, if it is the same in every run."""
        if (length := self.static_shape[0]) is None:
            raise TypeError("An export does not know len(array). Use array.shape[0].")
        return length

    def __iter__(self) -> Iterator[Symbol]:
        """Yield the rows, if their number is the same in every run."""
        return (self[index] for index in range(len(self)))

    def __bool__(self) -> bool:
        """Refuse, since a branch would fix one outcome for all images."""
        raise TypeError("An export cannot branch on an array's value. See ciod.ops.arrays.")

    def __array__(self, *_args: Any, **_kwargs: Any) -> np.ndarray:
        """Refuse, since the values are unknown."""
        raise TypeError("An export cannot convert a symbol to an array. See ciod.ops.arrays.")

    def __getitem__(self, index: Any) -> Symbol:
        """Select as NumPy does."""
        return OPERATORS["getitem"](self, index)

    def __setitem__(self, indices: Symbol, rows: Symbol) -> None:
        """Replace the rows at distinct integer `indices`. No view of this symbol changes."""
        self.name = add_node("ScatterND", self, indices[:, None], cast(rows, self.dtype)).name

    def __getattr__(self, name: str) -> Any:
        """Return a method. One of torch's in-place methods only returns its result."""
        if name.startswith("_"):
            raise AttributeError(name)
        return functools.partial(_call_operator, name.removesuffix("_"), self)

    def __array_ufunc__(self, function: np.ufunc, _method: str, *args: Any, **kwargs: Any) -> Any:
        """Record a call of a NumPy ufunc."""
        return _call_operator(function.__name__, *args, **kwargs)

    def __array_function__(self, function: Callable, _types: Any, args: Any, kwargs: Any) -> Any:
        """Record a call of another NumPy function."""
        return _call_operator(function.__name__, *args, **kwargs)

    @classmethod
    def __torch_function__(
        cls, function: Callable, _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        """Record a call of a torch function."""
        return _call_operator(function.__name__.strip("_"), *args, **(kwargs or {}))


class ConstantArray(np.ndarray):
    """An array that a symbol can index. NumPy dispatches on every operand but an index."""

    def __getitem__(self, index: Any) -> Any:
        """Return a symbol if `index` is or contains one."""
        items = index if isinstance(index, tuple) else (index,)
        if any(isinstance(item, Symbol) for item in items):
            return to_symbol(self)[index]
        return super().__getitem__(index)


def register_operator[Function: Callable](*names: str) -> Callable[[Function], Function]:
    """Register the implementation of these functions, methods or `__special_methods__`."""

    def register(function: Function) -> Function:
        for name in names:
            if name.startswith("__"):
                setattr(Symbol, name, function)
            else:
                OPERATORS[name] = function
        return function

    return register


def add_node(
    operator: str, *inputs: Any, shape: StaticShape | None = None, **attributes: Any
) -> Symbol:
    """Apply an ONNX operator to symbols and constants. `shape` replaces the inferred shape."""
    graph = GRAPH.get()
    name = graph.add_node(operator, [to_symbol(value).name for value in inputs], **attributes)
    if shape is not None:
        graph.declare_value(name, graph.get_type(name)[0], shape)
    return Symbol(name)


def to_symbol(value: Any) -> Symbol:
    """Return a symbol as it is, and an array, tensor, number or list as a constant."""
    if isinstance(value, Symbol):
        return value
    array = np.asarray(value)
    # An int8 matrix is stored in a quarter of the size, and a runtime converts it when loading.
    dtype = array.dtype if array.dtype == np.int8 else get_graph_dtype(array.dtype)
    return cast(Symbol(GRAPH.get().add_constant(array.astype(dtype))), dtype)


@register_operator("astype", "to")
def cast(value: Any, dtype: Any) -> Symbol:
    """Convert to the graph's counterpart of `dtype`. A conversion to int8 does not round."""
    dtype = get_graph_dtype(dtype)
    if not isinstance(value, Symbol) and get_graph_dtype(np.asarray(value).dtype) != dtype:
        value = np.asarray(value).astype(dtype)
    if (symbol := to_symbol(value)).dtype == dtype:
        return symbol
    return add_node("Cast", symbol, to=helper.np_dtype_to_tensor_dtype(dtype))


def get_graph_dtype(dtype: Any) -> np.dtype:
    """Return the type that represents a NumPy or torch `dtype` in the graph."""
    dtype = np.dtype(str(dtype).removeprefix("torch.") if isinstance(dtype, torch.dtype) else dtype)
    if dtype in (BOOLEAN, PIXEL):
        return dtype
    return FLOAT if dtype.kind == "f" or dtype == np.int8 else INTEGER


def promote_types(*values: Any, minimum: np.dtype = BOOLEAN) -> list[Symbol]:
    """Cast all `values` to the widest of their types and `minimum`."""
    dtypes = [
        get_graph_dtype(value.dtype if isinstance(value, Symbol) else np.asarray(value).dtype)
        for value in values
    ]
    dtype = max(minimum, *dtypes, key=[BOOLEAN, PIXEL, INTEGER, FLOAT].index)
    return [cast(value, dtype) for value in values]


def _call_operator(name: str, /, *args: Any, **kwargs: Any) -> Any:
    if name not in OPERATORS:
        raise NotImplementedError(f"An export cannot trace {name}. Add it to ciod.export.")
    return OPERATORS[name](*args, **{_NUMPY_KEYWORDS.get(k, k): v for k, v in kwargs.items()})
