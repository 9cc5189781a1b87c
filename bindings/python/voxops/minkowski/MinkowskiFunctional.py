"""`torch.nn.functional` on the features of a sparse tensor or a field."""

from collections.abc import Callable as _Callable
from typing import Any as _Any

from torch import overrides as _overrides
from torch.nn import functional as _functional

from voxops._sparse.base import check_feature_rows as _check_feature_rows


def _lifted(name: str, is_loss: bool = False) -> _Callable[..., _Any]:
    function = getattr(_functional, name)

    def lifted(input: _Any, *args: _Any, **kwargs: _Any) -> _Any:
        if hasattr(input, "node") and _overrides.has_torch_function((input,)):  # torch.fx traces.
            return _overrides.handle_torch_function(lifted, (input,), input, *args, **kwargs)
        _check_feature_rows(input)
        result = function(input.F, *args, **kwargs)
        return result if is_loss else input.with_features(result)

    lifted.__name__ = lifted.__qualname__ = name
    lifted.__doc__ = f"`torch.nn.functional.{name}` of the features."
    return lifted


threshold = _lifted("threshold")
relu = _lifted("relu")
hardtanh = _lifted("hardtanh")
hardswish = _lifted("hardswish")
relu6 = _lifted("relu6")
elu = _lifted("elu")
selu = _lifted("selu")
celu = _lifted("celu")
leaky_relu = _lifted("leaky_relu")
prelu = _lifted("prelu")
rrelu = _lifted("rrelu")
glu = _lifted("glu")
gelu = _lifted("gelu")
logsigmoid = _lifted("logsigmoid")
hardshrink = _lifted("hardshrink")
tanhshrink = _lifted("tanhshrink")
softsign = _lifted("softsign")
softplus = _lifted("softplus")
softmin = _lifted("softmin")
softmax = _lifted("softmax")
softshrink = _lifted("softshrink")
gumbel_softmax = _lifted("gumbel_softmax")
log_softmax = _lifted("log_softmax")
tanh = _lifted("tanh")
sigmoid = _lifted("sigmoid")
hardsigmoid = _lifted("hardsigmoid")
silu = _lifted("silu")
batch_norm = _lifted("batch_norm")
normalize = _lifted("normalize")
linear = _lifted("linear")
dropout = _lifted("dropout")
alpha_dropout = _lifted("alpha_dropout")

binary_cross_entropy = _lifted("binary_cross_entropy", is_loss=True)
binary_cross_entropy_with_logits = _lifted("binary_cross_entropy_with_logits", is_loss=True)
poisson_nll_loss = _lifted("poisson_nll_loss", is_loss=True)
cross_entropy = _lifted("cross_entropy", is_loss=True)
hinge_embedding_loss = _lifted("hinge_embedding_loss", is_loss=True)
kl_div = _lifted("kl_div", is_loss=True)
l1_loss = _lifted("l1_loss", is_loss=True)
mse_loss = _lifted("mse_loss", is_loss=True)
multilabel_margin_loss = _lifted("multilabel_margin_loss", is_loss=True)
multilabel_soft_margin_loss = _lifted("multilabel_soft_margin_loss", is_loss=True)
multi_margin_loss = _lifted("multi_margin_loss", is_loss=True)
nll_loss = _lifted("nll_loss", is_loss=True)
smooth_l1_loss = _lifted("smooth_l1_loss", is_loss=True)
soft_margin_loss = _lifted("soft_margin_loss", is_loss=True)
