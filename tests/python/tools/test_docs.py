"""The Python samples of the manual run as written."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
SAMPLE = re.compile(r"```python\n(.*?)```", re.DOTALL)
PAGES = [p for p in [ROOT / "README.md", *ROOT.glob("docs/*.md")] if SAMPLE.search(p.read_text())]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_samples(page):
    code = "\n".join(SAMPLE.findall(page.read_text()))
    assert "assert " in code, "a page's samples should state their results"
    exec(compile(code, page.name, "exec"), {})
