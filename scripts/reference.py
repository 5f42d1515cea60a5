"""Writes the config reference from the schema, and the API reference from the docstrings."""

from pathlib import Path

from manual.api_page import api_page
from manual.config_page import config_page

FOLDER = Path(__file__).parents[1] / "docs/reference"
PAGES = {FOLDER / "config.md": config_page, FOLDER / "api.md": api_page}

if __name__ == "__main__":
    for path, make in PAGES.items():
        path.write_text(make(), "utf-8")
