"""Prints the tables of settings.md: `python docs/settings.py`. A test keeps the page in step."""

from dataclasses import fields
from itertools import groupby

from headrace.cli.flags import shown_default
from headrace.config.kinds import Choice, Count
from headrace.config.settings import ALGOS, Settings


def tables() -> str:
    lines = []
    for group, members in groupby(fields(Settings), lambda field: field.metadata["group"]):
        lines += [f"## {group.capitalize()}", "", "| Setting | Default | Only for | |"]
        lines.append("| --- " * 4 + "|")
        for field in members:
            kind, about = field.metadata["kind"], field.metadata["about"]
            if isinstance(kind, Choice):
                about += f" ({', '.join(kind.options)})"
            elif isinstance(kind, Count):
                about += f" (up to {kind.high:,})"
            algos = ", ".join(field.metadata["algos"]) * (field.metadata["algos"] != ALGOS)
            lines.append(f"| `{field.name}` | {shown_default(field.name)} | {algos} | {about} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    print(tables(), end="")
