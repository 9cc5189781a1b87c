"""What was released stays, and nothing becomes public by accident."""

from pathlib import Path

from interface import current_interface


def test_the_interface_is_the_recorded_one():
    recorded = (Path(__file__).parent / "stored/interface.txt").read_text().splitlines()
    assert list(current_interface()) == recorded, (
        "The interface may gain names and optional arguments, and must lose nothing. "
        "Record additions: python tests/python/interface.py > tests/python/stored/interface.txt"
    )
