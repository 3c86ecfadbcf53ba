"""What the runners of deep_speed.py and time_to_optimum.py share. It imports only what every peer has."""

import itertools
import json
import sys
import time

import numpy as np

FEE = 0.0005
POSITIONS = np.array([0, 0.5, 1], np.float32)
EPISODE = 1024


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


def observations(features):
    """(positions, bars, features + 1): what a peer sees on each bar, holding each position."""
    return np.stack([np.c_[features, np.full(len(features), position)] for position in POSITIONS])


def race(update, choose, compiling=0.0):
    """Train until standard input closes, printing the CPU seconds so far and the positions on fresh bars.

    `choose` gives the likeliest action for each row of observations. Only `update` is timed.
    """
    seen, seconds = observations(np.load(sys.argv[2])["fresh"]), 0.0
    for done in itertools.count(1):
        began = time.process_time()
        update()
        seconds += time.process_time() - began
        if done > 100 and done % 4:
            continue
        held, actions = 0, []
        for moves in np.stack([choose(rows) for rows in seen], axis=1).tolist():
            actions.append(held := moves[held])
        found = {"seconds": seconds, "compile": compiling, "positions": POSITIONS[actions].tolist()}
        print(json.dumps(found), flush=True)
        if not sys.stdin.readline():
            return
