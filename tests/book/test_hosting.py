"""What a published book gains from knowing its address."""

import json
import re
from html import unescape
from pathlib import Path

import pytest
import torch

hosting = pytest.importorskip("hosting", reason="needs Sphinx")

ROOT = Path(__file__).parents[2]
ADDRESS = "https://github.com/OWNER/NAME"  # what the site is built with
CHAPTERS = sorted([*ROOT.glob("chapters/*.ipynb"), *ROOT.glob("book/*.ipynb")])


@pytest.mark.parametrize("path", CHAPTERS, ids=lambda p: p.stem)
def test_the_colab_link_opens_a_chapter_that_installs_the_package(site, path):
    html = (site / path.parent.name / f"{path.stem}.html").read_text()
    link = r'"https://colab\.research\.google\.com/github/OWNER/NAME/blob/([^"]*)"'
    (on_branch,) = set(re.findall(link, html))
    first, *rest = json.loads((site.parent / on_branch).read_text())["cells"]
    assert f'"{ADDRESS}"' in first["source"] and "%pip install" in first["source"]

    own = json.loads(path.read_text())["cells"]
    for cell, original in zip(rest, own, strict=True):
        if cell["cell_type"] == "code":
            assert cell == original
            continue
        prose = re.sub(r"`[^`\n]+`", "", cell["source"])  # a launch looks like a link
        for target in re.findall(r"\]\((\S+?)[#)]", prose):
            page = target.removeprefix("https://book.example/NAME/")
            assert target.startswith("http")
            assert page == target or (site / page).is_file()


def test_the_setup_page_has_the_address(site):
    words = re.sub(r"<[^>]*>", "", (site / "book/setup.html").read_text())
    assert hosting.install_cell(ROOT, ADDRESS) in unescape(words)


@pytest.mark.parametrize(("cuda", "extra"), [("12.8", 12), ("13.0", 13), (None, 13)])
def test_the_install_cell_matches_the_hosts_torch(monkeypatch, cuda, extra):
    from IPython.core.interactiveshell import InteractiveShell

    shell, asked = InteractiveShell(), []
    shell.register_magic_function(lambda line: asked.append(line), "line", "pip")
    monkeypatch.setattr(torch.version, "cuda", cuda)
    shell.run_cell(hosting.install_cell(ROOT, ADDRESS)).raise_error()
    assert asked == [f'install --quiet "vecadd[cu{extra}] @ git+{ADDRESS}"']


def test_no_address_is_made_up(monkeypatch):
    monkeypatch.delenv("BOOK_REPOSITORY", raising=False)
    assert hosting.repository() == ""
    monkeypatch.setenv("BOOK_REPOSITORY", "OWNER/NAME")
    with pytest.raises(hosting.ConfigError, match="'OWNER/NAME', but must be like"):
        hosting.repository()
