"""Adds up the lanes of one of simd's vectors."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    """Add one half of the lanes to the other until one is left, so the order is always the same."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (sums,) = args
        while sums.type.count > 1:
            n_half = sums.type.count // 2
            lanes = ir.VectorType(ir.IntType(32), n_half)
            low = builder.shuffle_vector(sums, sums, lanes(list(range(n_half))))
            high = builder.shuffle_vector(sums, sums, lanes(list(range(n_half, 2 * n_half))))
            sums = builder.fadd(low, high)
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float32(vector), build
