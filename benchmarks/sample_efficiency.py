"""What other networks and another optimiser give in the same time: the table in docs/agents.md.

python benchmarks/sample_efficiency.py
"""

from pathlib import Path

from common.side_by_side import compare, from_summary, mean_return, velocity_error

COMMON = Path(__file__).with_name("common")
RESIDUAL = f"{COMMON / 'networks.py'}:Residual"
VARIANTS = {
    "the preset": "",
    "a lag of 1": "--max-lag=1",
    "tanh in place of ELU": "--activation=tanh",
    "LayerNorm": "--layer-norm",
    "a residual block": f"--policy-network={RESIDUAL} --critic-network={RESIDUAL}",
    "Muon": f"--algo={COMMON / 'muon.py'}:MuonPpo",
}

if __name__ == "__main__":
    compare(
        "barkour_joystick",
        {name: f"--seconds=70 {flags}" for name, flags in VARIANTS.items()},
        Steps=from_summary("env_steps"),
        Return=mean_return,
        Error=velocity_error,
    )
