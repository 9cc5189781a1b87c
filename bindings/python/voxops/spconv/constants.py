"""Switches that frameworks set. They choose among spconv's kernels, and have no effect here."""

SPCONV_USE_DIRECT_TABLE = True
SPCONV_ALLOW_TF32 = False
