"""What torch's core operators do with padding."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any

import sympy
import torch
from torch import Tensor

from voxops._capture.call import RULES, Call, rule
from voxops._capture.padding import Padded
from voxops._capture.sizes import Shape, Size

aten = torch.ops.aten


def _refuse_across(tensor: Padded, axes: Iterable[int]) -> None:
    if any(map(tensor.is_padded, axes)):
        raise NotImplementedError("it works across rows whose number varies")


def _axes_of(call: Call, name: str = "self") -> list[int]:
    """The axes that `dim` names. As for a reduction, none means all."""
    rank, given = len(call[name].shape), call.arguments.get("dim")
    axes = [given] if isinstance(given, int) else given or range(rank)
    return [axis % rank for axis in axes] if rank else []


# Operators that treat each row by itself.


@rule(aten.alias, aten.permute, aten.unsqueeze, aten.expand, aten.copy, aten.empty, aten.full_like)
def _by_itself(call: Call) -> Any:
    return call.execute()


@rule(aten._to_copy)
def _to_copy(call: Call) -> Any:
    moves = call.node.meta["val"].device != call.node.args[0].meta["val"].device  # type: ignore[union-attr]
    if moves and call.node.meta["val"].device != call.padding.device:
        raise NotImplementedError("it copies to another device")
    return call.execute(device=None)


def _safe_divisor(call: Call, divisor: Any) -> Any:
    """An integer division by 0 would raise, even where only padding is divided."""
    if isinstance(divisor, Padded):
        return Padded(call.padding.masked(divisor, 1), divisor.shape)
    if isinstance(divisor, sympy.Basic):
        count = call.padding.count(divisor)
        call.padding.fail_if(count == 0)
        return count.long().where(count != 0, 1)
    return divisor


def pointwise(call: Call) -> Any:
    """The rule of every operator that torch tags as pointwise, and that has none of its own."""
    dtype = call.node.meta["val"].dtype if len(call.shapes) == 1 else torch.float32
    packet = call.node.target.overloadpacket  # type: ignore[union-attr]
    takes_a_size = any(isinstance(value, sympy.Basic) for value in call.arguments.values())
    if packet in (aten.div, aten.remainder, aten.fmod) and not dtype.is_floating_point:
        call.arguments["other"] = _safe_divisor(call, call["other"])
    if not takes_a_size:
        return call.execute()

    # A number of rows is an operand. As a tensor it would overflow half precision.
    def operand(value: Any) -> Any:
        if isinstance(value, sympy.Basic):
            return call.padding.count(value).long()
        is_half = isinstance(value, Padded) and value.values.dtype in (torch.half, torch.bfloat16)
        return value.values.float() if is_half else call.plain(value)

    values = (operand(call[name]) for name in list(call.arguments)[: len(call.node.args)])
    return packet(*values, **call.node.kwargs).to(dtype)


@rule(aten.full, aten.scalar_tensor)
def _full(call: Call) -> Any:
    value = call.arguments.get("fill_value", call.arguments.get("s"))
    if not isinstance(value, sympy.Basic):
        return call.execute(device=call.padding.device)
    count = call.padding.count(value).to(call.node.meta["val"].dtype)
    return count.expand(call.plain(call.shapes[0]))


@rule(aten.arange)
def _arange(call: Call) -> Any:
    if any(isinstance(call.arguments.get(name), sympy.Basic) for name in ("start", "step")):
        raise NotImplementedError("it counts from, or in steps of, a number of rows")
    return call.execute()


def _along(name: str, axes_of: Callable[[Call], Iterable[int]]) -> Callable[[Call], Any]:
    """The rule of an operator that mixes the entries of its argument `name` along some axes."""

    def execute(call: Call) -> Any:
        _refuse_across(call[name], axes_of(call))
        return call.execute()

    return execute


def _last_axes(call: Call) -> range:
    return range(-len(call["normalized_shape"]), 0)


def _mixed_by_convolution(call: Call) -> list[int]:
    """A kernel of size 1 with no stride treats each place by itself, as in PointNet."""
    geometry = call["weight"].shape[2:], call["stride"], call["padding"]
    is_pointwise = all(set(sizes) == {one} for sizes, one in zip(geometry, (1, 1, 0), strict=True))
    return [1] if is_pointwise else list(range(1, len(call["input"].shape)))


for _packet in (aten.sort, aten.topk, aten.var):
    RULES[_packet] = _along("self", _axes_of)
RULES[aten.squeeze] = _by_itself  # A capacity is never 1, and export takes no such size to be 1.
RULES[aten.stack] = _by_itself
RULES[aten.linear] = _along("input", lambda call: [-1])
RULES[aten.cumsum] = _by_itself  # Padding comes after all that is live.
RULES[aten.flip] = _along("self", lambda call: call["dims"])
RULES[aten.native_layer_norm] = _along("input", _last_axes)
RULES[aten._native_batch_norm_legit_no_training] = _along("input", lambda call: [1])
RULES[aten.convolution] = _along("input", _mixed_by_convolution)
for _packet in (aten.max_pool2d_with_indices, aten.avg_pool2d, aten._adaptive_avg_pool2d):
    RULES[_packet] = _along("self", lambda call: [-2, -1])
for _packet in (aten.upsample_nearest2d, aten.upsample_bilinear2d):
    RULES[_packet] = _along("input", lambda call: [-2, -1])


@rule(aten.repeat)
def _repeat(call: Call) -> Any:
    times = call["repeats"][len(call["repeats"]) - len(call["self"].shape) :]
    _refuse_across(call["self"], [axis for axis, count in enumerate(times) if count != 1])
    return call.execute()


def _stretches(shape: Shape) -> list[Size]:
    """A view keeps live entries first if it keeps these: the fixed sizes before each padded axis,
    multiplied, and all padded sizes but the last, which may merge with those after it."""
    padded = [axis for axis, size in enumerate(shape) if not size.is_number]
    return [math.prod(shape[:axis]) for axis in padded] + [shape[axis] for axis in padded[:-1]]


@rule(aten.view)
def _view(call: Call) -> Any:
    if _stretches(call["self"].shape) != _stretches(call.shapes[0]):
        raise NotImplementedError("it merges rows whose number varies with an axis before them")
    return call["self"].values.reshape(call.plain(call.shapes[0]))


@rule(aten.slice, aten.select, aten.slice_scatter, aten.select_scatter)
def _slice(call: Call) -> Any:
    start = call.arguments.get("start", call.arguments.get("index")) or 0
    tensor, end = call["self"], call.arguments.get("end")
    from_the_end = (
        tensor.is_padded(call["dim"]) and not isinstance(start, sympy.Basic) and start < 0
    )
    # Were a range that ends early written, its padding would land on live rows.
    ends_early = isinstance(end, sympy.Basic) and end != tensor.shape[call["dim"]]
    ends_early |= isinstance(end, int) and end < 0 and tensor.is_padded(call["dim"])
    if isinstance(start, sympy.Basic) or from_the_end or ("src" in call.arguments and ends_early):
        raise NotImplementedError("it starts or ends at a place that depends on a number of rows")
    if "index" in call.arguments and tensor.is_padded(call["dim"]):
        call.padding.conditions.add(start < tensor.shape[call["dim"]])
    return call.execute()


# Operators that join rows.


def _starts(call: Call, sizes: list[Size]) -> Iterable[tuple[Size, Any]]:
    """Each size of some parts, with the live rows of all parts before it."""
    counts = map(call.padding.live_count, sizes[:-1])
    return zip(sizes, itertools.accumulate(counts, initial=0), strict=True)


def _joined(call: Call, parts: list[Padded], axis: int, dtype: torch.dtype) -> Tensor:
    """Each part is written where the live rows of those before it end, over their padding."""
    whole = parts[0].values.new_empty(call.plain(call.shapes[0]), dtype=dtype)
    starts = _starts(call, [part.shape[axis] for part in parts])
    for part, (size, start) in zip(parts, starts, strict=True):
        whole.index_copy_(axis, call.padding.positions(size) + start, part.values.to(dtype))
    return whole


@rule(aten.cat)
def _cat(call: Call) -> Any:
    parts = [part for part in call["tensors"] if part.shape != (0,)]  # torch skips these.
    if len(parts) == 1 and parts[0].values.dtype == call.node.meta["val"].dtype:
        return parts[0]
    if any(part.is_padded(call["dim"]) for part in parts[:-1]):
        return _joined(call, parts, call["dim"], call.node.meta["val"].dtype)
    return call.execute()


@rule(aten.split_with_sizes)
def _split(call: Call) -> Any:
    whole, axis = call["self"], call["dim"]
    if not whole.is_padded(axis):
        return call.execute()
    sizes, last = [shape[axis] for shape in call.shapes], whole.values.shape[axis] - 1
    places = (
        (call.padding.positions(size) + start).clamp_max(last)
        for size, start in _starts(call, sizes)
    )
    return [Padded(whole.values.index_select(axis, rows), (), whole.bound) for rows in places]


@rule(aten.constant_pad_nd)
def _constant_pad(call: Call) -> Any:
    tensor, widths = call["self"], call["pad"]
    if any(isinstance(width, sympy.Basic) for width in (*widths, call["value"])):
        raise NotImplementedError("it pads by a number of rows")
    # The padding of an axis that grows at its end is filled too, and so moves that end.
    grown = [len(tensor.shape) - 1 - number for number, n in enumerate(widths[1::2]) if n > 0]
    return call.execute(self=call.padding.masked(tensor, call["value"], grown))


# Reductions. Padding is replaced by a value that changes nothing.


def _lowest(dtype: torch.dtype) -> Any:
    if dtype == torch.bool:
        return False
    return -math.inf if dtype.is_floating_point else torch.iinfo(dtype).min


def _highest(dtype: torch.dtype) -> Any:
    if dtype == torch.bool:
        return True
    return math.inf if dtype.is_floating_point else torch.iinfo(dtype).max


def _zero(dtype: torch.dtype) -> Any:
    return False  # A bool takes on any dtype, whereas 0 would turn a mask into integers.


def _one(dtype: torch.dtype) -> Any:
    return True


def _reduce(call: Call, neutral: Callable[[torch.dtype], Any], needs_rows: bool = False) -> Any:
    """`needs_rows` says that eager mode raises for an empty axis, as it does for a maximum."""
    tensor, axes = call["self"], _axes_of(call)
    if needs_rows:
        call.padding.conditions.update(tensor.shape[axis] > 0 for axis in axes)
    return call.execute(self=call.padding.masked(tensor, neutral(tensor.values.dtype), axes))


rule(aten.sum, aten.any)(functools.partial(_reduce, neutral=_zero))
rule(aten._softmax, aten._log_softmax)(functools.partial(_reduce, neutral=_lowest))
rule(aten.amax, aten.max.dim, aten.max.default)(
    functools.partial(_reduce, neutral=_lowest, needs_rows=True)
)
rule(aten.amin, aten.min.dim, aten.min.default)(
    functools.partial(_reduce, neutral=_highest, needs_rows=True)
)
rule(aten.prod)(functools.partial(_reduce, neutral=_one))


@rule(aten.argmax, aten.argmin)
def _arg_extreme(call: Call) -> Any:
    if call["dim"] is None:  # The place in a flattened tensor depends on all later axes.
        _refuse_across(call["self"], range(1, len(call["self"].shape)))
    is_maximum = call.node.target is aten.argmax.default
    return _reduce(call, _lowest if is_maximum else _highest, needs_rows=True)


@rule(aten.linalg_vector_norm)
def _vector_norm(call: Call) -> Any:
    if call["ord"] < 0:
        _refuse_across(call["self"], _axes_of(call))
    return _reduce(call, _zero)


@rule(aten.mean)
def _mean(call: Call) -> Any:
    tensor, axes, dtype = call["self"], _axes_of(call), call.node.meta["val"].dtype
    if not any(map(tensor.is_padded, axes)):
        return call.execute()
    wide, keeps_axes = torch.promote_types(dtype, torch.float32), call.arguments.get("keepdim")
    total = call.padding.masked(tensor, 0, axes).sum(axes, bool(keeps_axes), dtype=wide)
    terms = math.prod(call.padding.count(tensor.shape[axis]).to(wide) for axis in axes)
    return (total / terms).to(dtype)


@rule(aten.mm, aten.bmm, aten.addmm, aten.matmul)
def _product(call: Call) -> Any:
    left, right = [name for name, value in call.arguments.items() if isinstance(value, Padded)][-2:]
    factors = {
        left: call.padding.masked(call[left], 0, [len(call[left].shape) - 1]),
        right: call.padding.masked(call[right], 0, [max(len(call[right].shape) - 2, 0)]),
    }
    return call.execute(**factors)


# Indexing.


@rule(aten.index_select, aten.gather)
def _index_select(call: Call) -> Any:
    size = call["self"].shape[call["dim"]]
    return call.execute(index=call.padding.safe_index(call["index"], size, wraps=False))


@rule(aten.embedding)
def _embedding(call: Call) -> Any:
    size = call["weight"].shape[0]
    return call.execute(indices=call.padding.safe_index(call["indices"], size, wraps=False))


def _true_places(call: Call, mask: Padded, size: Size) -> Tensor:
    """[capacity, axes of the mask]: where it holds, and then zeros."""
    holds = call.padding.masked(mask, False).bool()
    call.padding.report(size, holds.sum(dtype=torch.int32))
    return holds.nonzero_static(size=call.padding.capacity(size), fill_value=0)


@rule(aten.nonzero)
def _nonzero(call: Call) -> Any:
    return _true_places(call, call["self"], call.shapes[0][0])


def _safe_indices(call: Call) -> list[Tensor | None]:
    return [
        None if index is None else call.padding.safe_index(index, size, wraps=True)
        for index, size in zip(call["indices"], call["self"].shape, strict=False)
    ]


def _is_mask(index: Padded | None) -> bool:
    return index is not None and index.values.dtype in (torch.bool, torch.uint8)


@rule(aten.index)
def _index(call: Call) -> Any:
    *skipped, last = call["indices"]
    if _is_mask(last) and not any(skipped):
        places = _true_places(call, last, call.shapes[0][len(skipped)])
        return call.execute(indices=[*skipped, *places.unbind(1)])
    if any(map(_is_mask, call["indices"])):
        raise NotImplementedError("it indexes by a mask together with other indices")
    return call.execute(indices=_safe_indices(call))


@rule(aten.index_put)
def _index_put(call: Call) -> Any:
    target, indices, values = call["self"].values, call["indices"], call["values"].values
    if len(indices) == 1 and _is_mask(indices[0]) and values.numel() == 1:
        mask = indices[0].values.bool()
        mask = mask.reshape(*mask.shape, *(1,) * (target.dim() - mask.dim()))
        value = values.reshape(())
        return torch.where(mask, target + value if call["accumulate"] else value, target)
    if any(
        index is None or _is_mask(index) or index.shape != indices[0].shape for index in indices
    ):
        raise NotImplementedError("it writes through a mask, or through indices of several shapes")
    # Padded indices write to a spare row after the last.
    first, *others = _safe_indices(call)
    assert first is not None
    first = call.padding.masked(Padded(first, indices[0].shape), len(target))
    roomy = torch.cat([target, target[:1]])
    return call.execute(self=roomy, indices=[first, *others])[:-1]


@rule(aten._assert_async)
def _assert(call: Call) -> None:
    call.padding.fail_if(call["self"].values.reshape(()) == 0)
