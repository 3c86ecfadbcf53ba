"""The gradient of growth through a pure JAX environment, with no sampled actions.

Each update plays a window of steps and differentiates its rewards. What lies beyond the window, or beyond a time
limit, is credited by a critic that learns the slope of all later rewards in the state, as in dual heuristic
programming. That gradient is the true one only if the returns are continuous in the actions, which is tested.
"""

from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree
from numpy.typing import NDArray

from compoundrl.core.books import Values
from compoundrl.core.errors import require
from compoundrl.learning.copies import CopiesState, EnvTerms, JaxCopies, Outcome, Seen
from compoundrl.learning.options import ExactOptions
from compoundrl.learning.policy import (
    MakeNetwork,
    Moments,
    NetworkPolicy,
    blank_memory,
    blank_scaler,
    input_count,
    magnitudes,
    new_network,
)
from compoundrl.learning.risk import Caution, Payoff, Played
from compoundrl.learning.rollouts import Compiled, described, either, flat
from compoundrl.learning.steps import Networks, Packed, Steady, long_mean
from compoundrl.nn.compilation import SOONER, compiled
from compoundrl.nn.networks import Architecture, uniform
from compoundrl.nn.training import Optimiser, Statistics, TrainState, as_key

INSIDE = 2e-4
"""How far a scaled action stays inside its bounds in training. On one, a root has no slope and a fee has two."""
OUT_OF_BOUNDS = 0.3
"""The pull on an output beyond its range, in units of the typical slope."""
FLOOR = 0.005
"""The share of wealth that the policy keeps at every step that it remembers, if any action would."""
KEPT, TRIED, ESCAPES = 8, 64, 4
"""The worst windows that are remembered, the changes of action tried on one, and the most that an update mends."""
PATHS, LENGTH, HALVINGS = 1024, 128, 12
"""The paths on which jumps are sought, their steps, and how often the range of their actions is halved."""


class Playing(NamedTuple):
    """Copies between two steps."""

    episodes: CopiesState
    memory: Values


class Window(NamedTuple):
    """Where copies begin, and the keys of all their luck: enough to play the same steps under another policy."""

    start: Playing
    keys: Array


class Steps(NamedTuple):
    """On the axes (steps, copies)."""

    seen: Seen
    outputs: Array
    outcome: Outcome
    after: Playing
    """Before any reset."""


class Edges(NamedTuple):
    """In place of `risk.Ruins`. A learner that can play a ruin again needs no model of where it lies."""

    edges: Array


class ExactState(NamedTuple):
    """One seed in training."""

    train: TrainState
    scaler: Moments
    caution: Caution
    replay: tuple[Playing, Window]
    """Where the copies stand, and the worst windows so far."""
    squares: tuple[Array, Array]
    """The mean square of the slope in an action, and of that in each of the state's `_numbers`."""

    @property
    def mean(self) -> tuple[Moments, Packed]:
        """The policy is the last, not an average, since that is the one that was kept from ruin."""
        return self.scaler, self.train.network.actor


class OwnBatches(eqx.Module):
    """In place of `rollouts.Compiled`, for a learner that plays inside its own gradient."""

    def start(self, *_: PyTree) -> None: ...

    def collect(self, *_: PyTree) -> tuple[None, None]:
        return None, None


class Exact(eqx.Module):
    """The policy is deterministic, and does not explore."""

    optimiser: Optimiser
    payoff: Payoff
    terms: EnvTerms = eqx.field(static=True)
    options: ExactOptions = eqx.field(static=True)
    env: JaxCopies
    network: MakeNetwork | None = eqx.field(static=True)
    group = 1

    @staticmethod
    def own_optimiser(rate: Values, steps: Values) -> Steady:
        return Steady(Networks(rate, rate), steps)

    def start(self, key: PRNGKeyArray, policy: NetworkPolicy | None) -> ExactState:
        options, terms, keys = self.options, self.terms, jax.random.split(key, 4)
        playing = Playing(*Compiled(self.env, is_mirrored=False).start(self, keys[0]))  # type: ignore[arg-type]
        size = _numbers(playing).shape[-1]
        critic = Architecture("mlp", input_count(terms), options.widths, size, options.activation).build(keys[1])
        actor = policy.network if policy else new_network(options, self.network, terms, terms.actions.outputs, keys[2])
        policy = NetworkPolicy(terms, policy.scaler if policy else blank_scaler(terms), actor)
        caution = self.payoff.start()._replace(ruins=Edges(self._ruinous_edges(policy, playing, keys[3])))  # type: ignore[arg-type]
        train = TrainState.of(Networks(Packed.of(actor), Packed.of(critic)), self.optimiser)
        replay = playing, _windows(playing, keys[3], KEPT)
        return ExactState(train, policy.scaler, caution, replay, (jnp.zeros(()), jnp.zeros(size)))

    def policy(self, state: ExactState) -> NetworkPolicy:
        return NetworkPolicy(self.terms, state.scaler, state.train.network.actor.opened(), state.caution.edges)

    def update(self, state: ExactState, batch: None, key: PRNGKeyArray) -> tuple[ExactState, Statistics]:
        (count, copies), keys = (self.options.rollout_steps, self.options.environments), jax.random.split(key)
        window, done = _windows(state.replay[0], keys[0], copies), state.scaler.batches
        zeros = jnp.zeros((count, self.terms.actions.count, copies)), jnp.zeros((count, copies, len(state.squares[1])))
        slopes, (playing, steps) = jax.grad(partial(self._growth, state, window), (0, 1), has_aux=True)(*zeros)
        by_action = flat(jnp.nan_to_num(slopes[0], posinf=0, neginf=0).swapaxes(1, 2)).T
        policy, seen, by_state, outputs = self.policy(state), flat(steps.seen), flat(slopes[1]), flat(steps.outputs).T
        squares = long_mean(state.squares, ((by_action**2).mean(), (by_state**2).mean(axis=0)), done)
        inputs, targets = policy.inputs(seen), by_state * jax.lax.rsqrt(squares[1] + 1e-30)
        # An output beyond its range is told the slope at the end of that range, or it would never come back.
        ascent = by_action - OUT_OF_BOUNDS * jnp.sqrt(state.squares[0]) * (outputs - policy.in_range(outputs))

        def loss(networks: Networks) -> tuple[Array, Statistics]:
            error = ((networks.critic.opened()(inputs).T - targets) ** 2).mean()
            return error - (ascent * networks.actor.opened()(inputs)).sum(axis=0).mean(), {"value_loss": error}

        train, statistics = state.train.step(self.optimiser, loss)
        played = Played(inputs, inputs, inputs, is_scout=False)
        caution, risks = self.payoff.updated(_unarmed(state), done, played, flat(steps.outcome), self.group, key)
        scaler = state.scaler.updated(magnitudes(seen, self.terms.observations))
        caution = caution._replace(ruins=state.caution.ruins)
        state = ExactState(train, scaler, caution, (playing, state.replay[1]), squares)
        if not self.terms.points:
            worst = _taken(window, steps.outcome.net_return.min(axis=0).argmin()[None])
            state, is_unavoidable = self._kept_from_ruin(state, worst, keys[1])
            risks["policy_ruin"] *= is_unavoidable
        return state, statistics | described(steps.outcome) | risks

    def play(
        self, policy: NetworkPolicy, window: Window, offsets: Array, nudges: Array | None = None, blind: bool = False
    ) -> tuple[Playing, Steps]:
        """The window under `policy`, with `offsets`, (steps, parts, copies), added to its outputs.

        If it is `blind`, they stand in the outputs' place.
        `nudges` of the state, which are zeros, are for training. The offsets are then zeros too, and slopes discounted.
        """
        count = len(offsets)
        low, high = (policy.in_range(jnp.full((offsets.shape[1], 1), end)) for end in (-jnp.inf, jnp.inf))
        keys = jax.vmap(lambda key: jax.random.split(key, 2 * count), out_axes=1)(as_key(window.keys))

        def step(playing: Playing, given: tuple) -> tuple[Playing, Steps]:
            offset, nudge, key, fresh = given
            episodes, memory = playing if nudge is None else _nudged(playing, nudge, self.options.discount)
            seen = episodes.seen._replace(memory=memory)
            outputs = 0 * offset if blind else policy.outputs(policy.inputs(seen), None)
            moved = offset if blind else outputs.clip(low + INSIDE, high - INSIDE) + offset
            chosen = policy.kept(moved.clip(low + INSIDE, high - INSIDE) if nudge is None else moved)
            episodes, outcome = self.env.step(episodes, self.terms.actions.taken(chosen, jnp), key)
            after, anew = (
                Playing(episodes, policy.remembered(seen, chosen)),
                Playing(fresh, blank_memory(self.terms, len(key))),
            )
            return either(outcome.ended, anew, after), Steps(seen, outputs.T, outcome, after)

        return jax.lax.scan(step, window.start, (offsets, nudges, keys[:count], jax.vmap(self.env.reset)(keys[count:])))

    def _growth(
        self, state: ExactState, window: Window, offsets: Array, nudges: Array
    ) -> tuple[Array, tuple[Playing, Steps]]:
        """A sum whose gradient is that of the window's rewards and of all that follow them."""
        playing, steps = self.play(policy := self.policy(state), window, offsets, nudges)
        outcome, after, outputs = steps.outcome, flat(steps.after), steps.outputs
        returns = outcome.net_return
        returns = returns if self.terms.points else _with_slope(jnp.maximum(returns, FLOOR - 1), returns, 1.0)
        rewards = self.payoff.rewards(
            _unarmed(state), outputs, outputs, outcome._replace(net_return=returns, ruined=False)
        )
        scores = state.train.network.critic.opened()(policy.inputs(after.episodes.seen._replace(memory=after.memory)))
        is_cut = (outcome.ended.at[-1].set(True) & ~outcome.terminated).reshape(-1, 1)
        slopes = jax.lax.stop_gradient(jnp.where(is_cut, scores.T * jnp.sqrt(state.squares[1]), 0))
        return rewards.sum() + self.options.discount * (slopes * _numbers(after)).sum(), (playing, steps)

    def _ruinous_edges(self, policy: NetworkPolicy, playing: Playing, key: PRNGKeyArray) -> Array:
        """The bounds at which random corners of the action space lose nearly all more often than at the other."""
        is_high = uniform(key, 64, self.terms.actions.count, 128) < 0.5
        steps = self.play(policy, _windows(playing, key, 128), jnp.where(is_high, 4.0, -4.0))[1]
        lost = (steps.outcome.net_return[:, None] < FLOOR - 1) & (not self.terms.points)
        counts = jnp.stack([(lost & side).sum(axis=(0, 2)) for side in (~is_high, is_high)])[..., None]
        return (counts > counts[::-1]) & np.isfinite(self.terms.actions.scaled_bounds)

    def _kept_from_ruin(self, state: ExactState, new: Window, key: PRNGKeyArray) -> tuple[ExactState, Array]:
        """The policy moved until it survives the worst windows so far; and whether the `new` one cannot be survived.

        The gradient cannot do this. A ruin may be too rare to outweigh the gains, and beyond it there is no slope.
        """
        worst = jax.tree.map(lambda *both: jnp.concatenate(both), new, state.replay[1])
        still = jnp.zeros((self.options.rollout_steps, self.terms.actions.count, KEPT + 1))

        def factors(actor: Packed) -> Array:
            return 1 + self.play(self.policy(_with_actor(state, actor)), worst, still)[1].outcome.net_return.min(axis=0)

        def mended(so_far: tuple[int, Packed, Array]) -> tuple[int, Packed, Array]:
            done, actor, left = so_far
            window = _taken(worst, left.argmin()[None])
            actor, is_lost = self._escaped(_with_actor(state, actor), window, jax.random.fold_in(key, done))
            return done + 1, actor, jnp.where(jnp.isinf(left).at[left.argmin()].set(is_lost), jnp.inf, factors(actor))

        first = 0, state.train.network.actor, factors(state.train.network.actor)
        _, actor, left = jax.lax.while_loop(lambda now: (now[0] < ESCAPES) & (now[2].min() < FLOOR), mended, first)
        replay = state.replay[0], _taken(worst, jnp.argsort(left)[:KEPT])
        return _with_actor(state, actor)._replace(replay=replay), jnp.isinf(left[0]) | (left[0] <= 0)

    def _escaped(self, state: ExactState, window: Window, key: PRNGKeyArray) -> tuple[Packed, Array]:
        """The actor moved by the least of some random changes that survive one `window`; and whether none does."""
        count, parts, policy = self.options.rollout_steps, self.terms.actions.count, self.policy(state)
        steps = self.play(policy, window, jnp.zeros((count, parts, 1)))[1]
        returns, moment = steps.outcome.net_return, np.arange(count)[:, None]
        # A change lasts for the fatal step alone, or for all the steps up to it.
        lasting = (moment == returns.argmin()) | ((moment < returns.argmin()) & (np.arange(TRIED) % 3 == 0))
        changes = uniform(key, parts, TRIED, lowest=-1) * np.geomspace(0.005, 4, TRIED, dtype=np.float32)
        offsets = lasting[:, None] * changes
        tried = self.play(policy, _taken(window, np.zeros(TRIED, int)), offsets)[1].outcome.net_return
        left = 1 + jnp.where(moment <= returns.argmin(), tried, 0).min(axis=0)
        survives = jnp.where((left >= FLOOR).any(), left >= FLOOR, (left > 0) & (returns.min() <= -1))
        offset = offsets[..., jnp.where(survives, (offsets**2).sum(axis=(0, 1)), jnp.inf).argmin()].T
        outputs, inputs = steps.outputs[:, 0].T, policy.inputs(flat(steps.seen))
        change = (policy.in_range(policy.in_range(outputs) + offset) - outputs) * ((offset != 0) & survives.any())
        # Newton's step for the outputs' movement along `change`.
        actor = state.train.network.actor
        slope = jax.grad(lambda actor: (actor.opened()(inputs) * change).sum())(actor).vector
        size = (change**2).sum() / (slope @ slope + 1e-30)
        return jax.tree.map(lambda vector: vector + size * slope, actor), ~survives.any()


def require_continuous(learner: Exact, state: ExactState, key_data: NDArray) -> None:
    """Refuse returns that jump as the actions change, or whose derivative is not their slope."""
    jump, wrong = _faults(learner, state, key_data)
    remedy = "The gradient through the environment would mislead. Use agent='ppo', which only samples it."
    require(
        not jump,
        f"With the same luck, a return jumps by {float(jump):.2g} as the actions change a little: an action moves the "
        f"odds, crosses a threshold or is rounded. {remedy}",
    )
    require(
        wrong < 0.25,
        f"On {float(wrong):.0%} of the steps the return's derivative is no number, or differs from its finite "
        f"differences, as behind a stop_gradient. {remedy}",
    )


@partial(compiled, **SOONER)
def _faults(learner: Exact, state: ExactState, key_data: NDArray) -> tuple[Array, Array]:
    """The largest jump that is found, and the share of steps whose derivative is wrong.

    Each path keeps its luck while its actions move along a line near the policy's. The half of the line that the
    derivative explains worse is halved again and again. A kink's error shrinks with it, and a jump's stays.
    """
    keys, policy = jax.random.split(as_key(key_data)), learner.policy(state)
    window = _windows(state.replay[0], keys[1], PATHS)
    first, last = 1.5 * uniform(keys[0], 2, learner.terms.actions.count, PATHS, lowest=-1)
    own = policy.in_range(learner.play(policy, window, jnp.zeros((LENGTH, *first.shape)))[1].outputs.swapaxes(1, 2))

    def returns(place: Array) -> Array:
        return learner.play(policy, window, own + first + place * (last - first), blind=True)[1].outcome.net_return

    def errors(low: Array, high: Array, width: Values) -> tuple[Array, Array]:
        """The change between two ends, each a return and its derivative, and what of it they leave unexplained."""
        is_low = (jnp.minimum(low[0], high[0]) < -0.95) & (not learner.terms.points)
        counts = jnp.cumsum(is_low, axis=0) == is_low  # what follows a ruin, or nearly one, may change abruptly
        change = jnp.where(counts, high[0] - low[0], 0)
        return abs(change), abs(change - jnp.where(counts, width * (low[1] + high[1]) / 2, 0))

    def halved(done: Array, so_far: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        """The first two rounds find the ends themselves."""
        (start, low, high), width = so_far, 2.0 ** -(done - 1.0)
        place = jnp.where(done < 2, done, start + width)
        middle = jnp.stack(jax.jvp(returns, (place,), (jnp.ones(PATHS),)))
        below, above = (jnp.nan_to_num(errors(*ends, width)[1]).max(axis=0) for ends in ((low, middle), (middle, high)))
        upper = jnp.where(done < 2, done == 0, above > below)
        return jnp.where(upper, place, start), jnp.where(upper, middle, low), jnp.where(upper, high, middle)

    blank, width = jnp.zeros((2, LENGTH, PATHS)), 2.0**-HALVINGS
    _, low, high = jax.lax.fori_loop(0, HALVINGS + 2, halved, (jnp.zeros(PATHS), blank, blank))
    (change, error), slope = errors(low, high, width), jnp.maximum(abs(low[1]), abs(high[1]))
    rounding = 1e-6 + 1e-5 * abs(low[0])
    is_jump = change > 4 * width * (slope + jnp.nanmean(jnp.where(change > 0, slope, jnp.nan))) + rounding
    is_wrong = ~(error <= change / 4 + width * abs(high[1] - low[1]) + rounding) & (low[0] > -0.95)
    return (change * is_jump).max(), is_wrong.sum() / jnp.maximum((is_wrong | (change > rounding)).sum(), 1)


def _taken(tree: PyTree, copies: Array | NDArray) -> PyTree:
    return jax.tree.map(lambda table: table[copies], tree)


def _windows(playing: Playing, key: PRNGKeyArray, count: int) -> Window:
    """So many, from where the copies stand in turn."""
    copies = np.arange(count) % len(playing.episodes.steps_left)
    return Window(_taken(playing, copies), jax.random.key_data(jax.random.split(key, count)))


def _with_actor(state: ExactState, actor: Packed) -> ExactState:
    return state._replace(train=state.train._replace(network=state.train.network._replace(actor=actor)))


def _unarmed(state: ExactState) -> Caution:
    return state.caution._replace(ruins=None)


def _numbers(playing: Playing) -> Array:
    """All that can have a slope, as a row for each copy."""
    return jnp.hstack([one.reshape(len(one), -1) for one in jax.tree.leaves(eqx.filter(playing, eqx.is_inexact_array))])


def _nudged(playing: Playing, nudge: Array, discount: float) -> Playing:
    """The same, with the slopes in its `_numbers` going to `nudge` too."""
    numbers, rest = eqx.partition(playing, eqx.is_inexact_array)
    leaves, structure = jax.tree.flatten(numbers)
    parts = jnp.split(nudge, np.cumsum([one[0].size for one in leaves])[:-1], axis=1)
    moved = [_with_slope(one, one + part.reshape(one.shape), discount) for one, part in zip(leaves, parts, strict=True)]
    return eqx.combine(jax.tree.unflatten(structure, moved), rest)


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _with_slope(value: Array, source: Array, share: float) -> Array:
    """`value`, with a `share` of its gradient going to `source`. One that is no number, as after a ruin, is dropped."""
    return value


_with_slope.defvjp(
    lambda value, source, share: (value, None),
    lambda share, _, slope: (None, jnp.where(jnp.isfinite(slope), share * slope, 0)),
)
