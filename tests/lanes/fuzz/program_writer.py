"""Writes random JAX programs as source text, from every family of primitives that lanes compile.

Values have kinds, chosen so that a rounding can never decide a comparison or an index:

    q  floats that are exact: small multiples of 1/4
    s  the same, or NaN, an infinity or -0. Only masks multiply these, since lanes take 0 * x as 0
    f  floats from -2 to 2 that have been rounded. Only smooth functions read these
    i  integers        m  a square matrix of integers        b  booleans

All but `m` are vectors of one length.
"""

import random
import re
from dataclasses import dataclass, field

KINDS = "qsfimb"

# For each kind, the expressions that make one. `$q` stands for any earlier value of kind q, and
# `$Q` for the same value as the `$q` before it.
EXPRESSIONS = {
    "q": [
        "exact($q + $q)",
        "exact($q * $q - $q)",
        "exact(-$q * pattern($Q) + $q)",
        "$q * $b",
        "exact($q * $b[0] + (1 - $b) * $q)",
        "jnp.where($b, $q, 0)",
        "jnp.where($b, $q, -$q)",
        "jnp.clip($q, -1, $q)",
        "finite($s)",
        "($i % 9 - 4).astype(float)",
        "exact(jnp.fmod($q, 1.5) + jnp.round($q) * jnp.sign($q))",
        "exact(jnp.cumsum($q) - $q.sum())",
        "exact(jnp.outer($q, $q) @ $q)",
        "exact(($m % 5).astype(float) @ (jnp.outer($q, pattern($Q)) + $q) @ pattern($Q))",
        "exact(LARGE[: len($q), : len($Q)] @ $Q)",
        "exact(gram(($m % 5 - 2) / 2, $q * $b) @ $q)",
        "exact(gram(np.tri(len($q), dtype='f4') * $Q * $b[:, None], -$q).sum(0))",
        "exact(gram(jnp.outer($q, pattern($Q)) * -2, 1 - $b)[$i[0] % 3])",
        "projected(gram(tall($m), jnp.resize($q * $b, 9)), $q)",
        "projected(gram(tall($m) * np.tri(9, 7, 3, 'f4'), jnp.resize($q, 9)), $q)",
        "projected(tall($m) @ tall($m.T)[1:8], $q)",
        "projected(LARGE[:8, :9] @ tall($m), $q)",
        "exact(jnp.convolve($q, $q[:2], 'same'))",
        "jnp.asarray(SMALL)[$i % 8 - 1]",
        "jnp.asarray(LARGE)[$i % 50, $i % 64 - 8]",
        "jnp.asarray(LARGE).at[$i, 3].get(mode='fill', fill_value=2)",
        "lax.dynamic_slice(LARGE, ($i[0], $i[1]), (2, len($I)))[1]",
        "jnp.asarray(LARGE)[$i[0] % 48][$i % 50]",
        "jnp.outer($q, $q).ravel()[$i % len($I) ** 2] // 8",
        "exact($q.at[$i % 7].add($q, mode='drop'))",
        "jnp.asarray(pattern($q))",
    ],
    "s": [
        "bounded($s + $s)",
        "bounded($q - $s)",
        "masked($b, $s)",
        "jnp.where($b, $s, $q)",
        "jnp.maximum($s, $s[::-1])",
        "jnp.minimum(-$s, $q)",
        "jnp.clip(abs($s), 0, 2)",
        "bounded($q / jnp.clip(jnp.floor($s), 0, 2))",
        "jnp.where($b, $s.max(), $s.min())",
        "bounded(jnp.cumsum($s))",
        "lax.cummax($s, reverse=True)",
        "jnp.sort($s)",
        "$s[$i % len($I)]",
        "$q.at[$i % 8].get(mode='fill')",
        "$s.at[$i[0] % 6].set($s[1])",
        "$s.at[$i % 4].min($q)",
        "lax.reduce_window($s, -np.inf, lax.max, (2,), (1,), 'SAME')",
    ],
    "f": [
        "$q / 4.1",
        "($f - $f) / 2",
        "$f * $f / 4 + $f.mean() / 2",
        "$f / (2 + $f**2)",
        "$f * $b",
        "jnp.where($b, $f, $f)",
        "jnp.maximum($f, $f[::-1])",
        "jnp.sin($q) * jnp.cos($f)",
        "jnp.tanh($f) + jnp.exp(-abs($q))",
        "jnp.arctan2($f, 3 + $q**2)",
        "masked($q > 0, jnp.sqrt($Q)) / 2",
        "jnp.where($q > 0, jnp.log($Q), $f) / 2",
        "(1 + abs($f) / 4) ** ($f / 2)",
        "lax.erfc($f) - jnp.arcsinh($f) / 2",
        "jax.nn.softmax($f)",
        "$f[$i % len($I)]",
        "jnp.interp($f, np.float32([-1, 0, 2]), $f[:3] / 4)",
        "cho_solve(cho_factor(positive_definite($f, 1)), $f)",
        "cho_solve(cho_factor(positive_definite($f, 0), lower=True), $f)",
        "jnp.linalg.cholesky(positive_definite($f, 2)) @ $f / 2",
        "jnp.linalg.solve(positive_definite($f, 99)[::-1], $f)",
        "jnp.tanh(jax.random.normal(jax.random.key($i[0]), $I.shape))",
    ],
    "i": [
        "$i + $i * 3",
        "$i * $i - pattern($I)",
        "$i // $i + $i % 7",
        "($i ^ $i) >> ($i & 3)",
        "($i.astype(np.uint32) // 3).astype(np.int8).astype(int)",
        "lax.population_count($i) - $b",
        "jnp.where($b, $i, jnp.maximum($i, 2))",
        "$i * $b",
        "($q * 4).astype(int)",
        "$s.astype(int)",
        "jnp.argsort($s)",
        "jnp.argmax($s) + jnp.argmin($q) * jnp.arange(len($Q))",
        "lax.top_k($i, len($I))[1]",
        "jnp.searchsorted(jnp.sort($q), $s)",
        "jnp.cumsum($b)",
        "jnp.roll($i, $i[0] % 9)",
        "jnp.asarray(MEDIUM)[$i % 41, $i % 3]",
        "jnp.asarray(BYTES)[$i % 1100].astype(int)",
        "$i.at[$i % 5].multiply($i, mode='drop')",
        "lax.dynamic_update_slice($i, $i[:2], ($i[1] % 9,))",
        "$m.sum(0)",
        "$m.max(1) + jnp.argmin($m, 0)",
        "$m @ $i",
        "$m[$i % len($I), $i % len($I)]",
        "$m[$i[0] % len($I)] - jnp.diagonal($m)",
        "jax.random.bits(jax.random.key($i[0]), $I.shape).astype(int)",
    ],
    "m": [
        "$i[:, None] - $i",
        "$m * $m.T + $i",
        "jnp.where($b[:, None], $m, pattern($M))",
        "$m @ $m",
        "jnp.einsum('ij,ik,j->ki', $m, $m, $i)",
        "$m - $m.min(1, keepdims=True)",
        "jnp.cumsum($m, 0)[:, ::-1]",
        "jnp.sort($m, 1)",
        "jnp.roll($m.ravel(), 1).reshape($M.shape)",
        "jnp.concatenate([$m[1:], $m[:1]])",
        "jnp.pad($m, ((0, 0), (1, 0)))[:, :-1]",
        "jnp.stack([$m, $m], 1).reshape(-1, len($M))[: len($M)]",
        "jnp.tile($m[:, :1], (1, len($M))) + $m",
        "$m[$i % len($I)]",
        "$m[:, $i % len($I)]",
        "jnp.take_along_axis($m, $m % len($M), 1)",
        "jnp.asarray(MEDIUM)[$m % 40].sum(-1)",
        "$m.at[$i % 4].add($m)",
        "$m.at[:, $i[0] % 4].set($i)",
        "lax.dynamic_update_slice($m, $m[:2], ($i[0] % 5, $i[1]))",
    ],
    "b": [
        "$q < $q",
        "$s >= $q",
        "$s == $s[::-1]",
        "jnp.isnan($s) | ($i > 3)",
        "jnp.isclose($q, 0)",
        "$b & ~$b[::-1]",
        "$b ^ ($i % 3 == 0)",
        "$b.any() & ($q > 1)",
        "($m > 0).all(0) | ($q > 6)",
        "$b[$i % len($I)]",
        "jnp.asarray(FLAGS)[$i % 1500]",
        "$b.at[$i[0] % 4].set(True)",
    ],
}

BLOCKS = [
    *("counted", "data_dependent", "scanned", "scanned_backwards", "scanned_over_table"),
    *("branched", "switched", "seldom_wanted", "mapped", "mapped_on_last_axis", "called"),
]

_HEADER = """\
from jax.scipy.linalg import cho_factor, cho_solve
from tests.lanes.fuzz.program_parts import *

def program(q0, s0, f0, i0, m0, b0, masked=jnp.multiply):"""


def write_program(seed: int) -> str:
    """Source that defines `program`, a function of one value of each kind."""
    writer = _Writer(random.Random(seed))
    scope = [f"{kind}0" for kind in KINDS]
    writer.statements(scope, count=12, depth=0)
    unread = [name for name in scope[len(KINDS) :] if name not in writer.read]
    return "\n".join([_HEADER, *writer.lines, f"    return [{', '.join(unread)}]"])


@dataclass
class _Writer:
    """A scope is a list of the names in it. A name begins with its kind."""

    rng: random.Random
    lines: list[str] = field(default_factory=list)
    read: set[str] = field(default_factory=set)
    names_made: int = 0

    def statements(self, scope: list[str], count: int, depth: int) -> None:
        for _ in range(count):
            if depth < 2 and self.rng.random() < 0.18:
                self._block(scope, depth)
            else:
                self._assignment(scope, self.rng.choice(KINDS), depth)

    def _new_name(self, kind: str) -> str:
        self.names_made += 1
        return f"{kind}{self.names_made}"

    def _operand(self, scope: list[str], kind: str) -> str:
        """Mostly a value that nothing has read yet, so that little of a program is dead."""
        names = [name for name in scope if name[0] == kind]
        unread = [name for name in names if name not in self.read]
        takes_unread = unread and self.rng.random() < 0.8
        name = unread[-1] if takes_unread else self.rng.choice(names[-3:])
        self.read.add(name)
        return name

    def _write(self, line: str, depth: int) -> None:
        self.lines.append("    " * (depth + 1) + line)

    def _assignment(self, scope: list[str], kind: str, depth: int) -> str:
        latest = {}

        def fill(match: re.Match[str]) -> str:
            letter = match[1]
            if letter.islower():
                latest[letter] = self._operand(scope, letter)
            return latest[letter.lower()]

        expression = re.sub(r"\$(\w)", fill, self.rng.choice(EXPRESSIONS[kind]))
        name = self._new_name(kind)
        self._write(f"{name} = {expression}", depth)
        scope.append(name)
        return name

    def _block(self, scope: list[str], depth: int) -> None:
        kinds = [*self.rng.sample(KINDS, 2), "i"]
        operands = [self._operand(scope, kind) for kind in kinds]
        body = self._new_name("body")
        parameters = [self._new_name(kind) for kind in kinds]
        self._write(f"def {body}({', '.join(parameters)}):", depth)
        inner = [*scope, *parameters]
        self.statements(inner, self.rng.randint(1, 4), depth + 1)
        returned = [self._assignment(inner, kind, depth + 1) for kind in kinds[:2]]
        self._write(f"return {', '.join(returned)}", depth + 1)
        results = [self._new_name(kind) for kind in kinds[:2]]
        block = self.rng.choice(BLOCKS)
        self._write(f"{', '.join(results)} = {block}({body}, {', '.join(operands)})", depth)
        scope += results
