"""The share of the optimal growth that `agent="exact"` reaches on JAX twins of five of `learn_known.py`'s problems.

python benchmarks/learn_exact.py FILE
"""

import runpy
import sys

import jax
import jax.numpy as jnp

import compoundrl as crl

problems = runpy.run_path(sys.argv[1])


class Table:
    """A problem with one state, and a table of outcomes."""

    def __init__(self, env):
        self.env, self.horizon = env, env.horizon
        self.observation_space, self.action_space = env.observation_space, env.action_space

    def reset(self, key):
        return jnp.ones(1), ()

    def step(self, key, state, action):
        if hasattr(self.env, "outcomes"):
            gain = jax.random.choice(key, self.env.outcomes) @ action
        else:
            gain = jax.random.choice(key, jnp.stack(self.env.returns(action[0])), p=jnp.array(self.env.chances))
        return jnp.ones(1), state, jnp.maximum(gain, -1), gain <= -1, {}


class Costs(Table):
    """The state is whether the drift is high, and the weight held."""

    def reset(self, key):
        state = jnp.array([jax.random.bernoulli(key), 1.55])
        return state, state

    def step(self, key, state, action):
        (high, held), (flip, switch), target = state, jax.random.uniform(key, (2,)), action[0]
        move = jnp.array(self.env.moves)[high.astype(int), (flip < 0.5).astype(int)]
        state = jnp.array([abs(high - (switch < self.env.switch)), target * (1 + move) / (1 + target * move)])
        return state, state, (1 - self.env.fee * abs(target - held)) * (1 + target * move) - 1, False, {}


for name in ("Insurance", "RareRuin", "Merton", "MertonDaily", "Costs"):
    env, episodes = problems[name](), 20 if name == "Costs" else 1
    run = crl.learn((Costs if name == "Costs" else Table)(env), "exact", seed=7, seeds=5)
    best = problems["true_growth"](env, env.optimal, episodes)
    shares = [problems["true_growth"](env, one.act, episodes) / best for one in run.seeds]
    print(f"{name:<12}worst {min(shares):6.1%}   all", *(f"{one:.1%}" for one in shares), flush=True)
