"""Gymnasium's spaces as a learner sees them: an observation is a row of numbers, and so is a continuous action."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from compoundrl.core.books import Values
from compoundrl.core.errors import InputError, require
from compoundrl.gym.simplex import Simplex

MOST_INPUTS, MOST_ACTIONS = 20_000, 4096
LOGITS, WIDEST_LOGIT = 3.0, 6.0
"""A scaled action of 1 is this logit on a simplex. The bound keeps every share far above float32's rounding."""


@dataclass(frozen=True)
class ObservationSpace:
    """The columns of a flattened observation."""

    counts: tuple[int, ...]
    """How many values each column can take; 0 for a continuous one."""
    starts: tuple[int, ...]
    positive: tuple[int, ...]
    """The continuous columns that cannot be negative."""
    shape: tuple[int, ...] | None
    """Of one observation. None for a Tuple or a Dict, which are not batched."""
    horizon: int | None = None
    """A finite one adds a last column, the steps left."""

    @classmethod
    def of(cls, space: spaces.Space) -> Self:
        """From a Box, Discrete, MultiDiscrete or MultiBinary space, or any Tuple or Dict of them."""
        counts, starts, positive = np.concatenate([_columns(part) for part in _leaves(space)], axis=1).tolist()
        return cls(tuple(counts), tuple(starts), tuple(np.flatnonzero(positive).tolist()), space.shape)

    def with_horizon(self, horizon: int | None) -> Self:
        """With the column of steps left, if there is a `horizon`."""
        if self.horizon or not horizon:
            return self
        return replace(self, counts=(*self.counts, 0), starts=(*self.starts, 1), horizon=horizon)

    @property
    def columns(self) -> int:
        """Those that the environment gives."""
        return len(self.counts) - bool(self.horizon)

    @property
    def inputs(self) -> int:
        """How many inputs a network has: see `Policy.inputs`."""
        inputs = sum(count or 1 for count in self.counts) + len(self.positive)
        require(
            inputs <= MOST_INPUTS,
            f"An observation makes {inputs:,} inputs, and a network takes {MOST_INPUTS:,}. Give fewer as a Box, "
            "or for discrete ones use agent='q'.",
        )
        return inputs

    def rows(self, observations: Any) -> NDArray[np.float32]:
        """One observation or a list of them, as (observations, columns). Beyond float32's range, its ends."""
        if self.shape is None:
            observations = np.concatenate([np.ravel(part) for part in _leaves(observations)])
        rows = np.asarray(observations, float)
        if not rows.size or rows.size % self.columns or np.isnan(rows).any():
            raise InputError(f"An observation is {self.columns} numbers, and this is {rows}. Keep to its space.")
        return rows.reshape(-1, self.columns).clip(-1e38, 1e38).astype(np.float32)

    def checked_rows(self, observations: Any) -> NDArray[np.float32]:
        """`rows`, in which each discrete column holds one of its values."""
        rows = self.rows(observations)
        if any(counts := self.counts[: self.columns]):
            places = rows - self.starts[: self.columns]
            if not (np.equal(counts, 0) | ((places >= 0) & (places < counts) & (places % 1 == 0))).all():
                raise InputError(f"The observation {observations} is outside its space. Give one that is in it.")
        return rows

    def timed(self, rows: NDArray, step: int) -> NDArray:
        """`rows` as a policy takes them at this `step` of an episode."""
        rows = rows[:, : self.columns]
        return np.insert(rows, self.columns, max(self.horizon - step, 1), axis=1) if self.horizon else rows

    def as_given(self, rows: NDArray) -> list:
        """The observations again, where they are one array each."""
        given = rows[:, : self.columns].reshape(len(rows), *(self.shape if self.shape is not None else [-1]))
        return list(given.astype(int) if all(self.counts[: self.columns]) else given)


@dataclass(frozen=True)
class ActionSpace:
    """Discrete actions are numbered from 0. Continuous ones are scaled so that their bounds are −1 and 1."""

    shape: tuple[int, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    discrete: bool
    simplex: bool = False
    """Whether the parts are shares, which a softmax makes of the scaled ones."""

    @classmethod
    def of(cls, space: spaces.Space) -> Self:
        """From a Box, Simplex, Discrete, MultiDiscrete or MultiBinary space."""
        if isinstance(space, spaces.Box) and space.dtype is not None and space.dtype.kind == "f":
            low, high = (tuple(end.ravel().tolist()) for end in (space.low, space.high))
            return cls(space.shape, low, high, False, isinstance(space, Simplex))
        require(
            isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary),
            f"The actions are {space}. Give a Box of floats, Discrete, MultiDiscrete or MultiBinary.",
        )
        counts, starts, _ = _columns(space)
        actions = cls(space.shape or (), tuple(starts.tolist()), tuple((starts + counts - 1).tolist()), True)
        require(
            actions.count <= MOST_ACTIONS,
            f"There are {actions.count:,} actions, and the limit is {MOST_ACTIONS:,}. Give fewer, or a Box.",
        )
        return actions

    @property
    def count(self) -> int:
        """Of discrete actions, or of a continuous one's parts."""
        return math.prod(self._counts) if self.discrete else len(self.low)

    @property
    def outputs(self) -> int:
        """Of a policy's network: see `Policy.read`."""
        return self.count + 2 * (self.discrete and self.count > 3)

    @cached_property
    def _counts(self) -> tuple[int, ...]:
        return tuple(int(high - low) + 1 for low, high in zip(self.low, self.high, strict=True))

    @property
    def scaled_bounds(self) -> tuple[NDArray, NDArray]:
        """As columns. A part that lacks a bound is not scaled."""
        centre, reach = self._scale
        low, high = ((self._bounds - centre) / reach * (WIDEST_LOGIT / LOGITS if self.simplex else 1))[..., None]
        return low, high

    def taken(self, chosen: Values, xp: Any) -> Values:
        """The environment's actions, on a first axis, from numbers or from scaled ones as (parts, batch)."""
        if self.discrete:
            parts = xp.stack(xp.unravel_index(chosen, self._counts), axis=-1) + np.array(self.low, np.int32)
        elif self.simplex:
            odds = xp.exp(xp.clip(LOGITS * chosen.T, -WIDEST_LOGIT, WIDEST_LOGIT))
            parts = odds / odds.sum(axis=1, keepdims=True)
        else:
            centre, reach = self._scale
            parts = xp.minimum(xp.maximum(centre + reach * chosen.T, self._bounds[0]), self._bounds[1])
        return parts.reshape(len(parts), *self.shape)

    def as_given(self, actions: NDArray) -> list:
        """Each action as Gymnasium's `contains` wants it."""
        return actions.tolist() if self.discrete and not self.shape else list(actions)

    def checked_masks(self, masks: Any, copies: int, xp: Any = np) -> NDArray[np.bool_]:
        """As (copies, actions).

        An action of several parts may have a mask for each part, in a tuple as Gymnasium's or end to end as
        sb3-contrib's. Only if that does not fit is it a mask of every combination.
        """
        if isinstance(masks, list) and isinstance(masks[0], np.ndarray) and masks[0].dtype != object:
            flat = xp.asarray(masks)
        else:
            flat = xp.concatenate([xp.ravel(xp.asarray(part)) for part in _leaves(masks)])
        sizes = [sum(self._counts), self.count, len(self.low) * (max(self._counts) == 2)] if self.discrete else []
        if flat.size / copies not in sizes:
            raise InputError(f"An action mask is one True or False for each discrete action, and this is {masks}.")
        flat, kind = flat.reshape(copies, -1), sizes.index(flat.size // copies)
        if kind == 1 or sizes[0] == flat.shape[1] == self._counts[0]:
            return flat.astype(bool)
        choices = np.transpose(np.unravel_index(np.arange(self.count), self._counts))
        if kind == 2:  # Gymnasium's for MultiBinary: a part must be 0, must be 1, or with 2 is free
            return ((flat[:, None] == choices) | (flat[:, None] == 2)).all(axis=-1)
        return flat[:, choices + np.cumsum([0, *self._counts[:-1]])].all(axis=-1)

    @cached_property
    def _bounds(self) -> NDArray[np.float32]:
        """Rounded inwards, since the float32 nearest to a float64 bound may lie beyond it."""
        exact = np.array([self.low, self.high])
        with np.errstate(over="ignore"):
            rounded = exact.astype(np.float32)
        return np.where([rounded[0] < exact[0], rounded[1] > exact[1]], np.nextafter(rounded, rounded[::-1]), rounded)

    @cached_property
    def _scale(self) -> tuple[NDArray, NDArray]:
        low, high = np.array([self.low, self.high])
        bounded = (low > -1e30) & (high < 1e30) & (high > low)  # some write float32's largest number for none
        ends = np.where(bounded, [low, high], np.clip(0, low, high) + np.array([[-1], [1]]))
        return ends.mean(axis=0).astype(np.float32), (np.ptp(ends, axis=0) / 2).astype(np.float32)


def _leaves(tree: Any) -> Iterator[Any]:
    """The parts of a space or of an observation, in one order."""
    if isinstance(tree, Mapping | spaces.Dict):
        tree = [tree[key] for key in sorted(tree.keys())]
    if isinstance(tree, list | tuple | spaces.Tuple) or (isinstance(tree, np.ndarray) and tree.dtype == object):
        for part in tree:
            yield from _leaves(part)
    else:
        yield tree


def _columns(space: spaces.Space) -> NDArray[np.int64]:
    """Rows of counts, of first values, and of whether a column is continuous and never negative."""
    if isinstance(space, spaces.Discrete):
        return np.array([[space.n], [space.start], [0]])
    if isinstance(space, spaces.MultiDiscrete):
        return np.array([space.nvec.ravel(), space.start.ravel(), 0 * space.nvec.ravel()], np.int64)
    if isinstance(space, spaces.MultiBinary):
        return np.tile([[2], [0], [0]], math.prod(space.shape))
    if isinstance(space, spaces.Box):
        return np.outer([0, 0, 1], space.low >= 0)
    raise InputError(f"A learner cannot read {space}. Give Box, Discrete, MultiDiscrete or MultiBinary spaces.")
