import itertools
import warnings

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import compoundrl as crl
from compoundrl.core.updates import ProfitSharing, QLearning, RLearning, Sarsa
from compoundrl.gym import MDPEnv, learn, learning
from compoundrl.markets.mdp import ReturnMDP, wheels
from compoundrl.rl.tabular.options import Options
from compoundrl.rl.tabular.safety import CLOSE_NOTE, Experience

STAKES = np.array([0, 0.05, 0.1, 0.2, 0.4])


def one_state(chances, returns, **options):
    chances, returns = np.broadcast_arrays(chances, returns)
    return ReturnMDP([chances], [np.zeros(chances.shape)], [returns], **options)


def trap(**options):
    """Action 1 gains 50%, and leads by two sure steps to a state in which every action may be ruined."""
    chances = np.tile([0.99, 0.01], (4, 2, 1))
    following, returns = np.zeros((4, 2, 2)), np.full((4, 2, 2), 0.5)
    following[0, 1], following[1], following[2], returns[0, 0], returns[3, :, 1] = 1, 2, 3, 0.01, -1
    return ReturnMDP(chances, following, returns, start=0, **options)


def hazards(*chances):
    """Later actions gain more."""
    return one_state([[1 - one, one] for one in chances], [[0.05 * n, -1] for n in range(1, len(chances) + 1)])


def coin():
    return one_state([0.6, 0.4], np.outer(STAKES, [1, -1]))


LEARNERS = {
    "solve": lambda mdp, **options: crl.solve(mdp, **options),
    "q_learning": lambda mdp, **options: crl.q_learning(mdp, steps=100_000, **options).q[0],
    "gymnasium": lambda mdp, **options: learn(MDPEnv(mdp), steps=20_000, **options).q[0],
}


@pytest.mark.parametrize("table", LEARNERS.values(), ids=LEARNERS)
class TestEveryLearner:
    def test_no_gain_pays_for_ruin_some_steps_later(self, table):
        q = table(trap(time_limit=50))
        assert q[0].tolist() == [pytest.approx(10 * np.log(1.01), rel=0.05), -np.inf]

    def test_ruin_that_cannot_be_avoided_is_made_rarest_and_named(self, table):
        with pytest.warns(UserWarning, match="avoids ruin"):
            assert table(hazards(0.03, 0.01, 0.05)).argmax() == 1

    def test_growth_decides_among_equal_risks(self, table):
        with pytest.warns(UserWarning, match="avoids ruin|too close"):
            assert table(hazards(0.02, 0.02, 0.08)).argmax() == 1

    def test_a_drawdown_limit_bars_the_stakes_that_break_it(self, table):
        # On a 60% coin, wealth ever falls k stakes with a chance near exp(-0.4 k): 23% for 0.1, and 5% for 0.05.
        q = table(coin(), drawdown_limit=0.3, drawdown_probability=0.15, discount=0)
        assert q.argmax() == 1
        assert (q[0, 2:] == -np.inf).all()


@pytest.mark.parametrize(
    "options",
    [{"temperature": 1}, *({"rule": rule} for rule in (QLearning(0.5), Sarsa(), RLearning(), ProfitSharing()))],
)
def test_every_rule_avoids_a_ruin_that_no_sample_would_show(options):
    learned = crl.q_learning(one_state([[1, 0], [1, 1e-15]], [[0.01, 0], [1, -1]]), steps=2000, **options)
    assert (learned.policy.item(), learned.ruin.item(), learned.notes) == (0, 0, ())


def test_the_horizon_ends_a_risk_that_would_come_after_it():
    for q in (crl.solve(trap(horizon=6), by_step=True), crl.q_learning(trap(horizon=6)).by_step.q[0]):
        assert q[:, 0].argmax(axis=-1).tolist() == [0, 0, 0, 1, 1, 1]


def test_what_can_be_ruined_is_worth_minus_infinity():
    assert crl.state_values(trap()).tolist() == [pytest.approx(10 * np.log(1.01)), *[-np.inf] * 3]
    assert crl.state_values(wheels(), policy=[[0.01, 0.99]]) == -np.inf
    assert np.isfinite(crl.solve(wheels(), policy=[1])).tolist() == [[False, True]]


def test_the_curve_counts_the_ruins():
    with pytest.warns(UserWarning, match="avoids ruin"):
        assert crl.q_learning(hazards(0.02, 0.1), snapshots=2).ruin[:, 0] == pytest.approx(0.02, rel=0.15)
    first, last = learn(gymnasium.make("compoundrl/Wheels-v0", bet_fraction=1), steps=2000, snapshots=2).ruin[:, 0]
    assert first > last == 0


def tried(*counts):
    """Each action's ruins and tries, in one state."""
    experience = Experience(1, len(counts), None)
    experience.began(0)
    for action, (ruins, tries) in enumerate(counts):
        for number in range(tries):
            experience.add(0, action, float(number >= ruins), number < ruins, None if number < ruins else 0)
    experience.review()
    return experience


def test_a_risk_two_standard_errors_above_another_is_barred_but_still_tried():
    experience = tried((10, 1100), (20, 1000), (50, 900))
    assert experience.allowed.actions.tolist() == [[True, False, False]]
    assert experience.to_try(0) == 1


def test_growth_may_choose_among_risks_that_are_close_but_not_in_silence():
    actions, notes = tried((10, 1000), (13, 1000)).allowed
    assert actions.all()
    assert CLOSE_NOTE in notes
    assert CLOSE_NOTE not in tried((10, 1000), (50, 1000)).allowed.notes


@pytest.mark.filterwarnings("ignore:No policy")
def test_learning_goes_on_unasked_until_close_risks_are_told_apart(monkeypatch):
    short = Options.of
    monkeypatch.setattr(Options, "of", lambda given: short({"steps": 300} | given))
    monkeypatch.setattr(learning, "BUDGET", 30_000)
    runs = [learn(MDPEnv(hazards(0.05, 0.08)), seed=seed, validate=False) for seed in range(6)]
    assert [run.policy.item() for run in runs] == [0] * 6
    assert max(run.steps[-1] for run in runs) > 300


def test_a_limit_that_cannot_be_kept_is_named():
    with pytest.warns(UserWarning, match="drawdown_limit"):
        assert crl.solve(one_state([0.6, 0.4], [[0.3, -0.3], [0.2, -0.2]]), drawdown_limit=0.1).argmax() == 1
    with pytest.raises(crl.InputError, match="drawdown_limit is 20"):
        crl.q_learning(coin(), drawdown_limit=20)


@given(st.integers(0, 10_000))
def test_the_optimum_is_safe_wherever_any_policy_is_and_then_the_best_of_those(seed):
    rng, shape = np.random.default_rng(seed), (4, 2, 2)
    returns = np.where(rng.random(shape) < 0.15, -1, rng.uniform(-0.5, 1, shape))
    mdp = ReturnMDP(rng.dirichlet([1, 1], shape[:2]), rng.integers(4, size=shape), returns)
    with np.errstate(divide="ignore"):
        logs = np.log1p(returns)

    def worth(policy):
        values, taken = np.zeros(4), (np.arange(4), policy)
        for _ in range(40):
            values = (mdp.probabilities[taken] * (logs[taken] + 0.5 * values[mdp.next_states[taken]])).sum(axis=1)
        return values

    best = np.max([worth(policy) for policy in itertools.product((0, 1), repeat=4)], axis=0)
    with warnings.catch_warnings(action="ignore"):
        assert worth(crl.solve(mdp, discount=0.5).argmax(axis=1)) == pytest.approx(best)
        assert crl.state_values(mdp, discount=0.5) == pytest.approx(best)
