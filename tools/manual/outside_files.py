"""MkDocs hook: a file outside docs/ that a page links to becomes a page too, so one link works in both forms."""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
LINK = re.compile(r"(?<=\]\()[\w./-]+(?=[#)])")


def on_files(files: Files, config: MkDocsConfig) -> None:
    unread = [DOCS / page.src_uri for page in files.documentation_pages()]
    while unread:
        source = unread.pop()
        for link in LINK.findall(source.read_text("utf-8")):
            target = (source.parent / link).resolve()
            if not _in_repository(target) or files.get_file_from_path(_address(target)):
                continue
            page = File.generated(config, _address(target), content=_page(target), inclusion=InclusionLevel.NOT_IN_NAV)
            files.append(page)
            if target.suffix == ".md":
                unread.append(target)


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    address = Path(page.file.src_uri)
    source = (ROOT if page.file.generated_by else DOCS) / address

    def on_the_site(link: re.Match[str]) -> str:
        target = (source.parent / link[0]).resolve()
        if not _in_repository(target):
            return link[0]  # MkDocs reports it as broken.
        return Path(os.path.relpath(_address(target), address.parent)).as_posix()

    return LINK.sub(on_the_site, markdown)


def _in_repository(path: Path) -> bool:
    return path.is_file() and path.is_relative_to(ROOT)


def _address(path: Path) -> str:
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    if path == ROOT / "README.md":
        return "about.md"  # MkDocs would take it for the index.
    return path.relative_to(ROOT).as_posix().removesuffix(".md") + ".md"


def _page(path: Path) -> str:
    text = path.read_text("utf-8")
    if path.suffix == ".md":
        return text
    return f"# `{path.relative_to(ROOT).as_posix()}`\n\n````{path.suffix[1:]}\n{text}````\n"
