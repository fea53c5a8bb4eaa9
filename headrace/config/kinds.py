"""The kinds of value that settings take. Each parses a flag's text, a TOML value or a keyword."""

import math
import numbers
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Context, Decimal, InvalidOperation
from typing import Any, ClassVar, Protocol

from headrace.config import keywords
from headrace.config.pickled import Pickled, is_env_instance
from headrace.core.errors import suggestion


class Kind(Protocol):
    """The parser of one type of value."""

    @property
    def placeholder(self) -> str:
        """What stands for the value in `--help`."""

    def parse(self, value: Any) -> Any:
        """The checked value. Raises ValueError with a sentence that says what is expected."""


_SUFFIXES = {"k": 10**3, "m": 10**6, "g": 10**9, "b": 10**9}
_MAX_EXPONENT = 100  # converting "1e999999999" to an int would exhaust the memory


def _number(value: Any) -> Decimal | None:
    """The exact value of a number, or of text such as "5e6" or "5M". None for anything else."""
    if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
        return None
    text = str(value).strip().lower()
    scale = 1
    if text[-1:] in _SUFFIXES:
        scale = _SUFFIXES[text[-1]]
        text = text[:-1]
    try:
        number = Decimal(text)
    except InvalidOperation:
        return None
    if not number.is_finite() or abs(number.adjusted()) >= _MAX_EXPONENT:
        return None
    return Context(prec=len(text) + 10).multiply(number, scale)  # with no rounding


@dataclass(frozen=True)
class Count:
    """A whole number from `low` to `high`, both included."""

    low: int
    high: int
    word: str | None = None  # allowed in place of a number, such as "auto"
    placeholder: ClassVar[str] = "N"

    def parse(self, value: Any) -> int | str:
        if isinstance(value, str) and value.strip().lower() == self.word:
            return self.word
        number = _number(value)
        if number is None or not self.low <= number <= self.high or number != int(number):
            word = f", or {self.word!r}" if self.word else ""
            raise ValueError(f"Give a whole number from {self.low:,} to {self.high:,}{word}.")
        return int(number)


@dataclass(frozen=True)
class Real:
    """A finite number from `low` to `high`."""

    low: float = -math.inf
    high: float = math.inf
    above_low: bool = False  # `low` itself is not allowed
    word: str | None = None  # allowed in place of a number, such as "off"
    placeholder: ClassVar[str] = "X"

    def parse(self, value: Any) -> float | str:
        if isinstance(value, str) and value.strip().lower() == self.word:
            return self.word
        exact = _number(value)
        number = math.nan if exact is None else float(exact)
        if not self.low <= number <= self.high or (self.above_low and number == self.low):
            raise ValueError(self._expected())
        return number

    def _expected(self) -> str:
        text = "Give a number"
        if math.isfinite(self.low):
            bound = "above" if self.above_low else "from"
            text += f" {bound} {self.low:g}"
        if math.isfinite(self.high):
            text += f" up to {self.high:g}"
        if self.word:
            text += f", or {self.word!r}"
        return text + "."


@dataclass(frozen=True)
class Choice:
    """One of a few lower-case words, typed in any case."""

    options: tuple[str, ...]

    @property
    def placeholder(self) -> str:
        return "|".join(self.options)

    def parse(self, value: Any) -> str:
        word = str(value).strip().lower()
        if word not in self.options:
            hint = suggestion(word, self.options)
            raise ValueError(f"Choose from {', '.join(self.options)}.{hint}")
        return word


@dataclass(frozen=True)
class Text:
    """Text that is not blank, or a path."""

    placeholder: str

    def parse(self, value: Any) -> str:
        text = os.fspath(value) if isinstance(value, os.PathLike) else value
        if not isinstance(text, str) or not text.strip() or "\0" in text:
            raise ValueError("Give some text.")
        return text


class Keys(Text):
    """One key or several, as a list or joined by commas. They are kept in the joined form."""

    def parse(self, value: Any) -> str:
        keys = value if isinstance(value, list | tuple) else [value]
        if not keys or not all(isinstance(key, str) for key in keys):
            raise ValueError("Give a key, or a list of keys such as position,goal.")
        return super().parse(",".join(keys))


class Function(Text):
    """The name of a function or, in the Python API, the function itself or an env."""

    def parse(self, value: Any) -> str:
        if callable(value) or is_env_instance(value):
            return Pickled.of(value)
        if not isinstance(value, str | os.PathLike):
            raise ValueError("Give a name, or a function.")
        if re.search("[\ud800-\udfff]", str(value)):  # how Python holds bytes that are not UTF-8
            raise ValueError("Give a name that is valid UTF-8.")
        return super().parse(value)


class Keywords:
    """A dict, a JSON object, or `a=1,b=[2,3],c=word` with values as in TOML or Python."""

    placeholder = "K=V,K=V"

    def parse(self, value: Any) -> dict[str, Any]:
        return keywords.parse(value)


class MetricWeights:
    """A number for each of some names, or none. It is kept as text, which `as_dict` reads."""

    placeholder = "NAME=W,NAME=W"
    NONE = "none"

    def parse(self, value: Any) -> str:
        weights = self.as_dict(value)
        return ",".join(f"{name}={weight!r}" for name, weight in weights.items()) or self.NONE

    @classmethod
    def as_dict(cls, value: Any) -> dict[str, float]:
        if isinstance(value, str) and value.strip().lower() == cls.NONE:
            return {}
        try:
            given = keywords.flattened(keywords.parse(value))
            return {name: float(Real().parse(weight)) for name, weight in given.items()}
        except ValueError:
            raise ValueError("Give a number for each name, as in height=2.5, or none.") from None


class Label(Text):
    """A word or a whole number, kept as text."""

    def parse(self, value: Any) -> str:
        return super().parse(str(value) if isinstance(value, numbers.Integral) else value)


def _counts(value: Any, each: Count, max_length: int) -> tuple[int | str, ...] | None:
    """The numbers in a list, or in text such as "1,2,3". None if they are not all allowed."""
    items = re.split(r"[,\s]+", value.strip("[]() ,")) if isinstance(value, str) else value
    if not isinstance(items, Sequence) or not 1 <= len(items) <= max_length:
        return None
    try:
        return tuple(map(each.parse, items))
    except ValueError:
        return None


class Widths:
    """The widths of a network's hidden layers."""

    placeholder = "N,N"

    def parse(self, value: Any) -> tuple[int | str, ...]:
        if widths := _counts(value, Count(1, 8192), 16):
            return widths
        raise ValueError("Give a list of 1 to 16 layer widths from 1 to 8,192, such as 256,256.")


class Seeds:
    """A list of distinct seeds."""

    placeholder = "N,N"

    def parse(self, value: Any) -> tuple[int | str, ...]:
        seeds = _counts(value, Count(0, 2**32 - 1), 1000)
        if seeds and len(set(seeds)) == len(seeds):
            return seeds
        raise ValueError("Give a list of up to 1,000 different seeds, such as 1,2,3.")


class Switch:
    """True or false. Its flag takes no value, and has a `--no-` form."""

    placeholder = ""

    def parse(self, value: Any) -> bool:
        if not isinstance(value, bool):
            raise ValueError("Give true or false.")
        return value
