"""The Dockerfile, built by buildah on a base made here, so that no image registry is needed."""

import ssl
import sys

import pytest

from tests.deployment.machines import require
from tests.paths import ROOT
from tests.running import started

pytestmark = pytest.mark.slow

# It works in memory, since flushing and deleting layers on a disk takes longer than the build. The
# base has a copy of this Python, since Debian's is older. It trusts this machine's certificates,
# for a network whose package index has its own.
BUILD = """
checkout=$1 certificates=$2 folder=$3 python=$4
mount -t tmpfs tmpfs "$folder"
export TMPDIR=$folder
images() { buildah --root="$folder/images" --runroot="$folder/state" "$@"; }

base=$(images from scratch)
root=$(images mount "$base")
TMPDIR=/tmp debootstrap --variant=minbase bookworm "$root"
cp --archive "$python/." "$root/usr/local"
images config --env=PATH=/usr/local/bin:/usr/sbin:/usr/bin \\
  --env={PIP_CERT,SSL_CERT_FILE}=/run/trusted.pem "$base"
images commit --rm "$base" base

images bud --isolation=chroot --network=host --pull-never --build-arg=BASE=base \\
  --volume="$certificates:/run/trusted.pem:ro" \\
  --file="$checkout/docker/Dockerfile" --target=test "$checkout"
"""


def test_the_cpu_image_builds_and_trains_and_renders_without_root(tmp_path):
    require("buildah", "debootstrap")
    if sys.base_prefix == "/usr":
        pytest.skip("needs a Python in a folder of its own, such as uv's or pyenv's")
    # Whatever is mounted or started on the way ends with these namespaces.
    apart = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    certificates = ssl.get_default_verify_paths().cafile
    arguments = ROOT, certificates, tmp_path, sys.base_prefix
    with started([*apart, "bash", "-ec", BUILD, "bash", *arguments]) as job:
        stdout, stderr = job.output(seconds=1200)
    assert job.returncode == 0, stdout[-4000:] + stderr[-4000:]
    assert "Ready to train." in stdout
    assert "Done: 20,480 steps" in stdout
