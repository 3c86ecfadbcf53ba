"""`compoundrl.learn`."""

from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree
from numpy.typing import NDArray

from compoundrl.core.compounding import RUIN
from compoundrl.core.errors import require
from compoundrl.core.objective import Objective
from compoundrl.devices import Device, asking_for
from compoundrl.learning.actor_critic import ActorCritic
from compoundrl.learning.copies import GymCopies, JaxCopies
from compoundrl.learning.dqn import DQN
from compoundrl.learning.options import AGENTS, DQNOptions, LearnerOptions, PPOOptions
from compoundrl.learning.policy import MakeNetwork
from compoundrl.learning.problems import Task
from compoundrl.learning.rollouts import Compiled, Explorer, collector, log_growth
from compoundrl.learning.run import Run
from compoundrl.learning.table import learn_table
from compoundrl.nn.losses import clipped_surrogate, policy_gradient
from compoundrl.nn.training import Adam, Optimiser, train
from compoundrl.settings.fields import sort_keywords
from compoundrl.settings.study import Settings

STEPS = 500_000
ROUND = 2048
"""The steps of a compiled call, which holds several updates if they are shorter."""
EARLY, POINTS = 20, 50
"""A curve has a point for each of the first rounds, where most changes, and then evenly spaced ones."""


def learn(
    env: Any,
    agent: str = "ppo",
    *,
    objective: Objective | None = None,
    steps: int | None = None,
    seed: int = 0,
    seeds: int = 1,
    bet_fraction: float | None = None,
    network: MakeNetwork | None = None,
    optimiser: Optimiser = None,
    utility: Callable[[Array], Array] | None = None,
    loss: Callable[..., Array] | None = None,
    device: Device = "auto",
    callback: Callable[[Run], bool | None] | None = None,
    **options: Any,
) -> Run:
    """Learn a policy that compounds. The rate of return R is `info["return"]`, or else the reward.

    Args:
        env: A Gymnasium environment, its id or a function that makes one; a `ReturnMDP`; or a pure JAX environment.
        agent: `ppo`, `reinforce`, `dqn`, or `q` for a table with any `rule`.
        objective: `compound` learns from log(1 + f·R), `simple` from f·R. Default: the environment's, or `compound`.
        steps: The most steps of the environment that each seed takes. Default: 500,000 for a network.
        seed: The same seed gives the same run.
        seeds: How many policies to learn, each on its own.
        bet_fraction: The paper's f. Default: the environment's, or 1.
        network: From the numbers of inputs and outputs and a key, an Equinox module on one vector.
        optimiser: Any of Optax's.
        utility: In place of the logarithm, a JAX function of the factor 1 + f·R.
        loss: Each sample's, from the arguments of `nn.losses.policy_gradient`; for `dqn`, from its TD error.
        device: `auto`, `cpu` or `gpu`.
        callback: Is given the run so far at each point of its curves, and stops it by returning True.
        **options: The agent's own, such as `discount` and `widths`.
    """
    require(agent in (*AGENTS, "q"), f"There is no learner called {agent!r}. Choose from: {', '.join(AGENTS)}, q.")
    settings = Settings(seed=seed, seeds=seeds, device=device)
    own = {"network": network, "utility": utility, "loss": loss, "callback": callback}
    for name, given in own.items():
        require(given is None or callable(given), f"{name} is {given!r}. Give a function, or leave it out.")
    require(optimiser is None or hasattr(optimiser, "update"), "Give an Optax optimiser, such as optax.adam(1e-3).")
    problem = Task.of(env, bet_fraction, objective)
    if agent == "q":
        require(not (optimiser or any(own.values())), f"A table takes no optimiser, {', '.join(own)}. Leave it out.")
        return learn_table(
            problem, options | {"seed": seed, "runs": seeds} | ({} if steps is None else {"steps": steps})
        )
    require(not (utility and problem.objective == "simple"), "A utility replaces the objective. Give only one.")
    require(
        agent != "dqn" or problem.terms.actions.discrete,
        "dqn needs discrete actions. Use ppo or reinforce, or bin them with gymnasium.wrappers.DiscretizeAction.",
    )
    chosen, updates = AGENTS[agent](**sort_keywords(options, AGENTS[agent])[0]).within(
        STEPS if steps is None else steps
    )
    if optimiser is None:
        optimiser = Adam(chosen.learning_rate, float(updates * chosen.gradient_steps))
    kind: Any = DQN if agent == "dqn" else ActorCritic
    learner = kind(
        jax.tree.map(lambda part: jax.tree_util.Partial(part) if callable(part) else part, optimiser),
        float(updates),
        problem.terms,
        chosen,
        _reward(problem.objective, utility),
        loss or _loss(chosen),
        network,
    )
    points: list[dict[str, NDArray]] = []
    with asking_for(device), closing(_training(learner, problem, chosen, updates, settings)) as training:
        for done, states, statistics in training:
            policies = [learner.policy(state) for state in states]
            require(
                all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(policies)),
                "Training diverged: the weights are no longer numbers. Check that the environment, and any utility "
                "or loss of yours, give finite numbers, or lower learning_rate.",
            )
            points.append({"seed": np.arange(seeds), "step": np.full(seeds, done * chosen.batch_steps)} | statistics)
            run = Run(agent, problem.objective, chosen, policies, _columns(points))
            if callback and callback(run):
                break
    return run


def _training(
    learner: Explorer, problem: Task, options: LearnerOptions, updates: int, settings: Settings
) -> Generator[tuple[int, list[PyTree], dict[str, NDArray]]]:
    """At each point of the curves: the updates so far, each seed's state, and the statistics since the last."""
    actions, copies, seeds = problem.terms.actions, options.environments, settings.seeds
    size = 1 if problem.jax_env is None else max(min(ROUND // options.batch_steps, updates // POINTS), 1)
    count = updates // size

    def draw(rng: np.random.Generator) -> NDArray:
        return rng.random((size, options.rollout_steps, 1 if actions.discrete else actions.count, copies), np.float32)

    with ExitStack() as stack:
        if problem.jax_env is not None:
            whole = Compiled(learner, JaxCopies.of(problem.jax_env, problem.terms), copies)
            rounds = train(whole, draw, count, seeds, settings.seed, suits_gpu=True)
            rounds = (([state for state, _ in states], statistics) for states, statistics in rounds)
        else:
            sets = (GymCopies(problem.make, copies, problem.terms, [settings.seed, index, 1]) for index in range(seeds))
            collectors = [collector(learner, stack.enter_context(closing(envs))) for envs in sets]
            rounds = train(learner, draw, count, seeds, settings.seed, collect=lambda i, *given: collectors[i](*given))
        recent = []
        for done, (states, statistics) in enumerate(rounds, 1):
            recent.append(statistics)
            if done <= EARLY or (count - done) % -(-count // POINTS) == 0:
                yield done * size, states, {name: np.mean([one[name] for one in recent], axis=0) for name in statistics}
                recent = []


def _columns(points: list[dict[str, NDArray]]) -> dict[str, NDArray]:
    columns = {name: np.array([point[name] for point in points]).T.ravel() for name in points[0]}
    ends = columns.pop("episode_ends")
    first = {name: columns[name] for name in ("seed", "step", "growth", "mean_return")}
    return first | {"episode_steps": 1 / np.where(ends > 0, ends, np.nan)} | columns


def _reward(objective: Objective, utility: Callable[[Array], Array] | None) -> Callable[[Array], Array]:
    """As a function of the return on wealth. Holding still earns 0, or an episode's end would be a gain or a loss."""
    if utility:
        return lambda net_return: utility(jnp.maximum(1 + net_return, RUIN)) - utility(jnp.ones(()))
    return log_growth if objective == "compound" else jnp.asarray


@cache
def _loss(options: LearnerOptions) -> Callable[..., Array]:
    """The same function for the same options, so that a second run is not traced again."""
    if isinstance(options, PPOOptions):
        return partial(clipped_surrogate, clip=options.clip)
    return jnp.square if isinstance(options, DQNOptions) else policy_gradient
