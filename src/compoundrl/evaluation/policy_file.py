"""A policy as one safetensors file: its arrays, and the rest as JSON in the header."""

import json
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from compoundrl.agents.agent import Fit
from compoundrl.evaluation.policy import Policy
from compoundrl.storage.record import strict


def policy_bytes(policy: Policy) -> bytes:
    """The file's content."""
    fit = policy.fit
    described = {"model": fit.model, "curves": fit.curves, "findings": fit.findings, "details": fit.details}
    header = json.dumps(strict({"fit": described, "scale": policy.scale, "constant": policy.constant}))
    # safetensors writes an array's memory as it lies, which scrambles one that is not in C order.
    return save({name: np.array(tensor, order="C") for name, tensor in fit.tensors.items()}, {"policy": header})


def read_policy(path: Path) -> Policy:
    """The policy in the file at `path`."""
    with safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()["policy"])
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a mapping)
    fit = header["fit"]
    fit["curves"] = {name: np.array(curve, float).tolist() for name, curve in fit["curves"].items()}
    return Policy(Fit(tensors=tensors, **fit), header["scale"], header["constant"])
