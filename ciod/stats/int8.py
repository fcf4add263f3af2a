"""Exact products of int8 matrices.

Integers add up to the same bits in any order, on any number of threads and with any kernel:

- With AVX-512 VNNI, `torch._int_mm`. On other CPUs, that is a scalar loop.
- With AVX2 or AVX-VNNI, oneDNN's uint8 by int8 product. Without VNNI it adds each pair of
  neighboring products in 16 bits, with saturation, so it only gets operands of a limited range.
- Otherwise, and on a GPU, float32. TF32 is exact here too, since an int8 fits its significand.
"""

import os
from collections.abc import Iterator
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from ciod.runtime.tracing import overridable

type Kernel = Literal["vnni", "avx2", "float32"]

# A sum of this many int8 products fits in float32's 24-bit significand.
MAX_EXACT_FLOAT32_TERMS = 1024
# Two products of a uint8 and an int8 of this magnitude fit in 16 bits.
MAX_AVX2_FACTOR = 64
# So do two of a value in 0..range and one in ±range / 2.
MAX_AVX2_RANGE = 180
# A smaller product does not repay the compilation of a kernel for its shape.
MIN_AVX2_OPERATIONS = 2**25
# Fewer rows have a narrower union of their ranges, and more make a faster product.
RANGE_BATCH_SIZE = 192


def select_kernel() -> Kernel:
    """Return the fastest kernel that is exact on this CPU."""
    capabilities = torch.cpu.get_capabilities()
    if not (torch.backends.mkldnn.is_available() and capabilities.get("avx2")):
        return "float32"
    # `torch._int_mm` saturates if this variable disables VNNI.
    is_limited = "ONEDNN_MAX_CPU_ISA" in os.environ
    return "vnni" if capabilities.get("avx512_vnni") and not is_limited else "avx2"


KERNEL = select_kernel()


def quantize_int8(values: Tensor, scale: float) -> Tensor:
    """Return `values * scale`, rounded and clamped to -127..127, as int8."""
    return (values * scale).round_().clamp_(-127, 127).to(torch.int8)


@overridable
def multiply_int8(left: Tensor, right: Tensor) -> Tensor:
    """Return `left @ right` as int32, for int8 matrices with an inner size below 131,072."""
    # oneDNN misreads the strides of a matrix with one row or column.
    if KERNEL == "vnni" and left.is_cpu and min(*left.shape, *right.shape) > 1:
        return torch._int_mm(left, right)
    use_avx2 = left.is_cpu and _is_avx2_faster(len(left), *right.shape) and right.is_contiguous()
    use_avx2 = use_avx2 and max(-int(right.min()), int(right.max())) <= MAX_AVX2_FACTOR
    product = left.new_zeros((len(left), right.shape[1]), dtype=torch.int32)
    for start in range(0, len(right), MAX_EXACT_FLOAT32_TERMS):
        block = slice(start, start + MAX_EXACT_FLOAT32_TERMS)
        if use_avx2:
            unsigned = left[:, block].view(torch.uint8) ^ 128
            product += _multiply_uint8(unsigned, right[block], zero_point=128)
        else:
            product += (left[:, block].float() @ right[block].float()).int()
    return product


@overridable
def multiply_int8_ranges(left: Tensor, right: Tensor, column_ranges: np.ndarray) -> Tensor:
    """Return `multiply_int8(left, right)` within each row's range of columns, of shape (n, 2).

    Outside its range, a row has either the product or 0.
    """
    product = left.new_zeros((len(left), right.shape[1]), dtype=torch.int32)
    order = np.argsort(column_ranges.sum(1), kind="stable")
    for first in range(0, len(order), RANGE_BATCH_SIZE):
        rows = order[first : first + RANGE_BATCH_SIZE]
        columns = slice(column_ranges[rows, 0].min(), column_ranges[rows, 1].max())
        product[rows, columns] = multiply_int8(left[rows], right[:, columns])
    return product


def iterate_gram_strips(x: Tensor, strip_rows: int) -> Iterator[Tensor]:
    """Yield the upper triangle of `x.T @ x` as int32, in strips that start at the diagonal.

    Args:
        x: int8, with fewer than 32,768 rows.
        strip_rows: The number of rows in each strip but the last.
    """
    if x.is_cpu and _is_avx2_faster(strip_rows, *x.shape):
        yield from _iterate_shifted_strips(x, strip_rows)
        return
    columns = x.T.contiguous()
    for start in range(0, len(columns), strip_rows):
        yield multiply_int8(columns[start : start + strip_rows], columns[start:].T)


def _is_avx2_faster(*sizes: int) -> bool:
    return KERNEL == "avx2" and min(sizes) > 1 and torch.Size(sizes).numel() >= MIN_AVX2_OPERATIONS


def _iterate_shifted_strips(x: Tensor, strip_rows: int) -> Iterator[Tensor]:
    """Shift each column into `MAX_AVX2_RANGE`. About 1% do not fit, and use float32."""
    minimums, maximums = x.amin(0).int(), x.amax(0).int()
    wide_indices = (maximums - minimums > MAX_AVX2_RANGE).nonzero()[:, 0]
    wide_products = multiply_int8(x[:, wide_indices].T, x)

    unsigned = x.view(torch.uint8) - minimums.to(torch.uint8)  # modulo 256
    signed = (unsigned - MAX_AVX2_RANGE // 2).view(torch.int8)
    unsigned_blocks = [rows.T.contiguous() for rows in unsigned.split(MAX_EXACT_FLOAT32_TERMS)]
    # With x = unsigned + minimums = signed + centers, the shifts add two outer products.
    sums = torch.from_numpy(x.numpy().sum(0, "int32"))
    column_factors = torch.stack([sums - len(x) * minimums, minimums], 1).double()
    row_factors = torch.stack([minimums + MAX_AVX2_RANGE // 2, sums]).double()

    for start in range(0, x.shape[1], strip_rows):
        rows = slice(start, start + strip_rows)
        transposed = (column_factors[start:] @ row_factors[:, rows]).int()
        signed_blocks = signed[:, rows].split(MAX_EXACT_FLOAT32_TERMS)
        for left, right in zip(unsigned_blocks, signed_blocks, strict=True):
            transposed += _multiply_uint8(left[start:], right, zero_point=0)
        indices, products = wide_indices - start, wide_products[:, start:]
        is_column, is_row = indices >= 0, (indices >= 0) & (indices < strip_rows)
        transposed[indices[is_column]] = products[is_column, :strip_rows]
        transposed[:, indices[is_row]] = products[is_row].T
        yield transposed.T.contiguous()


def _multiply_uint8(left: Tensor, right: Tensor, zero_point: int) -> Tensor:
    """Return `(left - zero_point) @ right` as int32. oneDNN returns it as float32."""
    weights = right.contiguous().to_mkldnn(), torch.ones(1), torch.zeros(1, dtype=torch.int64)
    output = 1.0, 0, torch.float32
    return torch.ops.onednn.qlinear_pointwise(
        left, 1.0, zero_point, *weights, None, *output, "none", [], ""
    ).int()
