"""`python tests/test_docs.py` writes the settings table again."""

import json
import re
from pathlib import Path

import pytest

from patchjudge.records.settings import Settings

ROOT = Path(__file__).parents[1]
SETTINGS = ROOT / "docs" / "settings.md"
HEADER = "| Setting | Default | Meaning |\n|---|---|---|\n"


def settings_page():
    rows = [
        f"| `{name}` | {'' if default in (None, [], {}) else f'`{json.dumps(default)}`'} "
        f"| {Settings.model_fields[name].description} |\n"
        for name, default in Settings().model_dump(mode="json").items()
    ]
    return SETTINGS.read_text().partition(HEADER)[0] + HEADER + "".join(rows)


def test_the_settings_table_is_current():
    assert SETTINGS.read_text() == settings_page()


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """The anchors that GitHub makes of a page's headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_broken(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return not target.exists() or (anchor != "" and anchor not in anchors(target))


@pytest.mark.parametrize("page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]), ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_its_heading(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    assert [link for link in links if is_broken(link, page)] == []


if __name__ == "__main__":
    SETTINGS.write_text(settings_page())
