"""Keeps state where a kernel can reach it by its address, without unpacking it at every call.

A *bundle* is a numba structref. Nothing here keeps anything alive: whoever hands a kernel an
address, or borrows arrays, must hold the bundle and those arrays until the kernel has returned.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.experimental import structref
from numba.extending import intrinsic


@structref.register
class _NetBundleType(types.StructRef):
    pass


@structref.register
class _StreamBundleType(types.StructRef):
    pass


class NetBundle(structref.StructRefProxy):
    """One net's state."""


class StreamBundle(structref.StructRefProxy):
    """Each stage's state, and what each made of the latest block."""


_STATES = (
    *("last_net", "queue", "spectrum", "features", "net", "later_nets"),
    *("forests", "context", "decoder", "patterns", "templates"),
)
_OUTPUTS = ("steps", "power", "rows", "raw_scores", "scores", "voted", "matched", "recognised")
structref.define_proxy(NetBundle, _NetBundleType, ["state"])
structref.define_proxy(StreamBundle, _StreamBundleType, [*_STATES, *_OUTPUTS])


@intrinsic
def address_of(_typing: Any, bundle: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        fields = cgutils.create_struct_proxy(bundle)(context, builder, value=arguments[0])
        return builder.ptrtoint(fields.meminfo, context.get_value_type(types.int64))

    return types.int64(bundle), generate


@intrinsic
def bundle_at(_typing: Any, address: Any, like: Any) -> Any:
    """The bundle at an address, which must be of the same type as like."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        fields = cgutils.create_struct_proxy(like)(context, builder)
        fields.meminfo = builder.inttoptr(arguments[0], fields.meminfo.type)
        bundle = fields._getvalue()
        context.nrt.incref(builder, like, bundle)
        return bundle

    return like(types.int64, like), generate


@intrinsic
def borrowed(_typing: Any, state: Any) -> Any:
    """The same arrays, in the same nested tuples, but without their reference counts.

    A stream has about a hundred arrays, and updating each one's count would miss the cache.
    """

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return _without_counts(context, builder, state, arguments[0])

    return state(state), generate


def _without_counts(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        array.meminfo = cgutils.get_null_value(array.meminfo.type)
        return array._getvalue()
    if isinstance(kind, types.BaseTuple):
        for index, item_kind in enumerate(kind):
            item = builder.extract_value(value, index)
            item = _without_counts(context, builder, item_kind, item)
            value = builder.insert_value(value, item, index)
        return value
    context.nrt.incref(builder, kind, value)
    return value
