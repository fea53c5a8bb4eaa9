"""The shape of a "matmul" node, and the layout of its result."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product

# The accumulators of one tile, and its operands, fill the 16 registers of AVX2.
TILE_ROWS = 4
TILE_COLUMNS = 3


@dataclass(frozen=True)
class Matmul:
    """The float product of [rows, inner] and [inner, columns], which a loop computes tile by tile.

    The node's operands are the elements of both matrices, row by row. A Gram product is
    `A' diag(w) A`, and its operands are `w` and then `A`. Only its lower triangle is computed.
    """

    rows: int
    inner: int
    columns: int
    is_gram: bool = False

    @cached_property
    def tiles(self) -> dict[tuple[int, int], int]:
        """The number of each tile that is computed, by its row and column among the tiles."""
        tile_rows = range(math.ceil(self.rows / TILE_ROWS))
        tile_columns = range(math.ceil(self.columns / TILE_COLUMNS))
        tiles = list(product(tile_rows, tile_columns))
        if self.is_gram:
            tiles = [(i, j) for i, j in tiles if j * TILE_COLUMNS < (i + 1) * TILE_ROWS]
        return {tile: number for number, tile in enumerate(tiles)}

    @property
    def result_slots(self) -> int:
        return len(self.tiles) * TILE_ROWS * TILE_COLUMNS

    def result_offset(self, row: int, column: int) -> int:
        """Where an element of the product is in the result's block."""
        if self.is_gram and column > row:
            row, column = column, row
        tile = self.tiles[row // TILE_ROWS, column // TILE_COLUMNS]
        return (tile * TILE_ROWS + row % TILE_ROWS) * TILE_COLUMNS + column % TILE_COLUMNS
