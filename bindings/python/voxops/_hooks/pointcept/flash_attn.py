"""The one function of `flash_attn` that Pointcept uses, through torch's own attention.

It is handed to Pointcept's models, and is not served under its name. Other packages take a module
of that name for the whole of flash-attn, and some releases of transformers raise if they find one.
"""

import math

import torch
from torch import Tensor
from torch.nn.attention.varlen import varlen_attn
from torch.nn.functional import pad, scaled_dot_product_attention

import voxops

# torch's flash kernel takes heads whose width is a multiple of this.
_WIDTH_STEP = 8


def _flash(qkv: Tensor, offsets: Tensor, longest: int, scale: float) -> Tensor:
    """Attention by torch's flash kernel, which reads the stacked sequences in place."""
    width = qkv.shape[-1]
    if width % _WIDTH_STEP:
        qkv = pad(qkv, (0, -width % _WIDTH_STEP))
    query, key, value = qkv.unbind(1)
    # In torch 2.10 the kernel always scales by the inverse root of the width that it sees.
    correction = scale * math.sqrt(qkv.shape[-1])
    if not math.isclose(correction, 1):
        query = query * correction
    out = varlen_attn(query, key, value, offsets, offsets, longest, longest)
    assert isinstance(out, Tensor)
    return out[..., :width].contiguous()


def _padded(
    qkv: Tensor, offsets: Tensor, longest: int, scale: float, dropout: float, causal: bool
) -> Tensor:
    """Attention on any device, over sequences that are padded to one length."""
    total, _, heads, width = qkv.shape
    places = torch.arange(longest, device=qkv.device)
    rows = offsets[:-1, None] + places
    present = rows < offsets[1:, None]
    dense = voxops.gather(qkv.flatten(1), rows.masked_fill(~present, -1))
    query, key, value = dense.unflatten(2, (3, heads, width)).permute(2, 0, 3, 1, 4)
    # Padding follows a sequence, so a causal mask hides it too.
    mask = None if causal else present[:, None, None]
    out = scaled_dot_product_attention(query, key, value, mask, dropout, causal, scale=scale)
    tokens = torch.arange(total, device=qkv.device)
    sequences = torch.searchsorted(offsets, tokens, right=True) - 1
    return out[sequences, :, tokens - offsets[sequences]]


def flash_attn_varlen_qkvpacked_func(
    qkv: Tensor,
    cu_seqlens: Tensor,
    max_seqlen: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
) -> Tensor:
    """[N, H, D]: self-attention within each sequence of `qkv` [N, 3, H, D].

    `cu_seqlens` is int32 [S + 1], the sequences' offsets, and none is longer than `max_seqlen`.
    The call does not wait for the device.
    """
    if qkv.dim() != 4 or qkv.shape[1] != 3:
        raise ValueError(f"qkv must have shape [N, 3, H, D], got {list(qkv.shape)}")
    scale = qkv.shape[-1] ** -0.5 if softmax_scale is None else softmax_scale
    suits_flash = (
        qkv.is_cuda
        and qkv.dtype in (torch.float16, torch.bfloat16)
        and torch.cuda.get_device_capability(qkv.device) >= (8, 0)
    )
    if suits_flash and dropout_p == 0 and not causal:
        return _flash(qkv, cu_seqlens, max_seqlen, scale)
    return _padded(qkv, cu_seqlens, max_seqlen, scale, dropout_p, causal)
