"""What the vector environments share."""

from typing import Any, TypeAlias

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from compoundrl.core.errors import require

Stepped: TypeAlias = tuple[NDArray, NDArray, NDArray, NDArray, dict[str, Any]]


class Batch(VectorEnv):
    """Many episodes as arrays. One that has ended begins anew on the next step, which ignores its action."""

    def __init__(self, num_envs: int, observation: gymnasium.Space, action: gymnasium.Space) -> None:
        require(num_envs >= 1, f"num_envs is {num_envs}. Give at least 1.")
        self.num_envs = num_envs
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": []}
        self.single_observation_space, self.single_action_space = observation, action
        self.observation_space = batch_space(observation, num_envs)
        self.action_space = batch_space(action, num_envs)
        self._ended: NDArray[np.bool_] | None = None

    def _to_reset(self, options: dict[str, Any] | None) -> NDArray[np.bool_]:
        """The episodes that a reset begins anew: all, or those in Gymnasium's `reset_mask`."""
        mask = None if self._ended is None else (options or {}).get("reset_mask")
        chosen = np.ones(self.num_envs, bool) if mask is None else np.asarray(mask, bool)
        self._ended = ~chosen if self._ended is None else self._ended & ~chosen
        return chosen
