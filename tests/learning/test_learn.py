"""Each environment isolates one thing that a learner must get right."""

from functools import cache

import equinox as eqx
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from gymnasium import spaces

import compoundrl as crl
from compoundrl.markets.mdp import wheels


class Coin(gymnasium.Env):
    """Even money on a coin whose chance is shown in thousands, beside a wealth in dollars. All in can be ruin."""

    observation_space, action_space = spaces.Box(0, np.inf, (2,)), spaces.Box(0, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wealth, self.flips = 1e4, 0
        return self._offer(), {}

    def step(self, action):
        assert self.wealth > 0
        assert self.action_space.contains(action)
        gain = float(action[0]) * (1 if self.np_random.random() < self.chance else -1)
        self.wealth, self.flips = self.wealth * (1 + gain), self.flips + 1
        return self._offer(), 0.0, False, self.flips == 50, {"return": gain}

    def _offer(self):
        self.chance = 0.55 if self.np_random.random() < 0.5 else 0.8
        return np.array([1000 * self.chance, self.wealth])


class Capped(Coin):
    action_space = spaces.Box(0, 0.95, (1,))


@cache
def on_the_coin(env=Coin, **options):
    return crl.learn(env, steps=50_000, **options)


OFFERS = [[550, 1e4], [800, 1e4]]


def test_ppo_learns_kellys_bet_from_unscaled_observations():
    assert on_the_coin().act(OFFERS)[:, 0] == pytest.approx([0.1, 0.6], abs=0.07)


def test_the_simple_objective_overbets_and_shrinks():
    run = on_the_coin(Capped, objective="simple")
    bets, chances = run.act(OFFERS)[:, 0], np.array([0.55, 0.8])
    assert bets[1] > 0.85
    assert np.mean(chances * np.log1p(bets) + (1 - chances) * np.log1p(-bets)) < 0


def test_a_utility_a_network_an_optimiser_and_a_loss_of_ones_own(tmp_path):
    def network(inputs, outputs, key):
        return eqx.nn.MLP(inputs, outputs, 16, 1, activation=jnp.tanh, key=key)

    run = on_the_coin(
        Capped,
        utility=lambda factor: 2 * jnp.sqrt(factor),
        network=network,
        optimiser=optax.adam(optax.linear_schedule(0.01, 0, 1000)),
        loss=lambda new, old, advantage: -jnp.exp(new - old) * advantage,
    )
    # The best bet under a square root is (p² − q²) / (p² + q²), where Kelly's is 0.6.
    assert run.act(OFFERS[1]) == pytest.approx(0.6 / 0.68, abs=0.08)
    run.save(tmp_path)
    assert crl.Run.load(tmp_path, network).act(OFFERS).tolist() == run.act(OFFERS).tolist()
    with pytest.raises(crl.InputError, match="network="):
        crl.Run.load(tmp_path)
    with pytest.raises(crl.InputError, match="not the one"):
        crl.Run.load(tmp_path, lambda inputs, outputs, key: eqx.nn.Linear(inputs, outputs, key=key))


def test_a_saved_run_acts_as_it_did_and_a_changed_one_is_refused(tmp_path):
    on_the_coin().save(tmp_path)
    loaded, file = crl.Run.load(tmp_path), tmp_path / "run.safetensors"
    assert loaded.act(OFFERS).tolist() == on_the_coin().act(OFFERS).tolist()
    assert loaded.curves.equals(on_the_coin().curves)
    assert loaded.plot().data[0].y == tuple(loaded.curves["growth"])
    file.write_bytes(file.read_bytes()[:-4] + b"????")
    with pytest.raises(crl.InputError, match="has changed"):
        crl.Run.load(tmp_path)


@pytest.mark.parametrize("agent", ["reinforce", "dqn", "q"])
def test_every_learner_finds_wheel_b_within_its_steps(agent):
    run = crl.learn(wheels(), agent, bet_fraction=0.99, steps=20_000, seeds=2)
    assert [one.act(0) for one in run.seeds] == [1, 1]
    assert 19_000 < run.curves["step"].max() <= 20_000
    assert set(run.curves["seed"]) == {0, 1}


class Perpetuity:
    """In JAX. Action 0 pays 3% and terminates, 1 pays 1% until the time limit, and 2, which pays 50%, is masked."""

    observation_space, action_space, horizon = spaces.Discrete(1), spaces.Discrete(3), 2

    def reset(self, key):
        return 0, 0

    def step(self, key, state, action):
        return 0, state, jnp.array([0.03, 0.01, 0.5])[action], action == 0, {}

    def action_mask(self, state):
        return [True, True, False]


class GymPerpetuity(gymnasium.Env):
    observation_space = spaces.Dict({"action_mask": spaces.MultiBinary(3), "observation": spaces.Box(-1, 1, (1,))})
    action_space = spaces.Discrete(3, start=5)

    def reset(self, *, seed=None, options=None):
        return {"observation": np.zeros(1), "action_mask": np.array([1, 1, 0])}, {}

    def step(self, action):
        return self.reset()[0], {5: 0.03, 6: 0.01}[action], action == 5, False, {}


def test_a_time_limit_truncates_and_masked_actions_are_never_taken():
    # Two steps pay 1% and 3% at most. Only a learner that looks past the limit sees that 1% for ever is worth more.
    run = crl.learn(Perpetuity(), "dqn", steps=20_000, discount=0.9)
    assert run.act(0, mask=[1, 1, 0]) == 1
    with pytest.raises(crl.InputError, match="mask="):
        run.act(0)
    env = gymnasium.wrappers.TimeLimit(GymPerpetuity(), 1)
    assert crl.learn(env, steps=5_000, environments=8).act(env.reset()[0]) == 6


def test_a_finite_horizon_is_an_end_that_the_policy_sees_coming():
    # Action 1 earns 1% and goes on; action 0 cashes in for 5%, which is best on the last of three steps.
    mdp = crl.ReturnMDP(np.ones((2, 2, 1)), [[[1], [0]]] * 2, [[[0.05], [0.01]]] * 2, terminal=[1], start=0, horizon=3)
    for run in (crl.learn(mdp, "q", discount=1), crl.learn(mdp, steps=30_000)):
        assert [run.act(0, step=step) for step in range(3)] == [1, 1, 0]
        assert crl.evaluate(mdp, run).episode_growth == pytest.approx(np.log(1.01**2 * 1.05))


def test_a_seed_repeats_and_a_callback_can_stop_the_run():
    def stopped(seed):
        return crl.learn(Coin, steps=50_000, seed=seed, callback=lambda run: len(run.curves) == 2).curves

    assert stopped(0).equals(on_the_coin().curves[:2])
    assert not stopped(1).equals(stopped(0))


@pytest.mark.parametrize(
    ("env", "options", "words"),
    [
        ("Nowhere-v0", {}, "Cannot make"),
        (3, {}, "Give a Gymnasium"),
        (Coin, {"agent": "dqn"}, "discrete actions"),
        (Coin, {"agent": "sac"}, "Choose from"),
        (Coin, {"agent": "reinforce", "clip": 0.1}, "no option 'clip'"),
        (Coin, {"steps": 0}, "at least"),
        (Coin, {"minibatches": 7}, "divides"),
        (wheels(), {"agent": "q", "device": "gpu"}, "no GPU"),
        (wheels(), {"agent": "q", "memory": True}, "no memory"),
        (Coin, {"drawdown_limit": 20}, "drawdown"),
        (Coin, {"objective": "log"}, "compound or simple"),
        (lambda env=Coin(): env, {}, "same environment"),  # noqa: B008
        ("MountainCar-v0", {}, "points"),
        pytest.param(
            Coin,
            {"device": "gpu"},
            "finds none",
            marks=pytest.mark.skipif(jax.default_backend() == "gpu", reason="GPU"),
        ),
    ],
)
def test_what_cannot_be_learned_is_refused(env, options, words):
    with pytest.raises(crl.InputError, match=words):
        crl.learn(env, **options)
