"""The compiled packages that only Pointcept is given."""

from voxops._hooks.pointcept import flash_attn

__all__ = ["flash_attn"]
