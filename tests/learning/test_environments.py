"""The forms in which an environment may come, and policies that remember or go on."""

import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import vector

import compoundrl as crl
from compoundrl.gym import CompoundReward, Simplex
from compoundrl.learning.probes import directions
from compoundrl.learning.problems import Task
from compoundrl.learning.spaces import ActionSpace


class Race(gymnasium.Env):
    """All wealth is bet on three horses that pay 3 for 1. The best shares are their chances; a share of 0 is ruin."""

    observation_space, action_space, chances = spaces.Box(0, 1, (1,)), Simplex(3), np.array([0.7, 0.28, 0.02])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.ones(1, np.float32), {}

    def step(self, action):
        assert self.action_space.contains(action)
        winner = self.chances.cumsum().searchsorted(self.np_random.random())
        return np.ones(1, np.float32), 3 * action[winner] / max(action.sum(), 1e-9) - 1, False, False, {}


class BoxRace(Race):
    action_space = spaces.Box(0, 1, (3,))


@pytest.mark.parametrize("env", [Race, BoxRace])
def test_shares_are_learned_and_none_is_nothing(env):
    shares = crl.learn(env, steps=40_000).act([1.0])
    assert env.action_space.contains(shares)
    assert shares / shares.sum() == pytest.approx(env.chances, abs=0.04)
    assert shares.min() > 0


def test_a_simplex_holds_only_shares():
    space = Simplex(4, seed=0)
    assert all(space.sample() in space for _ in range(20))
    assert np.full(4, 0.5) not in space
    assert np.array([1.5, -0.5, 0, 0]) not in space


class Cue(gymnasium.Env):
    """The side that a coin favours, 4 to 1, is shown only at the first of ten steps. The reward is an array."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Box(-0.9, 0.9, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side, self.time = self.np_random.choice([-1, 1]), 0
        return np.array([self.side], np.float32), {}

    def step(self, action):
        self.time += 1
        gain = action * self.side * (1 if self.np_random.random() < 0.8 else -1)
        return np.zeros(1, np.float32), gain, self.time == 10, False, {}


def test_a_policy_remembers_through_its_episode_and_no_further(tmp_path):
    crl.learn(Cue, memory=True, steps=30_000).save(tmp_path)
    run = crl.Run.load(tmp_path)
    for side in (1, -1):
        act = run.episode()
        bets = np.ravel([act([cue]) for cue in [side, *[0] * 9]])
        assert side * bets == pytest.approx(0.6, abs=0.15)
    assert crl.evaluate(Cue, run, episodes=200).growth > 0.15  # of 0.193; without memory, a tenth of that
    with pytest.raises(crl.InputError, match="episode"):
        run.act([1])


class Flips(gymnasium.Env):
    """Three even-money flips of a coin that wins 7 in 10, and a fee of 1% that every real step pays."""

    observation_space, action_space = spaces.Box(0, 3, (1,)), spaces.Box(0, 0.9, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        assert self.time < 3
        self.time += 1
        gain = 0.99 * (1 + float(action[0]) * (1 if self.np_random.random() < 0.7 else -1)) - 1
        return np.array([self.time], np.float32), 0.0, self.time == 3, False, {"return": gain}


VECTORS = {mode.name: lambda mode=mode: SyncVectorEnv([Flips] * 6, autoreset_mode=mode) for mode in AutoresetMode} | {
    "wrapped": lambda: vector.RecordEpisodeStatistics(SyncVectorEnv([Flips] * 6)),
    "wrapped, same step": lambda: vector.ClipReward(VECTORS["SAME_STEP"](), -1, 1),
}


@pytest.mark.parametrize("kind", VECTORS)
def test_a_vector_environment_is_learned_from_without_its_resets(kind):
    run = crl.learn(VECTORS[kind](), steps=25_000)
    assert run.act([[0], [2]]) == pytest.approx(0.4, abs=0.1)
    late = run.curves.query("step > 10_000")
    assert late["episode_steps"].mean() == pytest.approx(3, abs=0.1)
    assert late["growth"].mean() == pytest.approx(0.0823 + np.log(0.99), abs=0.018)


def test_a_run_goes_on_from_where_it_stopped():
    first = crl.learn(Flips, steps=25_000)
    second = crl.learn(Flips, start=first, steps=25_000, callback=lambda run: True)
    assert second.act([1]) == pytest.approx(first.act([1]), abs=0.01)
    assert second.curves[:-1].equals(first.curves)
    assert second.curves["step"].iloc[-1] == first.curves["step"].max() + second.options.batch_steps
    for env, options, words in [(Race, {}, "other observations"), (Flips, {"widths": (8,)}, "another network")]:
        with pytest.raises(crl.InputError, match=words):
            crl.learn(env, start=first, **options)


@pytest.mark.parametrize(
    ("space", "mask", "allowed"),
    [
        (spaces.MultiDiscrete([2, 2]), np.array([1, 0, 0, 1]), [[0, 1]]),
        (spaces.MultiDiscrete([3, 2]), np.array([0, 1, 0, 1, 1]), [[1, 0], [1, 1]]),
        (spaces.MultiDiscrete([3, 2]), (np.array([1, 0, 1]), np.array([0, 1])), [[0, 1], [2, 1]]),
        (spaces.MultiDiscrete([3, 2]), np.array([0, 0, 0, 1, 0, 0]), [[1, 1]]),
        (spaces.MultiBinary(3), np.array([1, 2, 0]), [[1, 0, 0], [1, 1, 0]]),
        (spaces.Discrete(3, start=4), [True, False, True], [4, 6]),
    ],
)
def test_a_mask_means_what_gymnasium_or_sb3_contrib_means(space, mask, allowed):
    actions = ActionSpace.of(space)
    for masks in (actions.checked_masks(mask, 1), actions.checked_masks([mask, mask], 2)):
        assert actions.taken(np.flatnonzero(masks[-1]), np).tolist() == allowed


def test_an_action_keeps_within_bounds_that_float32_cannot_hold():
    space = spaces.Box(-0.1, 0.1, (1,), np.float64)
    assert all(action in space for action in ActionSpace.of(space).taken(np.float32([[-5, 5]]), np))


def test_a_gymnax_wrapper_is_heeded():
    class Bare:
        default_params = type("Params", (), {"max_steps_in_episode": 2})
        observation_space = action_space = staticmethod(lambda params: spaces.Discrete(2))
        reset = staticmethod(lambda key, params: (0, 0))
        step = step_env = staticmethod(lambda key, time, action, params: (0, time + 1, 0.01, time == 1, {}))

    class Doubled:
        def __getattr__(self, name):
            return getattr(Bare, name)

        def step(self, *given):
            observation, state, reward, *rest = Bare.step(*given)
            return observation, state, 2 * reward, *rest

    copies = Task.of(Doubled(), None, None).copies(1, [0])
    copies.reset(np.arange(1), np.full(1, 9))
    last = [copies.step([0])[1] for _ in range(2)][-1]
    assert (last.net_return, last.ended, last.terminated) == (pytest.approx(0.02), True, False)


def test_the_compound_reward_goes_on_after_a_ruin_beneath_a_normaliser():
    class Doomed(Flips):
        def step(self, action):
            return *super().step(action)[:4], {"return": -float(action[0] > 0.5)}

    envs = CompoundReward(vector.NormalizeObservation(SyncVectorEnv([Doomed] * 2)))
    envs.reset(seed=0)
    assert envs.step(np.float32([[0.9], [0]]))[2].tolist() == [True, False]
    observations, rewards, *_ = envs.step(np.zeros((2, 1), np.float32))
    assert [env.time for env in envs.unwrapped.envs] == [0, 2]
    assert observations[0] < 0 < observations[1]
    assert not rewards.any()


@pytest.mark.parametrize(("parts", "group"), [(1, 2), (2, 3), (5, 6), (6, 8)])
def test_a_groups_probes_cancel_and_cover_every_direction_alike(parts, group):
    chance = jnp.asarray(np.random.default_rng(0).random((parts, 2 * group)))
    probes = np.asarray(directions(chance, group))[:, group:]
    assert probes.sum(axis=1) == pytest.approx(0, abs=1e-5)
    assert probes @ probes.T / group == pytest.approx(np.eye(parts), abs=1e-5)
