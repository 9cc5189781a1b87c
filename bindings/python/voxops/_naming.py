import sys


def publish_classes(module_name: str) -> None:
    """Make a module the home of the classes that it exports.

    Pickles then name the public path, and stay valid when a private file moves.
    """
    module = sys.modules[module_name]
    for name in module.__all__:
        exported = getattr(module, name)
        if isinstance(exported, type) and "._" in exported.__module__:
            exported.__module__ = module_name
