"""A space of shares."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from compoundrl.markets.mdp import check_steps


class Simplex(spaces.Box):
    """`n` shares that sum to 1, such as a portfolio's weights. `learn` never makes one exactly 0.

    It is a `Box`, so other libraries accept it, but they do not keep to the sum.
    """

    def __init__(self, n: int, seed: int | np.random.Generator | None = None) -> None:
        check_steps(n=n)
        super().__init__(0, 1, (n,), np.float32, seed)

    def sample(self, mask: None = None, probability: None = None) -> NDArray[np.float32]:
        """Uniform over the simplex."""
        return self.np_random.dirichlet(np.ones(self.shape)).astype(np.float32)

    def contains(self, x: Any) -> bool:
        shares = np.asarray(x)
        return bool(shares.shape == self.shape and shares.min() >= 0 and abs(shares.sum() - 1) < 1e-5)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Simplex) and other.shape == self.shape

    def __repr__(self) -> str:
        return f"Simplex({self.shape[0]})"
