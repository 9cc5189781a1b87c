"""Turns pages that are written to be read in the repository into a site.

- A link may lead out of docs/. The site then gets a page under repository/ that shows the file.
- A page of the reference lists names, each with a link to the source that holds its docstring. On
  the site, the docstrings follow the list, and the links lead to them.
- In the guides and the reference, a public name in backticks becomes a link to its docstring.
"""

import posixpath
import re
from collections.abc import Callable
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
PICTURES = (".png", ".svg")

# Each of these two patterns first matches the text that must stay as it is, with no group.
LINK = re.compile(r"(?s:```.*?```)|`[^`\n]*`|\]\((?!\w+:)(?P<path>[^)#\s]+)")
CODE = re.compile(
    r"<a .*?</a>|<pre.*?</pre>|<h\d.*?</h\d>|<b>.*?</b>|<code>(?:voxops\.)?(?P<name>[\w.]+)</code>",
    re.DOTALL,
)
ENTRY = re.compile(r"^\| \[`(?P<name>[\w.]+)`\]\([^)]+\.py\)", re.MULTILINE)

_page_of_name: dict[str, str] = {}


def _site_path(source: Path) -> str:
    """Where a file or a folder of the repository appears among the site's sources."""
    if source.is_relative_to(DOCS):
        return source.relative_to(DOCS).as_posix()
    # MkDocs leaves out whatever starts with a dot, as .ci does.
    path = "/".join(["repository", *(part.lstrip(".") for part in source.relative_to(ROOT).parts)])
    return path if source.suffix in (".md", *PICTURES) else f"{path}.md"


def _relative(site_path: str, start: str) -> str:
    return posixpath.relpath(site_path, posixpath.dirname(start) or ".")


def _with_docstrings(text: str, site_path: str) -> str:
    names = [entry["name"] for entry in ENTRY.finditer(text)]
    _page_of_name.update(dict.fromkeys(names, site_path))
    entries = "".join(f"\n::: voxops.{name}\n" for name in names)
    return ENTRY.sub(r"| `\g<name>`", text) + entries


def _is_text(path: Path) -> bool:
    return path.is_file() and b"\0" not in path.read_bytes()


def _as_markdown(source: Path) -> str:
    if source.suffix == ".md":
        return source.read_text(encoding="utf-8")
    title = f"# `{source.relative_to(ROOT)}`\n\n"
    if source.is_dir():
        names = sorted(path.name for path in source.iterdir() if _is_text(path))
        return title + "".join(f"- [`{name}`]({source.name}/{name})\n" for name in names)
    return f"{title}````{source.suffix[1:]}\n{source.read_text(encoding='utf-8')}\n````\n"


def _with_site_links(text: str, source: Path, include: Callable[[Path], None]) -> str:
    """Points each link at its target's place in the site, and passes the target to `include`."""

    def rewrite(link: re.Match[str]) -> str:
        if link["path"] is None:
            return link[0]
        target = (source.parent / link["path"]).resolve()
        if not (target.exists() and target.is_relative_to(ROOT)):
            raise PluginError(f"{source} links to {link['path']}, which is not in the repository")
        include(target)
        return "](" + _relative(_site_path(target), _site_path(source))

    return LINK.sub(rewrite, text)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages = list(files.documentation_pages())
    included: set[Path] = set()

    def include(source: Path) -> None:
        if source.is_relative_to(DOCS) or source in included:
            return
        included.add(source)
        content: str | bytes
        if source.suffix in PICTURES:
            content = source.read_bytes()
        else:
            content = _with_site_links(_as_markdown(source), source, include)
        files.append(File.generated(config, _site_path(source), content=content))

    for page in pages:
        text = page.content_string
        if page.src_uri.startswith("reference/"):
            text = _with_docstrings(text, page.src_uri)
        page.content_string = _with_site_links(text, DOCS / page.src_uri, include)
    return files


def on_page_content(html: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    """Other pages are left alone, since a name there may be another library's."""
    if not page.file.src_uri.startswith(("guide/", "reference/")):
        return html

    def link(code: re.Match[str]) -> str:
        if code["name"] not in _page_of_name:
            return code[0]
        target = _relative(_page_of_name[code["name"]], page.file.src_uri).removesuffix(".md")
        return f'<a href="{target}.html#voxops.{code["name"]}">{code[0]}</a>'

    return CODE.sub(link, html)
