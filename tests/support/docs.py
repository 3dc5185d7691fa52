"""The examples in the manual."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = ["../README.md", *sorted(page.name for page in (ROOT / "docs").glob("*.md"))]


def examples(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
