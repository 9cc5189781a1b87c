"""Stand-ins for the names that an adapter does not have."""

import functools
from collections.abc import Callable
from typing import NoReturn


def lacking(module: str, provider: str) -> Callable[[str], type]:
    """A module's `__getattr__`, under which any public name imports, and raises when called.

    Frameworks import every operator up front, whichever model is to run.

    Args:
        module: The name that the adapter is served under.
        provider: What has the rest. It completes the sentence "It comes with ...".
    """

    @functools.cache
    def stand_in(name: str) -> type:
        if name.startswith("_"):  # Python and its tools probe modules for such names.
            raise AttributeError(f"module {module!r} has no attribute {name!r}")

        def refuse(*arguments: object, **keywords: object) -> NoReturn:
            raise NotImplementedError(f"voxops has no {module}.{name}. It comes with {provider}.")

        # A class can be called like a function, and can also be a base or stand in `isinstance`.
        return type(name, (), {"__new__": refuse, "__module__": module})

    return stand_in
