"""A float32 vector for numba kernels, as wide as one of the processor's registers.

LLVM will not keep a tile of sums in registers when it vectorises plain loops, so the FFT and the
convolution spell their vectors out. Each lane rounds as scalar code would, so a result does not
depend on the lane that computed it. Indices count elements of a contiguous array, unchecked.
"""

import operator
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model


def _count_lanes() -> int:
    features = getattr(config, "CPU_FEATURES", None)
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return 16 if "+avx512f" in features else 8


LANES = _count_lanes()
_LLVM_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


_VECTOR = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _LLVM_VECTOR)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _LLVM_VECTOR.as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Read array.flat[index : index + LANES]."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return _VECTOR(array, types.intp), build


@intrinsic
def load_pair(_: Any, array: Any, index: Any) -> Any:
    """Read two vectors, from float32 at 2 * index, or from uint32 at index.

    Each uint32 holds two bfloat16 values: the first vector's in its high half.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if array.dtype == types.float32:
            first = _address(context, builder, signature, [args[0], builder.add(args[1], args[1])])
            pair = [builder.load(builder.gep(first, [args[1].type(i)]), align=4) for i in (0, 1)]
        else:
            words = ir.VectorType(ir.IntType(32), LANES)
            both = builder.load(_address(context, builder, signature, args), align=4)
            both = builder.bitcast(both, words)
            halves = (
                builder.and_(both, words([-65536] * LANES)),
                builder.shl(both, words([16] * LANES)),
            )
            pair = [builder.bitcast(half, _LLVM_VECTOR) for half in halves]
        return context.make_tuple(builder, signature.return_type, pair)

    return types.UniTuple(_VECTOR, 2)(array, types.intp), build


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Overwrite array.flat[index : index + LANES]."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(array, types.intp, vector), build


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """Copy one number to every lane."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(_LLVM_VECTOR(None), args[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _VECTOR(types.float32), build


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c, fused where the processor can."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_LLVM_VECTOR, [_LLVM_VECTOR] * 3)
        name = f"llvm.fmuladd.v{LANES}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return _VECTOR(a, b, c), build


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """Return the larger value in each lane."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args), *args)

    return _VECTOR(a, b), build


def _define(python_operator: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _VECTOR(a, b), lambda context, builder, _, args: getattr(builder, instruction)(*args)

    @overload(python_operator)
    def choose(a, b):  # type: ignore[no-untyped-def]  # numba compares this signature with the lambda's
        return (lambda a, b: apply(a, b)) if a == b == _VECTOR else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
