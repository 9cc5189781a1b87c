import sys
from types import FunctionType


def publish_classes(module_name: str) -> None:
    """Make a module the home of the classes and functions that it exports.

    Pickles then name the public path, and stay valid when a private file moves.
    """
    module = sys.modules[module_name]
    for name in module.__all__:
        exported = getattr(module, name)
        is_own = isinstance(exported, type) or (
            isinstance(exported, FunctionType) and exported.__name__ == name
        )
        if is_own and "._" in exported.__module__:
            exported.__module__ = module_name
