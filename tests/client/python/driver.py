"""Drives the Python client. tests/client/languages/drivers.py gives the protocol."""

import functools
import json
import math
import sys
import time

import numpy as np

import adaptpool


@functools.cache
def ramp(allocate, *shape):
    array = allocate(shape, np.float32)
    array[...] = (np.arange(math.prod(shape)) % 251).reshape(shape)
    return array


def perform(client, allocate, shape=None, output_size=None, items=0):
    if shape is None:
        return {"value": client.get_info().limits.max_calls}
    request = adaptpool.Request(ramp(allocate, *shape), adaptpool.Spec("avg", output_size))
    start = time.perf_counter()
    if items:
        outcomes = client.pool_batch([request] * items)
    else:
        outcomes = [client.pool(request.input, request.specs)]
    seconds = time.perf_counter() - start
    for outcome in outcomes:
        if isinstance(outcome, adaptpool.Error):
            raise outcome
    total = sum(results[0].output.sum(dtype=float) for results in outcomes)
    return {"value": total, "seconds": seconds}


def main():
    options = json.loads(sys.argv[1])
    shares = options.pop("empty", False)
    client = adaptpool.Client(**options)
    allocate = client.empty if shares else np.empty
    print("ready", flush=True)
    for line in sys.stdin:
        try:
            reply = {"code": 0} | perform(client, allocate, **json.loads(line))
        except adaptpool.Error as error:
            reply = {"code": error.code.value[0], "message": str(error)}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
