"""A policy as one safetensors file: its arrays, and the rest as JSON in the header."""

import numpy as np

from compoundrl.agents.agent import Fit
from compoundrl.evaluation.walk_forward.policy import Policy
from compoundrl.storage.tensors import packed, unpacked


def policy_bytes(policy: Policy) -> bytes:
    """The file's content."""
    fit = policy.fit
    described = {name: getattr(fit, name) for name in ("model", "curves", "findings", "details", "lasts")}
    return packed(
        fit.tensors,
        policy={
            "fit": described | {"seed_curves": fit.seed_curves},
            "scale": policy.scale,
            "constant": policy.constant,
            "device": policy.device,
        },
    )


def read_policy(content: bytes) -> Policy:
    """The policy that `policy_bytes` wrote."""
    tensors, header = unpacked(content)
    policy = header["policy"]
    fit = policy["fit"]
    fit["curves"] = {name: np.array(curve, float).tolist() for name, curve in fit["curves"].items()}
    return Policy(Fit(tensors=tensors, **fit), policy["scale"], policy["constant"], device=policy.get("device", "cpu"))
