"""Switching the hook on, in a process that may have imported some of its names already."""

import sys
import warnings
from collections.abc import Collection

from voxops._hooks.finder import FINDER, PACKAGES, is_ours, is_replaced, package_of
from voxops._hooks.table import PROBING, SERVED, WRAPPERS


def install(*, replace: bool | Collection[str] = False) -> None:
    """Serve the compiled modules that mmdetection3d, OpenPCDet and Pointcept import.

    From now on `import spconv`, `mmcv._ext`, `MinkowskiEngine` and the others that
    `python -m voxops info` lists give voxops. Call it before importing a framework. A second call
    does nothing. It holds for this process and its forks: `python -m voxops enable` reaches all.

    Args:
        replace: A real package that is installed is used in place of ours, unless this is True or
            holds its top-level name, as in `["spconv", "mmcv"]`.

    Raises:
        RuntimeError: A module that is to be replaced has been imported already.

    Waits for the device:
        No.

    Examples:
        >>> voxops.install(replace=["spconv"])
        >>> import spconv.pytorch
        >>> spconv.pytorch.SubMConv3d.__module__.startswith("voxops.")
        True
    """
    replaced = _packages_to_replace(replace)
    newly_served = PACKAGES - FINDER.packages
    install_packages(PACKAGES, replaced)

    stale = [name for name in PROBING if newly_served and name in sys.modules]
    stale += [
        name
        for name, wrappers in WRAPPERS.items()
        if package_of(name) in newly_served
        and name in sys.modules
        and not FINDER.uses_real(wrappers.compiled)
    ]
    if stale:
        warnings.warn(
            f"voxops.install() comes too late for {', '.join(stale)}, which will go on without "
            "voxops: call it before the import",
            RuntimeWarning,
            stacklevel=2,
        )


def _packages_to_replace(replace: bool | Collection[str]) -> frozenset[str]:
    if isinstance(replace, bool):
        return PACKAGES if replace else frozenset()
    names = frozenset([replace] if isinstance(replace, str) else replace)
    if not names <= PACKAGES:
        raise ValueError(
            f"replace must name packages among {', '.join(sorted(PACKAGES))}, "
            f"got {', '.join(sorted(map(repr, names - PACKAGES)))}"
        )
    return names


def install_packages(packages: Collection[str], replaced: Collection[str] = ()) -> None:
    """Switch the hook on for some top-level names. If that is too late, nothing changes."""
    real = [name for name in SERVED if is_replaced(name, replaced) and not is_ours(name)]
    real += [
        name
        for name, wrappers in WRAPPERS.items()
        if is_replaced(wrappers.compiled, replaced) and FINDER.uses_real(wrappers.compiled)
    ]
    for name in real:
        if sys.modules.get(name):
            raise RuntimeError(
                f"{name} is imported already, so it is too late to replace it: "
                "call install() before that"
            )
    FINDER.serve(packages, replaced)
