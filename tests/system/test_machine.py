"""The cores and memory that this machine offers."""

import os

import pytest

from headrace.system import machine


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/pod/box",
            "sys/fs/cgroup/pod/box/cpu.max": "max 100000",
            "sys/fs/cgroup/pod/box/memory.max": "max",
            "sys/fs/cgroup/pod/cpu.max": "250000 100000",
            "sys/fs/cgroup/pod/memory.max": "1000",
            "sys/fs/cgroup/pod/memory.stat": "anon 400\nfile 500",
        },
        {
            "proc/self/cgroup": "4:cpu,cpuacct:/docker/x\n3:memory:/docker/x",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "200000",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "1000",
            "sys/fs/cgroup/memory/memory.stat": "total_cache 500\ntotal_rss 400",
        },
    ],
    ids=["cgroup v2", "cgroup v1"],
)
def test_a_container_limited_to_2_of_192_cores_is_sized_for_2(tmp_path, monkeypatch, files):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(192), raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 192)
    assert machine.cores(tmp_path) == 192
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (machine.cores(tmp_path), machine.free_bytes(tmp_path)) == (2, 600)
