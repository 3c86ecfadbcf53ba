import jax
import pytest

import compoundrl as crl
from compoundrl.devices import asking_for, training_platform


@pytest.mark.parametrize(
    ("device", "seeds", "used"), [("auto", 4, "cpu"), ("auto", 32, "gpu"), ("cpu", 64, "cpu"), ("gpu", 1, "gpu")]
)
def test_a_gpu_takes_only_many_seeds_unless_asked(device, seeds, used, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    with asking_for(device) as request:
        assert training_platform(seeds) == request.used == used


def test_a_study_names_its_device_and_gives_curves_by_fold_seed_and_step(tmp_path):
    prices = crl.markets.simulate("noise", 400).prices
    study = crl.study(prices, agent="dqn:network=linear", folds=1, seeds=2, updates=32, device="cpu", out=tmp_path)
    assert study.curves.groupby(["fold", "seed"])["step"].agg(list).tolist() == [[8, 16, 24, 32]] * 4
    assert study.curves["loss"].nunique() == 16
    assert crl.load(tmp_path).curves.equals(study.curves.query("fold == 'final'").reset_index(drop=True))
    assert len(study.plot("validation_growth").data) == 4
