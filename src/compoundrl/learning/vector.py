"""A Gymnasium vector environment, as copies of one environment."""

from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import iterate
from numpy.typing import NDArray

from compoundrl.learning.copies import EnvTerms, Outcome, PythonCopies, Seen, mask_in


class VectorCopies(PythonCopies):
    """Gymnasium's own vectors, unwrapped, are reset and seeded copy by copy, as `GymCopies` are.

    Wrappers and other vectors may not heed a partial reset, so they are seeded once and left to reset themselves.
    """

    def __init__(self, env: VectorEnv, terms: EnvTerms, entropy: list[int], owned: bool) -> None:
        super().__init__(env.num_envs, terms, entropy)
        self.env, self._owned, self._resetting = env, owned, np.zeros(env.num_envs, bool)
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._is_steered = isinstance(env, SyncVectorEnv | AsyncVectorEnv) or self._mode == AutoresetMode.DISABLED

    def step(self, actions: Any) -> tuple[Seen, Outcome]:
        space = self.env.single_action_space
        batch, rewards, terminated, truncated, info = self.env.step(np.asarray(actions, space.dtype))
        before, played, over = self._seen(), ~self._resetting, np.asarray(terminated) | np.asarray(truncated)
        following = seen = self._saw(batch, info)
        declared = np.zeros(len(self), bool) | info.get("_return", "return" in info)
        returns = np.where(declared, info.get("return", 0), rewards)
        if "final_obs" in info:  # those that ended have begun anew already
            last = info["final_info"]
            returns = np.where(last.get("_return", False), last.get("return", 0), returns)
            declared |= last.get("_return", False)
            rows = seen.rows.copy()
            rows[over] = self.terms.observations.rows(list(info["final_obs"][over]))
            following = Seen(rows, before.mask)
        outcome = self._outcome(returns * played, following, np.asarray(terminated), over, declared)
        if self._is_steered:
            return self._continued(outcome)
        self._resetting = over & (self._mode == AutoresetMode.NEXT_STEP)
        return seen, outcome._replace(ended=over | outcome.ruined | ~played, played=played)

    def close(self) -> None:
        if self._owned:
            self.env.close()

    def _begin(self, which: NDArray[np.bool_], seeds: list[int]) -> None:
        self._resetting = np.zeros(len(self), bool)
        seed: Any = seeds if isinstance(self.env.unwrapped, SyncVectorEnv | AsyncVectorEnv) else seeds[0]
        self._saw(*self.env.reset(seed=seed, options=None if which.all() else {"reset_mask": which.copy()}))
        if self._is_mirrored and isinstance(self.env, SyncVectorEnv):
            self._mirror(self.env.envs, which, seeds)

    def _saw(self, batch: Any, info: dict[str, Any]) -> Seen:
        # A vector may write its next observations into the same array.
        batch = batch.copy() if isinstance(batch, np.ndarray) else batch
        self.observations = list(iterate(self.env.observation_space, batch))
        if self.terms.masked:
            masks = masks_of(self.env, self.observations, info)
            self._masks = [old if new is None else new for old, new in zip(self._masks, masks, strict=True)]
        return self._seen()


def masks_of(env: VectorEnv, observations: list, info: dict[str, Any]) -> list:
    """Each copy's action mask, or None where it gave none."""
    if (masks := mask_in(info)) is not None:
        given = info.get("_action_mask", [True] * env.num_envs)
        return [mask if is_given else None for mask, is_given in zip(masks, given, strict=True)]
    inner = env.unwrapped
    if isinstance(inner, SyncVectorEnv | AsyncVectorEnv) and inner.call("has_wrapper_attr", "action_masks")[0]:
        return list(inner.call("action_masks"))
    return list(map(mask_in, observations))
