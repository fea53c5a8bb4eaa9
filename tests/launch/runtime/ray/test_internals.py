import re
import sys
from pathlib import Path

import pytest

import headrace
from headrace.launch.runtime.ray import internals
from headrace.launch.runtime.ray.internals import PRIVATE_PATCHES, patched
from tests.running import started


def test_the_installed_ray_has_the_target_of_every_patch():
    patches = [patch._replace(is_required=True) for patch in PRIVATE_PATCHES]
    with patched([internals.KEEP_SIGTERM, *patches]):
        pass


def test_a_patch_lasts_for_its_block():
    from ray._private import services

    original = services.start_ray_process
    with patched([internals.NO_AGENTS]):
        assert services.start_ray_process is not original
    assert services.start_ray_process is original


@pytest.mark.parametrize("change", [{"attribute": "renamed"}, {"owner": "ray._private.renamed"}])
def test_a_missing_target_is_an_error_only_if_the_patch_is_required(change):
    patch = internals.NO_AGENTS._replace(**change)
    with patched([patch._replace(is_required=False)]):
        pass
    with pytest.raises(headrace.RunFailed, match=r"Ray has no .*renamed"), patched([patch]):
        pass


def test_no_other_module_uses_rays_private_api():
    package = Path(headrace.__file__).parent
    users = [path for path in package.rglob("*.py") if re.search(rb"\bray\._", path.read_bytes())]
    assert users == [Path(internals.__file__)]


@pytest.mark.slow
def test_ray_starts_though_it_lacks_the_targets_of_the_optional_patches():
    script = """
from headrace.launch.plan import Placement
from headrace.launch.runtime.ray import internals, private_ray

patches = [
    patch if patch.is_required else patch._replace(attribute="renamed")
    for patch in internals.PRIVATE_PATCHES
]
with private_ray.private(Placement(1, 1, "cpu", 1, 10**8), patches):
    import ray

    assert ray.get(ray.remote(lambda: 7).remote()) == 7
"""
    with started([sys.executable, "-c", script]) as job:
        job.finish()
