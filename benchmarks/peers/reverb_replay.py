"""Reverb with one packed row an item, so that rows are drawn independently, as Headrace's are.

The server shares the client's process, which lets its sampler skip gRPC.
"""

import json
import sys

import numpy as np
import reverb
import tensorflow as tf
from reverb import structured_writer
from turns import serve

FILLED_ROWS = 100_000


def main(width, capacity, chunk, batch, seconds):
    rows = np.random.default_rng(0).random((chunk, width), np.float32)
    sampler_and_remover = reverb.selectors.Uniform(), reverb.selectors.Fifo()
    table = reverb.Table("rows", *sampler_and_remover, capacity, reverb.rate_limiters.MinSize(1))
    server = reverb.Server([table])
    address = f"localhost:{server.port}"
    client = reverb.Client(address)
    pattern = structured_writer.create_reference_step({"row": None})["row"][-1]
    structured = client.structured_writer([structured_writer.create_config(pattern, "rows")])
    plain = client.writer(max_sequence_length=1, max_in_flight_items=chunk)

    def insert_structured():
        for row in rows:
            structured.append({"row": row})
        structured.flush()
        return chunk

    def insert_plain():
        for row in rows:
            plain.append([row])
            plain.create_item("rows", 1, 1.0)
        plain.flush()
        return chunk

    def sampler(workers):
        shape = tf.TensorShape([width])
        dataset = reverb.TimestepDataset(address, "rows", tf.float32, shape, 2 * batch, workers)
        batches = iter(dataset.batch(batch))
        return lambda: len(next(batches).data.numpy())

    for _ in range(FILLED_ROWS // chunk):
        insert_plain()
    operations = {f"sample, {n} workers": sampler(n) for n in (1, 2)}
    operations["insert, plain"] = insert_plain
    operations["insert, structured"] = insert_structured
    serve(operations, seconds)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
