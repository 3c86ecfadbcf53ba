"""`compoundrl.learn`."""

import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, replace
from functools import cache, partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree
from numpy.typing import NDArray

from compoundrl.core.compounding import RUIN
from compoundrl.core.errors import require
from compoundrl.core.kelly import risk_aversion
from compoundrl.core.objective import Objective
from compoundrl.devices import Device, asking_for
from compoundrl.learning.actor_critic import ActorCritic
from compoundrl.learning.copies import EnvTerms, JaxCopies
from compoundrl.learning.dqn import DQN
from compoundrl.learning.exact import Exact
from compoundrl.learning.options import AGENTS, DQNOptions, LearnerOptions, PPOOptions
from compoundrl.learning.policy import MakeNetwork
from compoundrl.learning.problems import Task
from compoundrl.learning.risk import Payoff
from compoundrl.learning.rollouts import log_growth
from compoundrl.learning.run import Run
from compoundrl.learning.steps import OwnOptimiser
from compoundrl.learning.table import learn_table
from compoundrl.learning.training import kept_of, policy_of, training, updates_of
from compoundrl.nn.losses import clipped_surrogate, policy_gradient
from compoundrl.nn.training import Optimiser
from compoundrl.settings.fields import sort_keywords
from compoundrl.settings.study import Settings

STEPS = 500_000
LATELY = 1 / 3
"""The last share of a run, by which its notes judge the policy."""


def learn(
    env: Any,
    agent: str | None = None,
    *,
    objective: Objective | None = None,
    steps: int | None = None,
    seed: int = 0,
    seeds: int = 1,
    bet_fraction: float | None = None,
    drawdown_limit: float | None = None,
    drawdown_probability: float = Settings.drawdown_probability,
    memory: bool | int | None = None,
    start: Run | None = None,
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
        env: A Gymnasium environment, a vector of them, an id or a function that makes one; a `ReturnMDP`; or a pure
            JAX environment.
        agent: `ppo` by default, `reinforce`, `dqn`, `exact` for the gradient through a JAX environment, or `q`
            for a table with any `rule`.
        objective: `compound` learns from log(1 + f·R), `simple` from f·R. Default: the environment's, or `compound`.
        steps: The most steps of the environment that each seed takes. Default: 500,000 for a network.
        seed: The same seed gives the same run.
        seeds: How many policies to learn, each on its own.
        bet_fraction: The paper's f. Default: the environment's, or 1.
        drawdown_limit: Bet so that wealth seldom falls this fraction below its start.
        drawdown_probability: The chance that is allowed for breaking the drawdown limit.
        memory: Whether the policy remembers its episode. It then acts through `run.episode()`.
        start: A run to go on from, for `steps` more. Its learner, options and seeds are the defaults.
        network: From the numbers of inputs and outputs and a key, an Equinox module on one vector.
        optimiser: Any of Optax's.
        utility: In place of the logarithm, a JAX function of the factor 1 + f·R.
        loss: Each sample's, from the arguments of `nn.losses.policy_gradient`; for `dqn`, from its TD error.
        device: `auto`, `cpu` or `gpu`.
        callback: Is given the run so far at each point of its curves, and stops it by returning True.
        **options: The agent's own, such as `discount` and `widths`.
    """
    require(start is None or isinstance(start, Run), f"start is {start!r}. Give a run, from learn or Run.load.")
    agent = agent or (start.agent if start else "ppo")
    require(agent in (*AGENTS, "q"), f"There is no learner called {agent!r}. Choose from: {', '.join(AGENTS)}, q.")
    if agent == "dqn" and type(memory) is int:  # its replay buffer had this name first
        options, memory = {"replay": memory} | options, None
    require(memory is None or isinstance(memory, bool), f"memory is {memory!r}. Give True or False.")
    limit: dict[str, Any] = {"drawdown_limit": drawdown_limit, "drawdown_probability": drawdown_probability}
    seeds = len(start.policies) if start and seeds == 1 else seeds
    settings = Settings(seed=seed, seeds=seeds, device=device, **limit)
    own: dict[str, Any] = {"network": network, "utility": utility, "loss": loss, "callback": callback}
    for name, given in own.items():
        require(given is None or callable(given), f"{name} is {given!r}. Give a function, or leave it out.")
    require(optimiser is None or hasattr(optimiser, "update"), "Give an Optax optimiser, such as optax.adam(1e-3).")
    if start:
        bet_fraction = start.terms.bet_fraction if bet_fraction is None else bet_fraction
    problem = Task.of(env, bet_fraction, objective or (start.objective if start else None))
    if agent == "q":
        others = own | {"optimiser": optimiser, "memory": memory, "start": start, "GPU": device == "gpu"}
        for name, given in others.items():
            require(not given, f"A table takes no {name}. Leave it out, or use dqn.")
        options |= {"seed": seed, "runs": seeds} | ({} if steps is None else {"steps": steps})
        return learn_table(problem, options | (limit if drawdown_limit else {}))
    require(
        not ((utility or drawdown_limit) and problem.objective == "simple"),
        "A utility or a drawdown limit is of wealth that compounds. Leave it out, or objective='simple'.",
    )
    require(
        agent != "dqn" or problem.terms.actions.discrete,
        "dqn needs discrete actions. Use ppo or reinforce, or bin them with gymnasium.wrappers.DiscretizeAction.",
    )
    require(
        agent != "exact" or not (problem.jax_env is None or problem.terms.actions.discrete or loss),
        "exact takes the gradient through a pure JAX environment with continuous actions, and has no loss. Use ppo.",
    )
    terms = problem.terms._replace(memory=bool(start and start.terms.memory) if memory is None else bool(memory))
    chosen, updates = _options(agent, options, problem, start).within(STEPS if steps is None else steps)
    if start:
        _check_start(start, agent, terms, chosen, network, seeds)
    total = np.float32(updates + (updates_of(start) if start else 0))
    kind: Any = {"dqn": DQN, "exact": Exact}.get(agent, ActorCritic)
    aversion = np.float32(risk_aversion(drawdown_limit, drawdown_probability)) if drawdown_limit else None
    learner = kind(
        OwnOptimiser(optimiser)
        if optimiser
        else kind.own_optimiser(np.float32(chosen.learning_rate), total * chosen.gradient_steps),
        Payoff(total, aversion, terms, _reward(problem.objective, utility)),
        terms,
        chosen,
        JaxCopies.of(problem.jax_env, terms) if problem.jax_env and kind is Exact else loss or _loss(chosen),
        network,
    )
    points: list[dict[str, NDArray]] = []

    def run_of(states: list[PyTree]) -> Run:
        policies = [policy_of(learner, state) for state in states]
        return Run(agent, problem.objective, chosen, policies, _columns(points, start))

    with asking_for(device), closing(training(learner, problem, updates, settings, start)) as rounds:
        for done, states, statistics in rounds:
            require(
                np.isfinite(statistics["loss"]).all(),
                "Training diverged: the weights are no longer numbers. Check that the environment, and any utility "
                "or loss of yours, give finite numbers, or lower learning_rate.",
            )
            points.append({"seed": np.arange(seeds), "step": np.full(seeds, done * chosen.batch_steps)} | statistics)
            if callback and callback(run_of(states)):
                break
    notes = _notes(points, terms)
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return replace(run_of(states), notes=notes, training=list(map(kept_of, states)))


def _options(agent: str, given: dict[str, Any], problem: Task, start: Run | None) -> Any:
    kind = AGENTS[agent]
    options = sort_keywords(given, kind)[0]
    if start and start.options and start.agent == agent:
        options = asdict(start.options) | {"rollout_steps": kind.rollout_steps} | options
    if problem.vector:
        count = problem.vector.num_envs
        require(given.get("environments", count) == count, f"The vector holds {count} environments. Leave that out.")
        longer = kind.rollout_steps * max(kind.environments // count, 1)  # so that a batch is about as large
        options |= {"environments": count, "rollout_steps": given.get("rollout_steps", longer)}
    return kind(**options)


def _check_start(
    start: Run, agent: str, terms: EnvTerms, options: LearnerOptions, network: MakeNetwork | None, seeds: int
) -> None:
    require(start.agent == agent, f"start was learned by {start.agent}. Go on with that, or leave start out.")
    require(
        start.terms.fits(terms) and start.terms.observations == terms.observations,
        "start learned on other observations or actions. Give an environment with the same spaces.",
    )
    require(len(start.policies) in (1, seeds), f"start has {len(start.policies)} seeds. Leave seeds out.")
    shape = start.options and (start.terms.memory, start.options.widths, start.options.activation)
    require(
        shape == (terms.memory, options.widths, options.activation) and start.has_own_network == bool(network),
        "start has another network. Leave memory, widths and activation out, and give any network= again.",
    )


def _columns(points: list[dict[str, NDArray]], start: Run | None) -> dict[str, NDArray]:
    """The curves, seed by seed, after any that they go on from."""
    tables = {name: np.array([point[name] for point in points]).T for name in points[0]}
    ends = tables.pop("episode_ends")
    first = {name: tables[name] for name in ("seed", "step", "growth", "ruin", "mean_return")}
    tables = first | {"episode_steps": 1 / np.where(ends > 0, ends, np.nan)} | tables
    if start:
        earlier = start.curves.reindex(columns=list(tables))
        tables["step"] = tables["step"] + earlier["step"].max()
        for name, table in tables.items():
            old = table[:, :1] if name == "seed" else earlier[name].to_numpy().reshape(len(start.policies), -1)
            tables[name] = np.hstack([np.broadcast_to(old, (len(table), len(earlier) // len(start.policies))), table])
    return {name: table.ravel() for name, table in tables.items()}


def _notes(points: list[dict[str, NDArray]], terms: EnvTerms) -> list[str]:
    """What the last steps showed that the policy has not achieved."""
    ends = np.array([point["step"][0] for point in points])
    steps = np.diff(ends, prepend=0) * (ends > (1 - LATELY) * ends[-1])

    def lately(name: str) -> NDArray:
        return steps @ np.array([point.get(name, 0 * point["ruin"]) for point in points], float) / steps.sum()

    notes, ruin = [], lately("policy_ruin")
    # Probes that are ruined beside a safe action are now and then mistaken for it.
    if not terms.points and (ruin > (0 if terms.actions.discrete else lately("ruin") / 4)).any():
        notes.append(
            f"The policy can still be ruined: late in training it was, about once in {1 / ruin.max():,.0f} steps, so "
            "its growth is −∞. No policy that avoids ruin was found, and this is the rarest that it was made."
        )
    if ((lately("drawdown_weight") > 0.9) & (lately("drawdown_breach") > 0)).any():
        notes.append(
            "The policy may break the drawdown limit. None that keeps to it was found, and this is the nearest."
        )
    return notes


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
