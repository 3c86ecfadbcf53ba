"""What the runners of deep_speed.py share. It imports nothing that a peer's environment lacks."""

import json
import sys
import time

import numpy as np

FEE = 0.0005
POSITIONS = np.array([0, 0.5, 1], np.float32)


def task():
    """The work's name, the features and the returns that the command line names."""
    market = np.load(sys.argv[2])
    return sys.argv[1], market["features"], market["returns"]


def report(train, steps, repeats=3):
    """Print the best rate of `train` in CPU time, and how much longer its first run took."""
    seconds = []
    for _ in range(1 + repeats):
        began = time.process_time()
        train()
        seconds.append(time.process_time() - began)
    print(json.dumps({"rate": steps / min(seconds), "compile": seconds[0] - min(seconds)}))
