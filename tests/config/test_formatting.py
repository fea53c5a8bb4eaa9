"""Numbers as the product writes them."""

import pytest

from headrace.config.formatting import short


@pytest.mark.parametrize(
    ("count", "text"), [(950, "950"), (12_345, "12.3k"), (999_600, "1M"), (2e12, "2,000G")]
)
def test_a_count_is_shortened_to_three_digits(count, text):
    assert short(count) == text
