"""Adds `torch.sim`, the Python half of the runtime."""

import types

import torch


class _SimModule(types.ModuleType):
    """What torch asks of a device's module. Work is never pending, and there is no generator."""

    def is_available(self) -> bool:
        return True

    def is_initialized(self) -> bool:
        return True

    def device_count(self) -> int:
        return 2

    def current_device(self) -> int:
        return torch.accelerator.current_device_index()

    def device(self, device: torch.device | str | int) -> torch.accelerator.device_index:
        index = device if isinstance(device, int) else torch.device(device).index
        return torch.accelerator.device_index(index)

    def synchronize(self, device: object = None) -> None:
        pass

    def manual_seed_all(self, seed: int) -> None:
        pass

    def get_rng_state(self, device: object = None) -> torch.Tensor:
        return torch.empty(0, dtype=torch.uint8)

    def set_rng_state(self, state: torch.Tensor, device: object = None) -> None:
        pass

    def _is_in_bad_fork(self) -> bool:
        return False

    def get_amp_supported_dtype(self) -> list[torch.dtype]:
        return [torch.float16, torch.bfloat16]


if not hasattr(torch, "sim"):
    torch.utils.rename_privateuse1_backend("sim")
    torch._register_device_module("sim", _SimModule("torch.sim"))
