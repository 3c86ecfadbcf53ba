import os
import subprocess
import sys

import numpy as np

import compoundrl as crl
from compoundrl.markets import simulate

SCRIPT = """
import sys, numpy, compoundrl as crl
prices = crl.markets.simulate("trend", 3000, strength=0.4, volatility=0.02).prices
numpy.save(sys.argv[1], crl.study(prices, folds=1, seeds=1).positions["position"])
"""


def test_a_users_64_bit_jax_changes_no_decision(tmp_path):
    path = tmp_path / "positions.npy"
    subprocess.run([sys.executable, "-c", SCRIPT, path], env=os.environ | {"JAX_ENABLE_X64": "1"}, check=True)
    result = crl.study(simulate("trend", 3000, strength=0.4, volatility=0.02).prices, folds=1, seeds=1)
    assert result.summary["models"] == ["linear"]
    np.testing.assert_array_equal(np.load(path), result.positions["position"])
