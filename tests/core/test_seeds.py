import itertools

from headrace.core import seeds


def test_no_two_seeds_incarnations_or_roles_share_a_stream():
    incarnations = (0, 1, 2**32, 2**32 + 1)
    streams = itertools.product((0, 1), incarnations, ("actor-1", "actor-10"))
    assert len({seeds.stream(*stream).integers(2**62) for stream in streams}) == 16
