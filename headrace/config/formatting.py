"""Writes numbers for people, in forms that the settings' parser reads back."""

_SUFFIXES = ((1e9, "G"), (1e6, "M"), (1e3, "k"))


def short(count: float) -> str:
    """A count to three significant digits: 950, 12.3k, 5M."""
    if count >= 999e9:
        return f"{count / 1e9:,.0f}G"
    for size, suffix in _SUFFIXES:
        if count >= size * 0.9995:  # 999,600 rounds to 1M
            return f"{count / size:.3g}{suffix}"
    return f"{count:.0f}"
