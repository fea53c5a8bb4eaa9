"""Tells whether a user's file is a lone script or a module of a package. It imports nothing."""

import ast
from itertools import takewhile
from pathlib import Path


def top_package(file: Path) -> Path | None:
    """The folder of the outermost package that `file` must be imported in, if there is one.

    A file needs its package if it imports with a dot, or by that package's name.
    """
    try:
        nodes = list(ast.walk(ast.parse(file.read_bytes())))
    except (OSError, SyntaxError, ValueError):  # importing it gives the error
        return None
    folders = list(file.parents)[:-1]
    packages = list(takewhile(lambda folder: (folder / "__init__.py").is_file(), folders))
    dots = max((node.level for node in nodes if isinstance(node, ast.ImportFrom)), default=0)
    if dots and folders:
        return folders[: max(dots, len(packages))][-1]
    if not packages:
        return None
    top = packages[-1]
    is_neighbours_name = (file.parent / f"{top.name}.py").exists()
    if top.name in _imported_names(nodes) and not is_neighbours_name:
        return top
    return None


def module_name(file: Path, package: Path) -> str:
    """The dotted name of a file inside this top package."""
    parts = file.with_suffix("").relative_to(package.parent).parts
    return ".".join(parts).removesuffix(".__init__")


def _imported_names(nodes: list[ast.AST]) -> set[str]:
    """The top-level modules that these statements import."""
    names = []
    for node in nodes:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            names.append(node.module)
    return {name.partition(".")[0] for name in names}
