"""The manual's pages, and the blocks of code in them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", "CHANGELOG.md", *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/**/*.md"))]
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(page):
    """Each one's language and text."""
    return _BLOCK.findall((ROOT / page).read_text(encoding="utf-8"))


def prose(page):
    return _BLOCK.sub("", (ROOT / page).read_text(encoding="utf-8"))
