"""Cases and samples for masked convolution, and for its im2col and col2im."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import voxops
from voxops import mmcv
from voxops._runtime.native import ops
from voxops._testing.case import FLOATS, INDICES, Trial, case
from voxops._testing.families.convolution import CHANNELS
from voxops._testing.sample import Calls, Scene, samples

# Kernel, stride, padding and dilation.
WINDOWS: dict[str, tuple[Any, Any, Any, Any]] = {
    "same": ((3, 3), 1, 1, 1),
    "point": ((1, 1), 1, 0, 1),
    "valid": ((3, 2), 1, 0, 1),
    "strided": ((3, 3), (2, 3), (0, 4), 1),
    "dilated": ((2, 3), (1, 2), 2, (3, 2)),
    "large": ((7, 7), 1, 3, 1),
}


def check(
    t: Trial, image: Tensor, window: str, outputs: int, groups: int = 1, share: float = 0.4
) -> None:
    kernel, geometry = WINDOWS[window][0], WINDOWS[window][1:]
    shapes = (outputs, image.shape[1] // groups, *kernel), (outputs,)
    weight, bias = (t.floats(*shape, dtype=image.dtype) for shape in shapes)
    size = functional.conv2d(image.cpu().float(), weight.float(), None, *geometry, groups).shape
    mask = t.ints(0, 100, size[0], *size[2:]) < 100 * share

    def ours(image: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        result = voxops.masked_conv2d(image, t.put(mask), weight, bias, *geometry, groups)
        if not image.is_contiguous() and image.permute(0, 2, 3, 1).is_contiguous():
            t.equal(t.put(torch.tensor(result.permute(0, 2, 3, 1).is_contiguous())), True)
        return result

    def reference(image: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return functional.conv2d(image, weight, bias, *geometry, groups) * mask[:, None]

    leaves = (tensor.requires_grad_() for tensor in (image, t.put(weight), t.put(bias)))
    t.multilinear(ours, reference, *leaves)


def image_in(t: Trial, layout: str, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    image = t.put(t.floats(*shape, dtype=dtype))
    if layout == "channels_last":
        return image.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)
    return image.mT.contiguous().mT if layout == "transposed" else image


@case(
    "masked_conv2d",
    window=WINDOWS,
    layout=("contiguous", "channels_last", "transposed"),
    channels=("3_17", "channelwise_32", "narrow_groups"),
)
def any_window(t: Trial, window: str, layout: str, channels: str) -> None:
    inputs, outputs, groups = CHANNELS[channels]
    check(t, image_in(t, layout, 2, inputs, 9, 14), window, outputs, groups)


@case(
    "masked_conv2d",
    channels=CHANNELS,
    dtype=(torch.float16, torch.float32),
    layout=("contiguous", "channels_last"),
)
@case(
    "masked_conv2d",
    channels=("3_17", "channelwise_32"),
    dtype=FLOATS[1::2],
    layout=("contiguous", "channels_last"),
)
def any_channels(t: Trial, channels: str, dtype: torch.dtype, layout: str) -> None:
    inputs, outputs, groups = CHANNELS[channels]
    check(t, image_in(t, layout, 2, inputs, 11, 17, dtype=dtype), "same", outputs, groups)


@case("masked_conv2d", samples=(0, 1, 3), share=(0, 1))
def nothing_or_everything(t: Trial, samples: int, share: float) -> None:
    check(t, image_in(t, "contiguous", samples, 4, 20, 20), "same", 8, share=share)


@case("masked_conv2d", groups=(1, 2))
def the_largest_padding_and_stride(t: Trial, groups: int) -> None:
    image, weight = t.put(torch.ones(1, 2, 1, 1)), t.put(torch.ones(2, 2 // groups, 1, 1))
    mask, far = t.put(torch.ones(1, 3, 3)), 2**30
    result = voxops.masked_conv2d(image, mask, weight, None, far, far, 1, groups)
    t.equal(result[0], [[[0, 0, 0], [0, 2 / groups, 0], [0, 0, 0]]] * 2)


@case("masked_conv2d", dtype=(*FLOATS, torch.int8, torch.int64))
def one_mask_above_zero_serves_all_samples(t: Trial, dtype: torch.dtype) -> None:
    mask = torch.tensor([[[2, 0, -1, math.nan if dtype.is_floating_point else 0]]]).to(dtype)
    image = torch.tensor([3, math.nan, math.inf, 5]).repeat(2, 1, 1, 1)
    result = voxops.masked_conv2d(t.put(image), t.put(mask), t.put(torch.ones(1, 1, 1, 1)))
    t.equal(result, [[[[3, 0, 0, 0]]]] * 2, torch.float32)


@case("masked_im2col", dtype=FLOATS, index=INDICES, count=(0, 40))
def matches_unfold(t: Trial, dtype: torch.dtype, index: torch.dtype, count: int) -> None:
    image = image_in(t, "channels_last", 1, 3, 6, 7, dtype=dtype)
    rows, columns = t.ints(0, 6, count, dtype=index), t.ints(0, 10, count, dtype=index)
    col = t.put(torch.full((count, 18), math.nan, dtype=dtype)).T
    mmcv.masked_im2col_forward(image, t.put(rows), t.put(columns), col, 3, 2, 1, 2)
    want = functional.unfold(image.cpu().double(), (3, 2), padding=(1, 2))[0]
    t.equal(col, want[:, rows * 10 + columns], dtype)


@case("masked_col2im", dtype=FLOATS, index=INDICES, count=(0, 40))
def assigns_and_the_last_wins(t: Trial, dtype: torch.dtype, index: torch.dtype, count: int) -> None:
    want, col = t.floats(1, 3, 6, 7, dtype=dtype), t.floats(3, count, dtype=dtype)
    rows, columns = t.ints(0, 6, count, dtype=index), t.ints(0, 7, count, dtype=index)
    image = t.put(want)
    mmcv.masked_col2im_forward(t.put(col), t.put(rows), t.put(columns), image, 6, 7, 3)
    for row, column, values in zip(rows, columns, col.T, strict=True):
        want[0, :, row, column] = values
    t.equal(image, want)


@case("masked_im2col", row=(-1, 4, 2**40))
def indices_are_checked(t: Trial, row: int) -> None:
    image, col = t.put(torch.zeros(1, 1, 4, 4)), t.put(torch.zeros(1, 1))
    good, bad = t.put(torch.tensor([0])), t.put(torch.tensor([row]))
    t.raises("mask_h_idx", lambda: mmcv.masked_im2col_forward(image, bad, good, col, 1, 1, 0, 0))
    t.raises("mask_w_idx", lambda: mmcv.masked_col2im_forward(col, good, bad, image, 4, 4, 1))
    mmcv.masked_im2col_forward(image + 1, good, good, col, 1, 1, 0, 0)
    t.equal(col, [[1.0]])


# Sample arguments.


def some_images(s: Scene) -> Tensor:
    """[B, 2, 5, 3], with a pixel for each of the scene's rows."""
    return s.values(s.rows // 15, 2, 5, 3)


def window_inputs(s: Scene) -> dict[str, Any]:
    window = {"stride": [1], "padding": [0], "dilation": [1], "groups": 1}
    return {"input": some_images(s), "mask": some_images(s)[:, 0, 1:-1].contiguous(), **window}


@samples(voxops.masked_conv2d, lowered=("input", "weight", "bias"))
@samples(ops.masked_conv2d.default, lowered=("input", "weight", "bias"))
def masked_conv2d(s: Scene) -> Calls:
    last = some_images(s).contiguous(memory_format=torch.channels_last).requires_grad_()
    yield {**window_inputs(s), "input": last, "weight": s.leaf(6, 2, 3, 1), "bias": s.leaf(6)}
    plain = window_inputs(s)
    yield {**plain, "mask": plain["mask"] > 0, "weight": s.values(6, 2, 3, 1)}


@samples(ops._masked_conv2d_backward.default)
def _masked_conv2d_backward(s: Scene) -> Calls:
    grad, weight = s.values(s.rows // 15, 6, 3, 3), s.values(6, 2, 3, 1)
    yield {"grad": grad, **window_inputs(s), "weight": weight, "wanted": [True, False, True]}


def listed_pixels(s: Scene) -> dict[str, Any]:
    rows, columns = (s.put(s.ints(0, end, s.rows, dtype=torch.int64)) for end in (5, 6))
    return {"im": s.values(1, 4, 5, 6), "mask_h_idx": rows, "mask_w_idx": columns}


@samples(mmcv.masked_im2col_forward, filled=("col",))
def masked_im2col_forward(s: Scene) -> Calls:
    window = {"kernel_h": 3, "kernel_w": 3, "pad_h": 1, "pad_w": 1}
    yield {**listed_pixels(s), "col": s.values(36, s.rows), **window}


@samples(mmcv.masked_col2im_forward, filled=("im",))
def masked_col2im_forward(s: Scene) -> Calls:
    yield {**listed_pixels(s), "col": s.values(4, s.rows), "height": 5, "width": 6, "channels": 4}
