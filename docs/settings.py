"""Prints the tables of settings.md: `python docs/settings.py`. A test keeps the page in step."""

from itertools import groupby

from headrace.cli.flags import shown_default
from headrace.config.kinds import Choice, Count
from headrace.config.settings import SETTINGS


def tables() -> str:
    lines = []
    for group, members in groupby(SETTINGS.items(), lambda item: item[1].group):
        lines += [f"## {group.capitalize()}", "", "| Setting | Default | Only for | |"]
        lines.append("| --- " * 4 + "|")
        for name, setting in members:
            kind, about = setting.kind, setting.help
            if isinstance(kind, Choice):
                about += f" ({', '.join(kind.options)})"
            elif isinstance(kind, Count):
                about += f" (up to {kind.high:,})"
            algos = ", ".join(setting.only_for)
            lines.append(f"| `{name}` | {shown_default(name)} | {algos} | {about} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    print(tables(), end="")
