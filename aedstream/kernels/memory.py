"""Two ways to reach memory that numba lacks, for kernels. Neither checks anything."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .simd import address_of


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Begin to bring array.flat[index] into the cache, without waiting for it."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = address_of(context, builder, array, args[0], args[1], ir.IntType(8))
        int32 = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, into_nearest_cache, as_data = int32(0), int32(3), int32(1)
        builder.call(function, [address, for_reading, into_nearest_cache, as_data])

    return types.void(array, types.uintp), build


@intrinsic
def uint16_pointer(_: Any, address: Any) -> Any:
    """Turn an array's ctypes.data into a pointer that can be indexed. Keep that array alive."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.uint16)(types.uintp), build
