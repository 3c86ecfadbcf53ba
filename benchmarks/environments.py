"""Gymnasium steps a second, ours beside gym-anytrading's and gym-trading-env's, on the same prices.

    python benchmarks/environments.py [PEER_PYTHON]

PEER_PYTHON has gym-anytrading and gym-trading-env installed. Every environment comes from `gymnasium.make`
or `make_vec`, takes the same random discrete actions, and is timed in CPU seconds, best of five. Ours
are also timed on continuous weights, with one asset and several, which the peers do not offer.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd

BARS, STEPS, ENVS = 100_000, 50_000, 64
PEER = Path(__file__).parents[1] / ".peers/gym-trading/bin/python"


def prices(assets=1):
    close = 100 * np.exp(np.random.default_rng(0).normal(0, 0.001, (BARS, assets)).cumsum(axis=0))
    hours = pd.date_range("2020", periods=BARS, freq="h")
    return [pd.DataFrame({"close": column}, hours) for column in close.T]


def steps_per_second(env, steps=STEPS):
    envs = getattr(env, "num_envs", None)
    rng, shape = np.random.default_rng(1), (steps // (envs or 1), *env.action_space.shape)
    is_box = isinstance(env.action_space, gymnasium.spaces.Box)
    actions = rng.random(shape, np.float32) if is_box else rng.integers(2, size=shape)
    actions, seconds = list(actions) if actions.ndim > 1 else actions.tolist(), []
    for _ in range(5):
        env.reset(seed=0)
        began = time.process_time()
        for action in actions:
            env.step(action)
        seconds.append(time.process_time() - began)
    return len(actions) * (envs or 1) / min(seconds)


def one_and_vector(assets=1, opens=False, **options):
    import compoundrl.gym  # noqa: F401

    frames = [one.assign(open=one.close.shift().bfill() * 1.0001) if opens else one for one in prices(assets)]
    options |= {"id": "compoundrl/Prices-v0", "prices": frames}
    vector = gymnasium.make_vec(**options, num_envs=ENVS, episode_bars=BARS // 2)
    return {
        "one": steps_per_second(gymnasium.make(**options), STEPS if assets == 1 else STEPS // 5),
        "vector": steps_per_second(vector, 10 * STEPS if assets == 1 else 2 * STEPS),
    }


def ours():
    weights = {
        f"{assets} weights" + ", with opens" * opens: one_and_vector(assets, opens, continuous=True)
        for assets in (1, 3, 20)
        for opens in (False, True)
    }
    return one_and_vector(levels=2) | weights


def peers():
    import gym_anytrading  # noqa: F401
    import gym_trading_env  # noqa: F401

    [frame] = prices()
    anytrading = {"df": frame.rename(columns=str.title), "window_size": 8, "frame_bound": (8, BARS)}
    lags = {f"feature_{lag}": frame.close.pct_change(lag).fillna(0) for lag in range(1, 17)}
    trading = {"df": frame.assign(**lags), "positions": [0, 1], "trading_fees": 0.0005, "verbose": 0}
    measured = {}
    for name, id, options in (
        ("gym-anytrading", "stocks-v0", anytrading),
        ("gym-trading-env", "TradingEnv", trading),
    ):
        vector = gymnasium.make_vec(id, ENVS, vectorization_mode="sync", **options)
        measured[name] = {
            "one": steps_per_second(gymnasium.make(id, **options), STEPS // 2),
            "vector": steps_per_second(vector, STEPS // 2),
        }
    return measured


if __name__ == "__main__":
    if sys.argv[1:] == ["--peer"]:
        print(json.dumps(peers()))
    else:
        command = [sys.argv[1] if sys.argv[1:] else PEER, __file__, "--peer"]
        theirs, mine = json.loads(subprocess.check_output(command)), ours()
        ratios = {
            "one / gym-anytrading": mine["one"] / theirs["gym-anytrading"]["one"],
            **{f"vector / {name}": mine["vector"] / rates["vector"] for name, rates in theirs.items()},
        }
        print(json.dumps({"steps_per_second": {"compoundrl": mine, **theirs}, "ratios": ratios}, indent=2))
