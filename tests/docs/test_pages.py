"""The manual's pages agree with the code and with each other."""

import re
import runpy

from tests.paths import ROOT


def test_the_settings_page_is_current():
    tables = runpy.run_path(str(ROOT / "docs" / "settings.py"))["tables"]()
    is_current = (ROOT / "docs" / "settings.md").read_text().endswith(tables)
    assert is_current, "Run `python docs/settings.py`."


def test_links_lead_to_files_and_headings():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for file, heading in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
            target = page.parent / file if file else page
            text = target.read_text("utf-8", "ignore")
            headings = re.findall(r"^#+ (.*)", text.lower().replace("`", ""), re.MULTILINE)
            anchors = [title.replace(" ", "-") for title in headings]
            assert not heading or heading in anchors, f"{page.name}: {file}#{heading}"
