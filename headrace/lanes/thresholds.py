"""The compiler's size limits, and the sizes at which it changes strategy."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Thresholds:
    """The limits and heuristics of one compile.

    Headrace always compiles with the defaults. Tests lower them, so that a small program takes the
    code paths of a large one. A cost is an estimate of a number of scalar operations.
    """

    # A program beyond either of these is refused.
    max_nodes: int = 1_000_000
    max_elements: int = 8_000_000  # array elements visited, whether or not they make a node

    # Control flow.
    max_while_trips: int = 1_000_000  # a `while` loop is cut off here
    max_inline_cost: int = 100  # up to this, a scan is unrolled and a branch always runs
    max_unrolled_cost: int = 4000  # above this, a scan is a loop even if it mostly moves data

    # Rolling the work along an axis into a loop.
    min_rolling_saving: float = 8000  # operations that the loop must take out of the code
    min_work_per_word: float = 5  # operations for each word that it reads or writes
    max_sparse_cost: int = 400_000  # below this, work stays unrolled to keep its constant zeros

    # Indexing.
    min_table_size: int = 1024  # a constant with this many elements stays in memory
    max_selects: int = 16  # a gather takes about as long as this many selects

    # Matrix products. A term is one multiply-add.
    min_matmul_terms: int = 1500  # for a dense product to be a loop
    min_matmul_inner: int = 8  # a shorter sum is faster unrolled, where unused entries are dropped
    max_unrolled_terms: int = 20_000  # from here, a product with a short sum is a loop too
    min_gram_size: int = 4  # columns, for a product to be tested for the form A' diag(w) A
    min_gram_terms: int = 300  # for such a product to be a loop

    min_top_k_insertions: int = 32  # for `top_k` to be an insertion loop and not a sorting network
    piece_nodes: int = 500  # the length of one LLVM function of straight-line code


DEFAULT_THRESHOLDS = Thresholds()
