"""Prints the tables of settings.md: `python docs/settings.py`. A test keeps the page in step."""

from headrace.cli.flags import shown_default
from headrace.config.declaration import Group, Setting
from headrace.config.kinds import Choice, Count
from headrace.config.settings import SETTINGS

HEADER = ["| Setting | Default | Only for | Meaning |", "| --- | --- | --- | --- |"]


def row(name: str, setting: Setting) -> str:
    meaning = setting.help
    if isinstance(setting.kind, Choice):
        meaning += f" ({', '.join(setting.kind.options)})"
    elif isinstance(setting.kind, Count):
        meaning += f" (up to {setting.kind.high:,})"
    return f"| `{name}` | {shown_default(name)} | {', '.join(setting.only_for)} | {meaning} |"


def tables() -> str:
    lines = []
    for group in Group:
        rows = [row(name, setting) for name, setting in SETTINGS.items() if setting.group == group]
        lines += [f"## {group.capitalize()}", "", *HEADER, *rows, ""]
    return "\n".join(lines)


if __name__ == "__main__":
    print(tables(), end="")
