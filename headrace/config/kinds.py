"""The kinds of value that a setting takes. Each reads a flag's text, a TOML value or a keyword."""

import ast
import json
import math
import numbers
import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any, ClassVar, Protocol

from headrace.config.pickled import Pickled
from headrace.core.errors import suggestion


class Kind(Protocol):
    @property
    def placeholder(self) -> str: ...

    def parse(self, value: Any) -> Any:
        """The clean value. Raises ValueError with a sentence that says what is expected."""


# A key, then everything up to the next key that is outside quotes and braces.
_PAIR = r"""([\w.]+)\s*=((?:"[^"]*"|'[^']*'|\{[^}]*\}|(?![,\s]+[\w.]+\s*=).)+)"""
_SUFFIXES = {"k": 10**3, "m": 10**6, "g": 10**9, "b": 10**9}


def short(count: float) -> str:
    """A count to three digits, in a form that `Count` reads back: 950, 12.3k, 5M."""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= size * 0.9995:
            return f"{count / size:,.0f}G" if count >= 999e9 else f"{count / size:.3g}{suffix}"
    return f"{count:.0f}"


def _number(value: Any) -> Decimal | None:
    if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
        return None
    text = str(value).strip().lower()
    scale = _SUFFIXES.get(text[-1:], 1)
    try:
        number = Decimal(text[:-1] if scale > 1 else text)
    except InvalidOperation:
        return None
    return number * scale if number.is_finite() and abs(number.adjusted()) < 100 else None


@dataclass(frozen=True)
class Count:
    low: int
    high: int
    word: str | None = None  # taken in place of a number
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
    low: float = -math.inf
    high: float = math.inf
    above_low: bool = False
    word: str | None = None
    placeholder: ClassVar[str] = "X"

    def parse(self, value: Any) -> float | str:
        if isinstance(value, str) and value.strip().lower() == self.word:
            return self.word
        exact = _number(value)
        number = math.nan if exact is None else float(exact)
        if not self.low <= number <= self.high or (self.above_low and number == self.low):
            low = f" {'above' if self.above_low else 'from'} {self.low:g}" * math.isfinite(self.low)
            high = f" up to {self.high:g}" * math.isfinite(self.high)
            raise ValueError(f"Give a number{low}{high}{f', or {self.word!r}' * bool(self.word)}.")
        return number


@dataclass(frozen=True)
class Choice:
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
    placeholder: str

    def parse(self, value: Any) -> str:
        text = os.fspath(value) if isinstance(value, os.PathLike) else value
        if not isinstance(text, str) or not text.strip() or "\0" in text:
            raise ValueError("Give some text.")
        return text


class Function(Text):
    """A name, or from Python, the function itself."""

    def parse(self, value: Any) -> str:
        if callable(value):
            return Pickled.of(value)
        if not isinstance(value, str | os.PathLike):
            raise ValueError("Give a name, or a function.")
        return super().parse(value)


class Keywords:
    """A dict, a JSON object, or `a=1,b=[2,3],c=word` with values as in TOML or Python."""

    placeholder = "K=V,K=V"

    def parse(self, value: Any) -> dict[str, Any]:
        import tomli_w  # late, since a bare GPU machine imports this module without it

        try:
            if isinstance(value, str):
                is_json = value.lstrip().startswith("{")
                value = json.loads(value) if is_json else dict(self._pairs(value))
            # What is stored must give the same env again, so it is used as TOML gives it back.
            return tomllib.loads(tomli_w.dumps(dict(value)))
        except (ValueError, TypeError):
            raise ValueError(
                "Give keywords as a=1,b=word, each a number, text, true or false, or a list or "
                "table of those."
            ) from None

    def _pairs(self, text: str) -> Iterator[tuple[str, Any]]:
        while text := text.strip(", "):
            pair = re.match(_PAIR, text)
            if pair is None:
                raise ValueError(text)
            key, word, text = pair[1], pair[2].strip(), text[pair.end() :]
            try:
                yield key, tomllib.loads(f"value = {word}")["value"]
            except tomllib.TOMLDecodeError:
                try:
                    yield key, ast.literal_eval(word)
                except (ValueError, SyntaxError):
                    yield key, word


class Label(Text):
    """A word or a whole number."""

    def parse(self, value: Any) -> str:
        return super().parse(str(value) if isinstance(value, numbers.Integral) else value)


def _counts(value: Any, each: Count, most: int) -> tuple[int | str, ...] | None:
    parts = re.split(r"[,\s]+", value.strip("[]() ,")) if isinstance(value, str) else value
    try:
        if isinstance(parts, Sequence) and 1 <= len(parts) <= most:
            return tuple(map(each.parse, parts))
    except ValueError:
        pass
    return None


class Widths:
    placeholder = "N,N"

    def parse(self, value: Any) -> tuple[int | str, ...]:
        if widths := _counts(value, Count(1, 8192), 16):
            return widths
        raise ValueError("Give a list of 1 to 16 layer widths from 1 to 8,192, such as 256,256.")


class Seeds:
    placeholder = "N,N"

    def parse(self, value: Any) -> tuple[int | str, ...]:
        seeds = _counts(value, Count(0, 2**32 - 1), 1000)
        if seeds and len(set(seeds)) == len(seeds):
            return seeds
        raise ValueError("Give a list of up to 1,000 different seeds, such as 1,2,3.")


class Switch:
    placeholder = ""

    def parse(self, value: Any) -> bool:
        if not isinstance(value, bool):
            raise ValueError("Give true or false.")
        return value
