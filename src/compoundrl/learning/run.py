"""What `learn` gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from safetensors import SafetensorError

from compoundrl.core.errors import InputError, require
from compoundrl.core.objective import Objective
from compoundrl.learning.copies import EnvTerms, Seen, mask_in
from compoundrl.learning.options import AGENTS, LearnerOptions
from compoundrl.learning.policy import (
    MakeNetwork,
    NetworkPolicy,
    OwnNetwork,
    TablePolicy,
    blank_memory,
    blank_scaler,
    new_network,
)
from compoundrl.nn.compilation import bound, unstacked
from compoundrl.rl.prices.trading import from_tensors, tensor_shapes, to_tensors
from compoundrl.storage.encoding import packed, unpacked
from compoundrl.storage.folder import path_of, sha256, steady, write_files, written_hashes

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

FILE, FORMAT = "run.safetensors", 2


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """A policy for each seed, and how they were learned. Several seeds act by the mean of their outputs."""

    agent: str
    objective: Objective
    options: LearnerOptions | None
    policies: Sequence[NetworkPolicy | TablePolicy]
    _columns: dict[str, NDArray]
    notes: Sequence[str] = ()
    """What the user must know of the policy, such as that it can still be ruined."""
    training: Sequence[Mapping[str, NDArray]] = ()
    """For each seed, the rest of what `learn(start=...)` goes on from."""

    @cached_property
    def curves(self) -> pd.DataFrame:
        """A row for each `seed` and `step`."""
        return pd.DataFrame(self._columns)

    @property
    def terms(self) -> EnvTerms:
        """The spaces and the bet fraction that were learned with."""
        return self.policies[0].terms

    @property
    def has_own_network(self) -> bool:
        """Whether the network is the user's, which must be given again to load it or to go on."""
        return isinstance(getattr(self.policies[0], "network", None), OwnNetwork)

    @property
    def seeds(self) -> list[Self]:
        """Each seed as a run of its own."""
        columns = ({name: rows[name].to_numpy() for name in rows} for _, rows in self.curves.groupby("seed"))
        return [
            replace(self, policies=[self.policies[index]], _columns=own, training=self.training[index : index + 1])
            for index, own in enumerate(columns)
        ]

    def act(self, observation: Any, mask: Any = None, step: int = 0) -> Any:
        """The action without exploration, or for observations on a first axis the actions.

        `mask` says which discrete actions are allowed. `step` matters only for a table or MDP with a finite horizon.
        """
        require(not self.terms.memory, "This policy remembers. Take act = run.episode() at each episode's start.")
        return Episode(self, step)(observation, mask)

    def episode(self) -> "Episode":
        """A fresh function from an observation, and any mask, to the action. It is for one episode."""
        return Episode(self)

    def greedy(self, seen: Seen, step: int) -> NDArray:
        """The actions for flattened observations, with nothing remembered."""
        return Episode(self, step).decide(seen)

    @cached_property
    def _decide(self) -> Callable[..., tuple[jax.Array, list]]:
        return bound(_greedy, list(self.policies))

    def plot(self, curve: str | None = None) -> "Figure":
        """A curve, by default the first, with a line for each seed."""
        from compoundrl.report.plots import curves_figure

        return curves_figure(self.curves, curve)

    def save(self, folder: str | Path) -> None:
        """Write the policies and the curves as arrays and JSON, which run nothing when they are read."""
        tensors, described = self.stored()
        write_files(path_of(folder), {FILE: packed(tensors, run=described)}, "learn")

    @classmethod
    def load(cls, folder: str | Path, network: MakeNetwork | None = None) -> Self:
        """The run saved in `folder`. Code is not saved, so a `network` of one's own must be given again."""
        return cls.restored(*_read(path_of(folder)), network)

    def stored(self) -> tuple[dict[str, NDArray], dict[str, Any]]:
        """As arrays and JSON."""
        curves = {f"curves/{name}": column for name, column in self._columns.items()}
        training = to_tensors([dict(one) for one in self.training], "training/") if self.training else {}
        return to_tensors(self.policies) | curves | training, {
            "format": FORMAT,
            "agent": self.agent,
            "objective": self.objective,
            "options": self.options and asdict(self.options),
            "own_network": self.has_own_network,
            "terms": self.terms.to_json(),
            "curves": list(self._columns),
            "notes": list(self.notes),
        }

    @classmethod
    def restored(
        cls, tensors: Mapping[str, NDArray], saved: Mapping[str, Any], network: MakeNetwork | None = None
    ) -> Self:
        """From what `stored` gave."""
        require(saved["format"] <= FORMAT, "The run was saved by a later release. Upgrade compoundrl.")
        require(
            saved["own_network"] == (network is not None),
            "Give network= if, and only if, the run was learned with a network of your own.",
        )
        terms = EnvTerms.from_json(saved["terms"])
        named = {"replay" if name == "memory" else name: one for name, one in (saved["options"] or {}).items()}
        options = saved["options"] and AGENTS[saved["agent"]](**named)  # format 1 called DQN's buffer its memory

        def blank() -> NetworkPolicy:
            outputs = terms.actions.outputs + (saved["agent"] == "dqn")  # its last is the state's value
            edges = tensors["seeds/edges"][0] if "seeds/edges" in tensors else None
            layers = new_network(options, network, terms, outputs, jax.random.key(0))
            return NetworkPolicy(terms, blank_scaler(terms), layers, edges)

        like = jax.eval_shape(blank) if options else TablePolicy(terms, tensors["seeds/values"][0])
        shapes = {name: tensor.shape[1:] for name, tensor in tensors.items() if name.startswith("seeds/")}
        require(shapes == tensor_shapes(like), "This network is not the one that was learned with. Give that one.")
        curves = {name: tensors[f"curves/{name}"] for name in saved["curves"]}
        kept = {name.removeprefix("training/"): one for name, one in tensors.items() if name.startswith("training/")}
        policies, training = from_tensors(like, tensors), unstacked(kept) if kept else ()
        return cls(saved["agent"], saved["objective"], options, policies, curves, saved.get("notes", ()), training)

    def __repr__(self) -> str:
        head = f"Run({self.agent}, {self.objective}, seeds={len(self.policies)}, steps={self.curves['step'].max():,})"
        return "\n".join([head, *self.notes])


class Episode:
    """A run's policy through one episode, or through several that begin together. It counts steps and remembers."""

    def __init__(self, run: Run, step: int = 0) -> None:
        self.run, self._step = run, step
        self.memories: list = []

    def __call__(self, observation: Any, mask: Any = None) -> Any:
        """The action, or for observations on a first axis the actions."""
        terms = self.run.terms
        observations, actions = terms.observations, terms.actions
        rows, mask = observations.checked_rows(observation), mask_in(observation) if mask is None else mask
        require(
            mask is not None or not terms.masked,
            "This policy learned with action masks, and without one might take a forbidden action. Give mask=.",
        )
        taken = self.decide(Seen(rows, None if mask is None else actions.checked_masks(mask, len(rows))))
        is_batch = observations.shape is not None and (len(rows) > 1 or np.ndim(observation) > len(observations.shape))
        return taken if is_batch else actions.as_given(taken)[0]

    def decide(self, seen: Seen) -> NDArray:
        """The actions for flattened observations."""
        run, rows = self.run, self.run.terms.observations.timed(seen.rows, self._step)
        memories = self.memories or [blank_memory(run.terms, len(rows))] * len(run.policies)
        require(memories[0] is None or len(memories[0]) == len(rows), "Give as many observations at every step.")
        taken, self.memories = run._decide(Seen(rows, seen.mask), memories)
        self._step += 1
        return np.array(taken)


def _greedy(policies: list[NetworkPolicy | TablePolicy], seen: Seen, memories: list) -> tuple[jax.Array, list]:
    views = [(policy, seen._replace(memory=memory)) for policy, memory in zip(policies, memories, strict=True)]
    scores = jnp.mean(jnp.stack([policy.scores(view) for policy, view in views]), axis=0)
    actions = policies[0].terms.actions
    chosen = scores.argmax(axis=0) if actions.discrete else scores
    return actions.taken(chosen, jnp), [policy.remembered(view, chosen) for policy, view in views]


def _read(folder: Path) -> tuple[dict[str, NDArray], dict[str, Any]]:
    try:
        with steady(folder):
            content, written = (folder / FILE).read_bytes(), written_hashes(folder, "learn").get(FILE)
        tensors, header = unpacked(content)
        saved = header["run"]
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        raise InputError(f"{folder} holds no saved run that can be read: {error}. Give one from Run.save.") from None
    require(written in (None, sha256(content)), f"{folder / FILE} has changed since it was saved. Restore a copy.")
    return tensors, saved
