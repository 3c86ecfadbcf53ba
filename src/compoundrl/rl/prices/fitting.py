"""Fitting a learner on position levels: the split, the rounds, feature pruning, and the record of how they went."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from numpy.typing import NDArray

from compoundrl.books.history import History, Observations
from compoundrl.core.books import Values
from compoundrl.core.compounding import reward
from compoundrl.core.errors import require
from compoundrl.core.objective import Reward
from compoundrl.core.rewards import rewards
from compoundrl.nn.networks import Architecture
from compoundrl.nn.training import Adam, Learner, Optimiser, TrainState, dead_share, findings, train, windows
from compoundrl.rl.prices.levels import Episodes, Levels, count_inputs, network_inputs
from compoundrl.rl.prices.options import DeepOptions, level_positions, survivable
from compoundrl.rl.prices.prior import KellyPrior, without_chance_patterns
from compoundrl.rl.prices.trading import CHUNK, POLICY, Head, LevelPolicy, architecture_of, to_tensors
from compoundrl.settings.study import Settings
from compoundrl.strategies.agent import Fit, State
from compoundrl.strategies.pool.bars import chunks
from compoundrl.strategies.pool.forecaster import Forecaster

BLOCKS, SLOW = 16, 0.7
"""A feature is slow if this share of its variance lies between the means of so many stretches of the bars."""
BARRED = 2.0
"""A threshold that no gradient passes."""
ROUND = 8
"""The fewest updates in a compiled call."""
LOOKS = 12
"""The most points on a training curve."""
WATCHED = CHUNK
"""The most bars, of training and of validation, on which a curve's growth is measured."""
MOST_NUMBERS, NARROWEST = 2**28, 1024
"""The limit on a batch's widest table, and the width that a round of its features counts as."""


class Recipe(eqx.Module):
    """The network to train, how it steps, and what it is paid."""

    architecture: Architecture = eqx.field(static=True)
    optimiser: Optimiser
    design: Reward = eqx.field(static=True)
    volatility: Values
    """The unit of reward: the deviation of a bar's return at the highest position."""

    def rewards(self, factors: Array) -> Array:
        """The rewards of equity's `factors`, whose last axes are (bars, episodes)."""
        return rewards(self.design, factors, self.volatility, jnp)


class RecipeLearner(eqx.Module):
    """A `Learner` of the network that a recipe describes."""

    recipe: Recipe

    def start(self, key: PRNGKeyArray) -> TrainState:
        """A new network."""
        return TrainState.of(self.recipe.architecture.build(key), self.recipe.optimiser)


class OnLevels(DeepOptions, ABC):
    """An agent that trains networks with its `learner`, and trades by reading them through its `head`."""

    called: ClassVar[str]
    head: ClassVar[Head] = POLICY

    @abstractmethod
    def learner(self, recipe: Recipe, levels: Levels) -> Learner:
        """What updates one seed's network."""

    def decide(
        self, fit: Fit, seen: Observations, start: int, holding: NDArray, settings: Settings, state: State
    ) -> NDArray:
        """Positions from bar `start` on."""
        return LevelPolicy.restore(fit, self.head, self, settings, seen.assets).positions(seen, start, holding)

    def fit(self, past: History, settings: Settings, seed: int) -> Fit:
        """Train on all but the newest bars of `past`, and check the result on those."""
        parts, head = self.minibatches, self.head
        options = replace(self, batch=min(self.batch, parts * -(-4 * self.batch // (past.assets * parts))))
        _require_room(options, settings, past.assets)
        split = len(past) - max(1, round(options.validation_share * len(past)))
        require(split >= 2, f"{len(past)} bars are too few to train --agent {self.called} on. Give a longer file.")
        training = past.cut(slice(split))
        rounds, size = _rounds(options, split)
        recipe = recipe_for(training, head, options, settings, rounds * size)
        cost = float(np.mean(training.fee)) * settings.highest / float(recipe.volatility)
        shares = survivable(past, settings, Levels.of(settings, options.levels, assets=past.assets).positions[-1])
        levels = Levels.of(settings, options.levels, cost, past.assets, shares)
        scaler, paid = training.scaler(), past.has_interest
        policy, offsets = LevelPolicy([], head, levels, scaler, np.float32(recipe.volatility), options.window), None
        if past.assets == 1:
            forecaster = Forecaster.fit(training, np.ones(split))
            training = without_chance_patterns(training, forecaster) if options.sparsity else training
            if recipe.design == "compound":
                policy, offsets = _with_prior(policy, training, forecaster)

        def draw(rng: np.random.Generator) -> Episodes:
            bars = windows(rng, split, size, options.window, options.batch)
            episodes = Episodes.at(training, scaler, bars, paid)
            if offsets is None:
                return episodes
            return episodes._replace(features=np.concatenate([episodes.features, offsets[bars, 0]], axis=-1))

        points: list[list[dict[str, float]]] = []
        rounds_done = train(options.learner(recipe, policy.levels), draw, rounds, settings.seeds, seed, suits_gpu=True)
        for done, (states, statistics) in enumerate(rounds_done, 1):
            policy = replace(policy, networks=[state.network for state in states])
            if (rounds - done) % -(-rounds // LOOKS) == 0:
                looks = (_look(replace(policy, networks=[one]), past, split, recipe) for one in policy.networks)
                by_seed = ({name: values[index] for name, values in statistics.items()} for index in range(len(states)))
                points.append([{"step": done * size} | look | rest for look, rest in zip(looks, by_seed, strict=True)])
        curves = {name: np.array([[seed[name] for seed in point] for point in points]).T for name in points[0][0]}
        fit = _record(self.called, policy, past, split, curves, recipe.architecture.kind)
        return replace(fit, tensors=fit.tensors | {"survivable": shares})

    def require_one_bar_reward(self) -> None:
        """Refuse the rewards that depend on a whole path, for a learner that values each move on its own."""
        require(
            self.reward in (None, "compound", "simple"),
            f"--reward {self.reward} depends on the whole path of equity, which --agent {self.called} does not "
            "sample. Use --agent reinforce or ppo, or leave --reward out.",
        )


def _with_prior(policy: LevelPolicy, training: History, forecaster: Forecaster) -> tuple[LevelPolicy, NDArray]:
    """The policy that starts from Kelly's bet, and its `offsets` at each bar of `training`."""
    prior = KellyPrior(forecaster.volatility, forecaster.drift - training.cash.mean(), np.zeros(()))
    scores = (policy.scaler(training.features[bars]) for bars in chunks(slice(0, len(training)), 1))
    offsets = np.vstack([*map(replace(policy, prior=prior).offsets, scores)])
    centre = offsets.mean(axis=(0, 1))
    return replace(policy, prior=replace(prior, centre=centre)), offsets - centre


def recipe_for(training: History, head: Head, options: DeepOptions, settings: Settings, updates: int) -> Recipe:
    """What `options` ask of a learner that makes `updates` updates on the bars of `training`."""
    needed = thresholds(training, options.sparsity, options.window * options.batch // options.minibatches)
    rate = options.learning_rate or (0.004 if options.network == "lstm" else 0.007)
    steps = np.float32(updates * options.passes * options.minibatches)
    return Recipe(
        architecture_of(options, len(needed), head),
        Adam(np.float32(rate), steps, np.float32(options.weight_decay), needed),
        options.reward or settings.objective,
        volatility_of(training, settings.highest),
    )


def volatility_of(training: History, highest: float) -> np.float32:
    """The unit of reward: the root mean square of a bar's return at the position `highest`."""
    return np.float32(highest * max(np.sqrt(np.mean(training.returns**2)), 1e-6))


def thresholds(training: History, errors: float, batch_bars: int) -> NDArray[np.float32]:
    """`Adam.thresholds` that a gradient passes if it is `errors` standard errors from 0 on `training`.

    Adam's mean step is a gradient's mean over its root mean square in batches, whatever the loss's scale. A
    batch's noise is the whole sample's, times the root of the number of batches that the sample would fill.
    """
    in_batch = errors * (batch_bars / len(training)) ** 0.5
    needed = np.full(count_inputs(training), in_batch / (1 + in_batch**2) ** 0.5, np.float32)
    if errors:
        needed[np.flatnonzero(_slow(training))] = BARRED
    return needed


def _slow(training: History) -> NDArray[np.bool_]:
    """The features that swung only a few times in all the bars.

    Such a feature is little more than the date. It fits the luck of a few stretches far better than its
    standard error allows, and then wanders to values that training never saw.
    """
    bars = np.random.default_rng(0).integers(len(training), size=BLOCKS * 256)
    rows = training.scaler()(training.features[np.sort(bars)])
    between = rows.reshape(BLOCKS, 256, *rows.shape[1:]).mean(axis=1).var(axis=0)
    return between.sum(axis=0) > SLOW * rows.var(axis=0).sum(axis=0)


def _require_room(options: DeepOptions, settings: Settings, assets: int) -> None:
    """Refuse batches that would take many gigabytes, since the system would kill the process without a word."""
    levels, bars = len(level_positions(settings, options.levels)), options.window * options.batch * assets
    width = max(levels * options.tried(levels), 4 * sum(options.widths), NARROWEST)
    require(
        bars * width <= MOST_NUMBERS,
        f"--batch times --window times the assets is {bars:,} bars, and with these --widths, --levels and "
        f"--rollouts the limit is {MOST_NUMBERS // width:,}. Lower one of them.",
    )


def _rounds(options: DeepOptions, bars: int) -> tuple[int, int]:
    """How many rounds to train for, and the updates in each. Small batches come in longer rounds."""
    updates = options.updates or min(max(bars // 128, 192), 384) // min(options.passes, 2)
    rounds, size = -(-updates // ROUND), ROUND
    while rounds % 2 == 0 and rounds > LOOKS and size * options.window * options.batch < 2**16:
        rounds, size = rounds // 2, size * 2
    return rounds, size


def _traded(policy: LevelPolicy, bars: History) -> tuple[NDArray, NDArray]:
    positions = policy.positions(bars, 0, 0.0)
    return positions, 1 + bars.net_returns(positions)


def _look(policy: LevelPolicy, past: History, split: int, recipe: Recipe) -> dict[str, float]:
    """One seed's log growth a bar on each side of the split, and the share of dead units.

    The mean reward and the entropy of the positions traded are for a learner that has no policy to sample.
    """
    first = max(split - WATCHED, 0)
    positions, factors = _traded(policy, past.cut(slice(first, split + WATCHED)))
    trained, held_out = np.split(factors, [split - first])
    counts = np.unique(abs(positions[..., None] - policy.levels.positions).argmin(axis=-1), return_counts=True)[1]
    inputs = network_inputs(past.features, policy.scaler, np.linspace(0, split - 1, 512).astype(int)[:, None])
    return {
        "training_growth": float(reward(trained, "compound", np).mean()),
        "validation_growth": float(reward(held_out, "compound", np).mean()),
        "mean_reward": float(reward(trained, "simple" if recipe.design == "simple" else "compound", np).mean()),
        "entropy": float(np.sum(counts * np.log(counts.sum() / counts)) / counts.sum()),
        "dead_units": float(dead_share(policy.networks[0], inputs)),
    }


def _record(name: str, policy: LevelPolicy, past: History, split: int, by_seed: dict, network: str) -> Fit:
    first = max(split - 8 * WATCHED, 0)
    positions, factors = _traded(policy, past.cut(slice(first, None)))
    curves = {name: values.mean(axis=0).tolist() for name, values in by_seed.items() if name != "step"}
    tensors = to_tensors(policy.networks) | policy.scaler.tensors() | (policy.prior.tensors() if policy.prior else {})
    return Fit(
        model=f"{name} {network}",
        tensors=tensors | {"volatility": np.array([policy.volatility]), "band": np.array([policy.levels.band])},
        curves=curves,
        seed_curves={name: values.tolist() for name, values in by_seed.items()},
        findings=findings(curves, positions[: split - first].ravel()),
        details={"levels": np.asarray(policy.levels.positions).tolist(), "training_bars": split},
        validation=factors[split - first :] - 1,
    )
