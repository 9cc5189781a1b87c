"""The Python samples of the manual run as written, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
SAMPLE = re.compile(r"```python\n(.*?)```", re.DOTALL)
MANUAL = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/**/*.md"))]
PAGES = [page for page in MANUAL if SAMPLE.search(page.read_text())]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_samples(page):
    code = "\n".join(SAMPLE.findall(page.read_text()))
    assert "assert " in code, "a page's samples should state their results"
    exec(compile(code, page.name, "exec"), {})


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_links(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
