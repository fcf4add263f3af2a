"""Let the ONNX export replace the few functions that it cannot trace."""

import functools
from collections.abc import Callable, Mapping
from contextvars import ContextVar

# The replacement of each `overridable` function. It is set only while an export traces.
OVERRIDES: ContextVar[Mapping[Callable, Callable]] = ContextVar("overrides")


def overridable[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Call the function's entry in `OVERRIDES` instead, if it has one."""

    @functools.wraps(function)
    def dispatch(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        return OVERRIDES.get({}).get(dispatch, function)(*args, **kwargs)

    return dispatch
