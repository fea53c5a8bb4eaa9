"""`python docs/settings.py` rewrites the tables of settings.md. A test fails if they are stale."""

from pathlib import Path

from headrace.cli.flags import shown_default
from headrace.config.algorithms import ALGOS, AlgorithmName
from headrace.config.declaration import Group, Setting
from headrace.config.kinds import Choice, Count
from headrace.config.settings import SETTINGS

PAGE = Path(__file__).with_suffix(".md")
HEADER = ["| Setting | Default | Only for | Meaning |", "| --- | --- | --- | --- |"]


def row(name: str, setting: Setting) -> str:
    meaning = setting.help
    if isinstance(setting.kind, Choice):
        meaning += f" ({', '.join(setting.kind.options)})"
    elif isinstance(setting.kind, AlgorithmName):
        meaning += f" ({', '.join(ALGOS)}, or your own)"
    elif isinstance(setting.kind, Count):
        meaning += f" (up to {setting.kind.high:,})"
    return f"| `{name}` | {shown_default(name)} | {', '.join(setting.only_for)} | {meaning} |"


def tables() -> str:
    lines = []
    for group in Group:
        rows = [row(name, setting) for name, setting in SETTINGS.items() if setting.group == group]
        lines += [f"## {group.capitalize()}", "", *HEADER, *rows, ""]
    return "\n".join(lines)


def rewrite_page() -> None:
    """Keeps the page's introduction, which is all before its first section."""
    introduction, _, _ = PAGE.read_text().partition("\n## ")
    PAGE.write_text(f"{introduction}\n{tables()}")


if __name__ == "__main__":
    rewrite_page()
