"""A Sphinx extension that links a published book to its repository and to Colab.

The address comes from BOOK_REPOSITORY, as https://github.com/OWNER/NAME, and that of
the site from BOOK_SITE. Without the first, the book has no such links.
"""

import json
import os
import re
from pathlib import Path

from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.errors import ConfigError

BRANCH = "colab"  # where the workflow pushes the notebooks that are written here
_UNKNOWN = 'repository = "ADDRESS"'


def setup(app: Sphinx) -> dict[str, bool]:
    if repository():
        app.connect("config-inited", _add_buttons)
        app.connect("source-read", _fill_in_setup_page)
        app.connect("build-finished", _write_notebooks)
    return {"parallel_read_safe": True}


def repository() -> str:
    address = os.environ.get("BOOK_REPOSITORY", "").rstrip("/")
    if address and not re.fullmatch(r"https://github\.com/[\w.-]+/[\w.-]+", address):
        raise ConfigError(
            f"BOOK_REPOSITORY is {address!r}, but must be like "
            "https://github.com/OWNER/NAME, since Colab opens notebooks only from there"
        )
    return address


def install_cell(root: Path, address: str) -> str:
    """The one on the setup page, with the address filled in."""
    page = (root / "book/setup.md").read_text(encoding="utf-8")
    (cell,) = (c for c in re.findall(r"(?s)```\w+\n(.*?)\n```", page) if _UNKNOWN in c)
    return _fill_in(cell, address)


def _fill_in(text: str, address: str) -> str:
    return text.replace(_UNKNOWN, f'repository = "{address}"')


def _add_buttons(app: Sphinx, config: Config) -> None:
    config.html_theme_options.update(
        repository_url=repository(),
        repository_branch=BRANCH,
        use_repository_button=True,
        launch_buttons={"colab_url": "https://colab.research.google.com"},
    )


def _fill_in_setup_page(app: Sphinx, name: str, source: list[str]) -> None:
    if name == "book/setup":
        source[0] = _fill_in(source[0], repository())


def _write_notebooks(app: Sphinx, error: Exception | None) -> None:
    """Each notebook, after the install cell, with links that work away from home."""
    root, folder = Path(app.srcdir), Path(app.outdir).parent / BRANCH
    first = {
        **{"cell_type": "code", "id": "install", "metadata": {}},
        **{"source": install_cell(root, repository()), "outputs": []},
        "execution_count": None,
    }
    for path in [*root.glob("chapters/*.ipynb"), *root.glob("book/*.ipynb")]:
        part = path.parent.name
        notebook = json.loads(path.read_text(encoding="utf-8"))
        for cell in notebook["cells"]:
            if cell["cell_type"] == "markdown":
                cell["source"] = _link_to_site("".join(cell["source"]), part)
        notebook["cells"].insert(0, first)
        notebook["metadata"]["accelerator"] = "GPU"
        (folder / part).mkdir(parents=True, exist_ok=True)
        (folder / part / path.name).write_text(json.dumps(notebook, indent=1), "utf-8")


def _link_to_site(text: str, part: str) -> str:
    if not (site := os.environ.get("BOOK_SITE", "").rstrip("/")):
        return text
    text = re.sub(r"\]\(\.\./(\w+/\w+)\.(md|ipynb)", rf"]({site}/\1.html", text)
    return re.sub(r"\]\((\w+)\.(md|ipynb)", rf"]({site}/{part}/\1.html", text)
