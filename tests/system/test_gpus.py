"""Finding NVIDIA's cards, and sharing GPUs among runs."""

import pytest

from headrace.system import gpus
from headrace.system.gpus import Gpus
from headrace.system.processes import for_learner

GB = 10**9


def fake_nvidia_smi(folder, driver, capability):
    program = folder / "nvidia-smi"
    program.write_text(f"""#!/bin/sh
case $1 in
*=name) echo NVIDIA L4;;
*=driver_version) echo {driver};;
*=compute_cap) echo {capability};;
*=memory.total) echo 23034;;
esac
""")
    program.chmod(0o755)


@pytest.mark.parametrize(
    ("driver", "capability", "advice"),
    [
        ("580.65.06", "8.9", "'.[cuda13]'"),
        ("580.65.06", "7.0", "'.[cuda]'"),
        ("550.54.15", "8.9", "'.[cuda]'"),
        ("470.256.02", "8.9", "Update NVIDIA's driver to version 525"),
    ],
)
def test_the_driver_and_the_card_decide_the_extra(
    tmp_path, monkeypatch, driver, capability, advice
):
    fake_nvidia_smi(tmp_path, driver, capability)
    monkeypatch.setenv("PATH", str(tmp_path))
    found = gpus.nvidia()
    assert (found.cards, found.card_bytes) == (["NVIDIA L4"], 23034 * 2**20)
    assert advice in gpus.cuda_advice(found.newest_cuda)


@pytest.mark.parametrize(
    ("files", "cards"),
    [
        (["dev/nvidia0", "dev/nvidia1", "dev/nvidiactl"], 2),
        (["dev/dxg", "usr/lib/wsl/lib/libcuda.so.1"], 1),
        (["dev/dxg"], 0),
    ],
)
def test_cards_are_found_by_their_device_files_under_wsl2_too(tmp_path, monkeypatch, files, cards):
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert len(gpus.nvidia(tmp_path).cards) == cards


def test_runs_get_cards_of_their_own_if_there_are_enough():
    five = Gpus(tuple("34567"), 12 * GB)
    assert [five.share(2, index) for index in range(2)] == [
        Gpus(("3", "4"), 12 * GB),
        Gpus(("5", "6"), 12 * GB),
    ]


def test_runs_that_share_a_card_are_each_held_to_their_part_of_it(monkeypatch):
    shares = [Gpus(("2", "5"), 12 * GB).share(5, index) for index in range(5)]
    assert [share.ids for share in shares] == [("2",), ("5",), ("2",), ("5",), ("2",)]
    assert {share.bytes_each for share in shares} == {4 * GB}
    variables = for_learner("gpu", 1, shares[1])
    assert variables["CUDA_VISIBLE_DEVICES"] == "5"
    assert float(variables["XLA_CLIENT_MEM_FRACTION"]) == 0.25
    monkeypatch.setenv("XLA_PYTHON_CLIENT_MEM_FRACTION", ".9")
    variables = for_learner("gpu", 1, shares[1])
    assert float(variables["XLA_PYTHON_CLIENT_MEM_FRACTION"]) == 0.3
    assert "XLA_CLIENT_MEM_FRACTION" not in variables
