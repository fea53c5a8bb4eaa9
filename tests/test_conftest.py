"""The order and the groups of the test files, which a renamed file would leave in silence."""

from tests.conftest import FIRST
from tests.paths import ROOT


def test_every_file_that_is_ordered_or_grouped_exists():
    assert [file for file in FIRST if not (ROOT / "tests" / file).is_file()] == []
