"""Check a backend against independent references, forward and backward."""

import argparse
import fnmatch
from collections import Counter

import torch

from voxops._tools.cli import UsageError, add_load_argument, open_device


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="cpu", help="default: %(default)s")
    add_load_argument(parser)
    parser.add_argument("--only", default="*", metavar="GLOB", help="such as 'hard_voxelize/*'")
    parser.add_argument("--strict", action="store_true", help="fail on unsupported cases too")


def _run_case(name: str, device: torch.device) -> tuple[str, str]:
    from voxops._testing import CASES, Trial

    try:
        CASES[name](Trial(name, device))
    except NotImplementedError as error:
        return "unsupported", str(error).partition("\n")[0]
    except Exception as error:
        return "failed", f"{type(error).__name__}: {' '.join(str(error).split())}"
    return "passed", ""


def run(arguments: argparse.Namespace) -> int:
    from voxops._testing import CASES

    names = fnmatch.filter(CASES, arguments.only)
    if not names:
        raise UsageError(f"no case matches --only {arguments.only}")
    device = open_device(arguments.device, arguments.load)
    families: dict[str, Counter[str]] = {}
    refusals: Counter[str] = Counter()
    for name in names:
        outcome, detail = _run_case(name, device)
        families.setdefault(name.partition("/")[0], Counter())[outcome] += 1
        if outcome == "failed":
            print(f"FAILED {name}: {detail}", flush=True)
        elif outcome == "unsupported":
            refusals[detail] += 1
    for detail, count in refusals.items():
        print(f"UNSUPPORTED ({count} cases) {detail}")

    def counts(tally: Counter[str]) -> str:
        return ", ".join(f"{tally[kind]} {kind}" for kind in ("passed", "failed", "unsupported"))

    for family, tally in families.items():
        print(f"{family:20} {counts(tally)}")
    total = sum(families.values(), Counter[str]())
    print(f"{device}: {counts(total)}")
    lacking = arguments.strict and total["unsupported"]
    return 1 if total["failed"] or lacking or not total["passed"] else 0
