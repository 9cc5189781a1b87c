"""Dynamic metadata: a wheel requires the torch that it was built against."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any


class TorchPin:
    _building_sdist = False

    def build_state(self, build_state: str) -> None:
        self._building_sdist = build_state == "sdist"

    def dynamic_metadata(
        self, _settings: Mapping[str, Any], _project: Mapping[str, Any]
    ) -> dict[str, list[str]]:
        if self._building_sdist:
            return {"dependencies": ["torch>=2.10"]}
        release = version("torch").partition("+")[0]
        return {"dependencies": [f"torch=={release}"]}

    def dynamic_wheel(self, _settings: Mapping[str, Any]) -> dict[str, bool]:
        return {"dependencies": True}
