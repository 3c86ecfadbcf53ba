"""The variance of REINFORCE's gradient over the exact one's: the same policy, batches and expectation.

python benchmarks/deep_variance.py
"""

import equinox as eqx
import jax
import numpy as np
from jax.flatten_util import ravel_pytree

from compoundrl.books.history import History
from compoundrl.markets.simulated import simulate
from compoundrl.nn.training import windows
from compoundrl.rl.prices import learners
from compoundrl.rl.prices.fitting import recipe_for
from compoundrl.rl.prices.learners import Reinforce
from compoundrl.rl.prices.levels import Episodes
from compoundrl.rl.prices.options import SamplingOptions
from compoundrl.rl.prices.trading import POLICY, LevelPolicy
from compoundrl.settings.study import Settings

BATCHES = 1000


@eqx.filter_jit
def gradients(learner, network, batches):
    def gradient(one):
        arguments = one if isinstance(learner, Reinforce) else one[:1]
        return ravel_pytree(jax.grad(lambda network: learner.loss(network, *arguments)[0])(network))[0]

    return jax.lax.map(gradient, (batches, jax.random.split(jax.random.key(0), BATCHES)))


settings, options = Settings(seeds=1), SamplingOptions()
prices = simulate("trend", 60_000, seed=0, strength=0.1, volatility=0.01).prices
past = History.of(prices, settings).past(len(prices))
policy = LevelPolicy.restore(learners.ExactAgent().fit(past, settings, 0), POLICY, options, settings)
recipe = recipe_for(past, POLICY, options, settings, 1)
bars = windows(np.random.default_rng(0), len(past), BATCHES, options.window, options.batch)
batches = Episodes.at(past, policy.scaler, bars)
batches = batches._replace(features=np.concatenate([batches.features, policy.offsets(batches.features)], axis=-1))
learners = {
    "exact": learners.ExactGradient(recipe, policy.levels),
    "REINFORCE, one rollout, no baseline": Reinforce(recipe, policy.levels, 1, 1.0),
    "REINFORCE, four rollouts as each other's baseline": Reinforce(recipe, policy.levels, 4, 1.0),
}
for stage, network in (
    ("new", recipe.architecture.build(jax.random.key(0))),
    ("trained", policy.networks[0]),
):
    variance = {name: float(gradients(one, network, batches).var(axis=0).sum()) for name, one in learners.items()}
    for name, value in variance.items():
        print(f"{stage:<9}{name:<48}{value:10.3g}{value / variance['exact']:8.1f}×")
