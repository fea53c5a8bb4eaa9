import re
import runpy
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_settings_page_is_current():
    tables = runpy.run_path(str(ROOT / "docs" / "settings.py"))["tables"]()
    assert (ROOT / "docs" / "settings.md").read_text().endswith(tables)


def test_links_lead_to_files_and_headings():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for file, heading in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
            text = (page.parent / file if file else page).read_text("utf-8", "ignore")
            headings = re.findall(r"^#+ (.*)", text.lower().replace("`", ""), re.MULTILINE)
            anchors = [h.replace(" ", "-") for h in headings]
            assert not heading or heading in anchors, f"{page.name}: {file}#{heading}"
