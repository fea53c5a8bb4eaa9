"""The learner on its mirror of replay while chunks stream in, beside one that has a resident block.

python benchmarks/mirror.py

The shard is on Ray. The learner has its device's preset, and on a CPU the threads that a run has.
"""

import os
import statistics
from contextlib import closing

from common.tables import figure, print_header, print_row, spread
from headrace.launch.prepare.resources import sizing
from headrace.system import machine
from headrace.system.processes import for_learner

RATIOS = (4, 64)  # of samples per insert
TURNS = 5
SECONDS = 4.0


def main(device: str) -> None:
    from headrace.tools.bench import learner, replay, synthetic_rows  # after JAX's variables

    settings = learner.preset(device)
    print_header(
        "Samples an insert",
        "Resident, samples/s",
        "Mirror, samples/s",
        "Mirror over resident",
        "Rows sent for each env step",
    )
    with (
        replay.shards_on_ray(settings) as shards,
        closing(learner.Trial(settings, shards.peers, shards.stats)) as trial,
    ):
        for ratio in RATIOS:
            resident = []
            mirrored = []
            with closing(trial.streaming(ratio)) as streaming:
                bytes_before, steps_before = streaming.traffic()
                for _ in range(TURNS):
                    resident.append(settings.block_samples / trial.resident(SECONDS))
                    mirrored.append(settings.block_samples / trial.mirrored(streaming, SECONDS))
                bytes_after, steps_after = streaming.traffic()
            bytes_per_step = (bytes_after - bytes_before) / (steps_after - steps_before)
            rows_sent = bytes_per_step / synthetic_rows.LAYOUT.row_bytes
            shares = [ours / best for ours, best in zip(mirrored, resident, strict=True)]
            speeds = (figure(statistics.median(each)) for each in (resident, mirrored))
            print_row(ratio, *speeds, spread(shares, ".0%"), f"{rows_sent:.2f}")


if __name__ == "__main__":
    local = machine.local(wants_gpu=True)
    device = "gpu" if local.has_gpu else "cpu"
    os.environ.update(for_learner(device, sizing.learner_cores(local, device)))
    main(device)
