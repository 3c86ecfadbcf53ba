"""Many seeds of a learner as one."""

import equinox as eqx
import jax
from jaxtyping import PRNGKeyArray, PyTree

from compoundrl.nn.training import Learner, Statistics


class SideBySide(eqx.Module):
    """States and batches have a first axis of seeds. One episode alone would leave a core idle."""

    learner: Learner
    seeds: int = eqx.field(static=True)

    def start(self, key: PRNGKeyArray) -> PyTree:
        """Every seed's state before training."""
        return jax.vmap(lambda one: self.learner.start(one))(jax.random.split(key, self.seeds))

    def update(self, state: PyTree, batch: PyTree, key: PRNGKeyArray) -> tuple[PyTree, Statistics]:
        """Every seed's update on its own batch."""
        return jax.vmap(lambda *one: self.learner.update(*one))(state, batch, jax.random.split(key, self.seeds))
