"""`compoundrl.gym.agent`: any learner of Gymnasium environments, as the agent of a study."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from threading import Lock
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from compoundrl.books.history import History, Observations
from compoundrl.core import books
from compoundrl.core.errors import InputError, require
from compoundrl.data.features import LIMIT, Scaler
from compoundrl.gym.prices import PriceEnv, PriceVectorEnv
from compoundrl.gym.stepping import checked_shares, level_reader
from compoundrl.gym.tape import Tape, TapeOptions, levels_of, observations_of
from compoundrl.learning.copies import Seen
from compoundrl.learning.run import Episode, Run
from compoundrl.settings.fields import check_ranges
from compoundrl.settings.study import Settings
from compoundrl.strategies.agent import Fit, State, prefixed, under
from compoundrl.strategies.function import failure

Train: TypeAlias = Callable[[Callable[..., Any], int], Any]
Act: TypeAlias = Callable[[NDArray], Any]
_training = Lock()
"""Folds train one at a time. Libraries such as PyTorch seed one generator for all threads."""


def agent(train: Train, **options: Any) -> "GymAgent":
    """An agent for `compoundrl.study`, which calls `train(make_env, seed)` for each fold and trades what it returns.

    `make_env()` gives `compoundrl/Prices-v0` on the fold's training bars, at the study's costs and limits. The policy
    is a `Run`, a model with Stable-Baselines3's `predict`, an object whose `episode()` gives a fresh function from an
    observation to its action, or such a function itself. The `options` are `levels`, `continuous` and `episode_bars`.
    """
    require(callable(train), f"train is {train!r}. Give a function: train(make_env, seed) returns the policy.")
    unknown = options.keys() - {"levels", "continuous", "episode_bars"}
    require(
        not unknown,
        f"gym.agent takes levels, continuous and episode_bars. Give {', '.join(sorted(unknown))} to the study.",
    )
    return GymAgent(train, **options)


@dataclass(frozen=True)
class GymAgent:
    """It shows its policy one bar at a time, as the environment would."""

    train: Any = None
    levels: int | None = None
    """One asset's action is one of this many evenly spaced positions. Default: 5."""
    continuous: bool = False
    """The action is each asset's share of its largest position, as it always is for several assets."""
    episode_bars: int = 256
    """A training episode is this many decisions, from a random bar."""
    unsaved: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """The policies that are not arrays, by the `id` in their fits' details."""

    is_causal = True

    def __post_init__(self) -> None:
        replace(self._layout, episode_bars=self.episode_bars)  # checks their types
        check_ranges(self, episode_bars=(1, 10**9))

    @property
    def __name__(self) -> str:
        return getattr(self.train, "__name__", "train").strip("<>")

    @property
    def __wrapped__(self) -> Train:
        return self.train

    def fit(self, past: History, settings: Settings, seed: int) -> Fit:
        """What `train` makes of `past`."""
        scaler = past.scaler()
        whole = Tape.of(past, settings, scaler, self._layout)

        def make_env(num_envs: int | None = None, *, render_mode: None = None, **span: Any) -> Any:
            """`span` may hold `start`, `stop` and `episode_bars`. With `num_envs`, this is a vector environment."""
            tape = laid_out(**span)
            return PriceEnv(tape) if num_envs is None else PriceVectorEnv(num_envs, tape)

        @cache
        def laid_out(**span: Any) -> Tape:
            require(
                span.keys() <= {"start", "stop", "episode_bars"},
                "make_env takes num_envs, start, stop and episode_bars. Give levels and continuous to gym.agent, "
                "and costs and limits to the study.",
            )
            layout = replace(self._layout, **span)
            tape = whole if layout == self._layout else Tape.of(past, settings, scaler, layout)
            return tape if "episode_bars" in span else tape.in_episodes(self.episode_bars)

        try:
            with _training:
                policy = self.train(make_env, seed)
        except InputError:
            raise
        except Exception as error:
            raise failure(f"{self.__name__} failed on {len(past):,} bars", error) from error
        policy = policy.run if isinstance(policy, Episode) else policy
        terms = repr((settings, seed, self._layout, self.episode_bars)).encode()
        details: dict[str, Any] = {"id": hashlib.sha256(terms + whole.observations.tobytes()).hexdigest()[:16]}
        tensors, findings = scaler.tensors(), list(policy.notes if isinstance(policy, Run) else ())
        if settings.seeds not in (1, Settings.seeds):
            findings.append("train is called once a fold, whatever --seeds is. Combine several seeds inside it.")
        if isinstance(policy, Run):
            stored, described = replace(policy, training=()).stored()
            if not described["own_network"]:
                tensors, details["run"] = tensors | prefixed("run", stored), described
        if "run" not in details:
            self.unsaved[details["id"]] = policy
        model = policy.agent if isinstance(policy, Run) else getattr(policy, "__name__", type(policy).__name__)
        fit = Fit(model.strip("<>"), tensors, findings=findings, details={"gymnasium": details})
        self.decide(fit, past.observed(len(past)), len(past) - 1, np.zeros(past.assets), settings, {})  # fail early
        return fit

    def decide(
        self, fit: Fit, seen: Observations, start: int, holding: NDArray, settings: Settings, state: State
    ) -> NDArray:
        """The policy's positions. Each new policy begins an episode of its own."""
        name = np.frombuffer(fit.details["gymnasium"]["id"].encode(), np.uint8)
        kept = state.copy() if np.array_equal(state.get("id", ()), name) else {}
        policy, position_of = self._policy(fit), self._reader(settings, seen.assets)
        rows = observations_of(seen.cut(slice(start, None)), Scaler.restore(fit.tensors))
        earlier = kept.get("rows", rows[:0])
        positions = np.empty((len(rows), seen.assets))
        try:
            if isinstance(policy, Run):
                episode = Episode(policy)
                episode.memories = [kept[key] for key in sorted(kept) if key.startswith("memory/")]
                act: Act = lambda row: episode.decide(Seen(row[None], None))[0]  # noqa: E731
            else:  # whatever it remembers cannot be stored, so it is shown the latest observations again
                act = _acting(policy)
                for row in earlier:
                    act(row.copy())
            for bar, row in enumerate(rows, start):
                row[-seen.assets :] = np.clip(holding / settings.highest, -LIMIT, LIMIT)
                position = position_of(act(row.copy())) * seen.live[bar]
                position *= settings.gross_limit / max(abs(position).sum(), settings.gross_limit)
                positions[bar - start] = position
                if bar + 1 < len(seen):
                    holding = np.where(seen.filled[bar + 1], books.drift(position, seen.since_fill[bar + 1]), holding)
        except Exception as error:
            raise InputError(
                f"The policy from {self.__name__} cannot trade ({type(error).__name__}: {error}). Return one that "
                "takes make_env()'s own observations and gives its actions, with any wrapper's work done inside it."
            ) from error
        state.clear()
        if isinstance(policy, Run):
            state.update(
                {f"memory/{at:03}": np.array(one) for at, one in enumerate(episode.memories) if one is not None}
            )
        else:
            state["rows"] = np.vstack([earlier, rows])[-self.episode_bars :]
        state["id"] = name
        return positions

    @property
    def _layout(self) -> TapeOptions:
        return TapeOptions(levels=self.levels, continuous=self.continuous)

    def _policy(self, fit: Fit) -> Any:
        details = fit.details["gymnasium"]
        if "run" in details:
            return Run.restored(under("run", fit.tensors), details["run"])
        require(
            details["id"] in self.unsaved,
            f"The policy, {fit.model}, is not saved: only pickling could keep it, and loading a pickle runs code. Call "
            "signal on the result of the study itself, in the process that trained it. To save and follow a policy, "
            "return a run of compoundrl.learn with its built-in network.",
        )
        return self.unsaved[details["id"]]

    def _reader(self, settings: Settings, assets: int) -> Callable[[Any], NDArray]:
        """From an action to the positions that it asks for."""
        if (levels := levels_of(self._layout, settings, assets)) is not None:
            choice = level_reader(len(levels), None)
            return lambda action: levels[[choice(action)]]
        least = -1.0 if settings.short else 0.0
        return lambda action: np.atleast_1d(checked_shares((assets,), action)).clip(least, 1) * settings.highest


@dataclass(frozen=True)
class SavedGymAgent(GymAgent):
    """Without its `train`, which is code and so was not saved, it goes on with the policy that it has."""

    def refit(self, earlier: Fit, past: History, settings: Settings) -> Fit:
        return earlier


def _acting(policy: Any) -> Act:
    """A function from an observation to its action, for one episode."""
    if hasattr(policy, "episode"):
        return policy.episode()
    if not hasattr(policy, "predict"):
        require(callable(policy), f"it is {policy!r}, and no run, model or function")
        return policy
    memory, scaled = None, getattr(policy, "get_vec_normalize_env", lambda: None)()

    def act(observation: NDArray) -> Any:
        nonlocal memory
        observation = scaled.normalize_obs(observation) if scaled else observation
        action, memory = policy.predict(
            observation, **({} if memory is None else {"state": memory}), deterministic=True
        )
        return action

    return act
