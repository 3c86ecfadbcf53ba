"""Fitting a learner on position levels: the split, the rounds, and the record of how they went."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.agent import Fit
from compoundrl.agents.deep.episodes import Episodes, network_inputs
from compoundrl.agents.deep.levels import Levels
from compoundrl.agents.deep.options import DeepOptions
from compoundrl.agents.deep.pruning import thresholds
from compoundrl.agents.deep.recipe import Recipe
from compoundrl.agents.deep.tensors import to_tensors
from compoundrl.agents.deep.trading import CHUNK, Head, LevelPolicy, architecture_of
from compoundrl.agents.levels import level_positions
from compoundrl.core.errors import require
from compoundrl.core.objective import reward
from compoundrl.markets.history import History
from compoundrl.nn.diagnostics import dead_share, findings
from compoundrl.nn.optimiser import Adam
from compoundrl.nn.training import Learner, train, windows
from compoundrl.settings.study import Settings

ROUND = 8
"""The fewest updates in a compiled call."""
LOOKS = 12
"""The most points on a training curve."""
WATCHED = CHUNK
"""The most bars, of training and of validation, on which a curve's growth is measured."""
MOST_NUMBERS, NARROWEST = 2**28, 1024
"""The limit on a batch's widest table, and the width that a round of its features counts as."""
Maker: TypeAlias = Callable[[Recipe, Levels], Learner]


def fit_on_levels(
    name: str,
    options: DeepOptions,
    make: Maker,
    head: Head,
    past: History,
    settings: Settings,
    seed: int,
) -> Fit:
    """Train the agent called `name` on all but the newest bars of `past`, and check it on those."""
    parts = options.minibatches
    options = replace(options, batch=min(options.batch, parts * -(-4 * options.batch // (past.assets * parts))))
    _require_room(options, settings, past.assets)
    split = len(past) - max(1, round(options.validation_share * len(past)))
    require(split >= 2, f"{len(past)} bars are too few to train --agent {name} on. Give a longer file.")
    training = past.cut(slice(split))
    rounds, size = _rounds(options, split)
    recipe = recipe_for(training, head, options, settings, rounds * size)
    cost = float(np.mean(training.fee)) * settings.highest / float(recipe.volatility)
    policy = LevelPolicy(
        [],
        head,
        Levels.of(settings, options.levels, cost, past.assets),
        training.scaler(),
        np.float32(recipe.volatility),
        options.window,
    )
    paid = past.has_interest

    def draw(rng: np.random.Generator) -> Episodes:
        bars = windows(rng, split, size, options.window, options.batch)
        return Episodes.at(training, policy.scaler, bars, paid)

    points: list[list[dict[str, float]]] = []
    rounds_done = train(make(recipe, policy.levels), draw, rounds, settings.seeds, seed, suits_gpu=True)
    for done, (states, statistics) in enumerate(rounds_done, 1):
        policy = replace(policy, networks=[state.network for state in states])
        if (rounds - done) % -(-rounds // LOOKS) == 0:
            looks = (_look(replace(policy, networks=[one]), past, split, recipe) for one in policy.networks)
            by_seed = ({name: values[index] for name, values in statistics.items()} for index in range(len(states)))
            points.append([{"step": done * size} | look | rest for look, rest in zip(looks, by_seed, strict=True)])
    curves = {name: np.array([[seed[name] for seed in point] for point in points]).T for name in points[0][0]}
    return _record(name, policy, past, split, curves, recipe.architecture.kind)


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


def require_one_bar_reward(name: str, options: DeepOptions) -> None:
    """Refuse the rewards that depend on a whole path, for a learner that values each move on its own."""
    require(
        options.reward in (None, "compound", "simple"),
        f"--reward {options.reward} depends on the whole path of equity, which --agent {name} does not "
        "sample. Use --agent reinforce or ppo, or leave --reward out.",
    )


def volatility_of(training: History, highest: float) -> np.float32:
    """The unit of reward: the root mean square of a bar's return at the position `highest`."""
    return np.float32(highest * max(np.sqrt(np.mean(training.returns**2)), 1e-6))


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
    tensors = to_tensors(policy.networks) | policy.scaler.tensors()
    return Fit(
        model=f"{name} {network}",
        tensors=tensors | {"volatility": np.array([policy.volatility]), "band": np.array([policy.levels.band])},
        curves=curves,
        seed_curves={name: values.tolist() for name, values in by_seed.items()},
        findings=findings(curves, positions[: split - first].ravel()),
        details={"levels": np.asarray(policy.levels.positions).tolist(), "training_bars": split},
        validation=factors[split - first :] - 1,
    )
