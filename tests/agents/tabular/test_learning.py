from typing import NamedTuple

import jax
import numpy as np
import pytest

from compoundrl.agents.tabular import learning as tabular
from compoundrl.agents.tabular.learning import q_learning
from compoundrl.agents.tabular.planning import solve
from compoundrl.core import updates
from compoundrl.core.errors import InputError
from compoundrl.markets.mdp import ReturnMDP
from compoundrl.markets.wheels import wheels


def random_mdp(seed, actions=3, **options):
    rng, shape = np.random.default_rng(seed), (5, actions, 4)
    chances = rng.dirichlet(np.ones(4), shape[:2])
    return ReturnMDP(chances, rng.integers(5, size=shape), rng.uniform(-0.8, 1, shape), **options)


def bet(returns, probabilities):
    return ReturnMDP([[probabilities]], [[[0] * len(returns)]], [[returns]])


def corridor():
    """Three steps to a terminal state, and only the last doubles the stake."""
    return ReturnMDP(
        np.ones((4, 1, 1)), [[[1]], [[2]], [[3]], [[3]]], [[[0]], [[0]], [[1]], [[0]]], terminal=[3], start=0
    )


@pytest.mark.parametrize("seed", range(6))
def test_theorem_1_q_converges_to_the_exact_optimum(seed):
    mdp = random_mdp(seed, terminal=[4] * (seed % 2))
    learned = q_learning(mdp, 0.9, 0.8, epsilon=0.5, steps=1_000_000, runs=3, snapshots=100, seed=seed)
    errors = np.abs(learned.history - solve(mdp, 0.9, 0.8)).max(axis=(1, 2, 3))
    assert errors[-1] < min(0.05, errors[0] / 3)


@pytest.mark.parametrize(
    "options",
    [
        {"objective": "simple"},
        {"temperature": 1.0},
        {"rule": updates.QLearning(0.7)},
        {"step_size": 0.5, "step_decay": 0.05},
    ],
)
def test_every_off_policy_variant_reaches_its_optimum(options):
    mdp = random_mdp(7)
    learned = q_learning(mdp, 0.9, 0.7, epsilon=0.5, steps=100_000, runs=8, **options)
    exact = solve(mdp, 0.9, 0.7, objective=options.get("objective", "compound"))
    assert learned.q.mean(axis=0) == pytest.approx(exact, abs=0.04)


def test_many_actions_are_learned_as_well_as_few():
    mdp = random_mdp(1, actions=40)
    learned = q_learning(mdp, 0.9, 0.5, epsilon=1, steps=100_000, runs=16)
    assert learned.q.mean(axis=0) == pytest.approx(solve(mdp, 0.9, 0.5), abs=0.05)


@pytest.mark.parametrize("trace_decay", [None, 0.7])
def test_sarsa_learns_the_value_of_the_policy_that_it_follows(trace_decay):
    mdp = random_mdp(7)
    learned = q_learning(mdp, 0.9, 0.7, rule=updates.Sarsa(trace_decay), epsilon=1, steps=100_000, runs=8)
    assert learned.q.mean(axis=0) == pytest.approx(solve(mdp, 0.9, 0.7, policy=np.full((5, 3), 1 / 3)), abs=0.02)


@pytest.mark.parametrize(
    ("rule", "credit"),
    [
        (updates.QLearning(), [0, 0, 1]),
        (updates.QLearning(0.5), [0.45**2, 0.45, 1]),
        (updates.Sarsa(0.5), [0.45**2, 0.45, 1]),
        (updates.ProfitSharing(), [0.81, 0.9, 1]),
    ],
)
def test_one_episode_credits_earlier_steps_as_the_traces_say(rule, credit):
    learned = q_learning(corridor(), 1, 0.9, rule=rule, step_size=0.1, steps=3)
    assert learned.q[0, :, 0] == pytest.approx([*(0.1 * np.log(2) * np.array(credit)), 0], abs=1e-10)


def test_traces_end_with_the_episode():
    learned = q_learning(corridor(), 1, 0.9, rule=updates.ProfitSharing(), step_size=0.1, steps=6)
    assert learned.q[0, :3, 0] == pytest.approx(0.2 * np.log(2) * np.array([0.81, 0.9, 1]))


def test_an_episode_that_is_only_cut_short_still_counts_what_would_follow():
    steady = ReturnMDP([[[1]]], [[[0]]], [[[1]]], time_limit=2)
    assert q_learning(steady, 1, 0.9, step_size=0.5, steps=2000).q.item() == pytest.approx(10 * np.log(2))


def test_profit_sharing_comes_to_prefer_the_wheel_that_compounds():
    learned = q_learning(wheels(), 0.99, rule=updates.ProfitSharing(), step_size=0.01, steps=5000, runs=40)
    assert learned.policy.mean() > 0.9


@pytest.mark.parametrize(
    ("rule", "value"),
    [
        (updates.RiskSensitive(0.5), 0.25 * 0.5 - 0.75 * 0.4),  # the expectile at (1 − κ)/2
        (updates.VariancePenalised(2.0), 0.05 - 2 * 0.45**2),
        (updates.WorstCase(), -0.4),
    ],
)
def test_each_rival_values_a_coin_by_its_own_criterion(rule, value):
    learned = q_learning(bet([0.5, -0.4], [0.5, 0.5]), 1, 0.5, objective="simple", rule=rule, steps=400_000)
    assert learned.q.item() == pytest.approx(value / (1 - 0.5), abs=0.01)


def test_r_learning_finds_the_best_average_where_discounting_would_not():
    # Stay for 10% a step, or go round for nothing and then 30%.
    mdp = ReturnMDP(np.ones((2, 2, 1)), [[[0], [1]], [[0], [0]]], [[[0.1], [0]], [[0.3], [0.3]]], start=0)
    learned = q_learning(mdp, 1, 0.1, objective="simple", rule=updates.RLearning(), step_size=0.1, runs=5)
    assert (learned.policy[:, 0] == 1).all()
    assert learned.average == pytest.approx(0.15, abs=1e-3)


@pytest.mark.parametrize(
    ("returns", "probabilities", "kelly"),
    [
        ([0.5, -0.4], [0.5, 0.5], 0.25),
        ([0.5, -0.5], [0.6, 0.4], 0.4),
        ([2, -1], [0.5, 0.5], 0.25),
        ([20, -1], [0.1, 0.9], 0.055),
        ([0.1, -0.1], [0.53, 0.47], 0.6),
    ],
)
def test_the_learned_bet_fraction_converges_to_kellys(returns, probabilities, kelly):
    learned = q_learning(bet(returns, probabilities), learn_fraction=True, steps=400_000, runs=4)
    assert learned.bet_fractions.mean() == pytest.approx(kelly, rel=0.06)


def test_with_its_own_fraction_wheel_a_is_bet_at_kellys():
    learned = q_learning(wheels(), learn_fraction=True, epsilon=1, steps=200_000, runs=4)
    assert learned.bet_fractions.mean(axis=0)[0] == pytest.approx([0.55305, 0.99], abs=0.01)


def test_a_rule_of_ones_own_runs_in_the_same_loop():
    class Counting(NamedTuple):
        def update(self, step):
            return updates.Update(1.0)

    mdp = ReturnMDP(np.ones((1, 3, 1)), np.zeros((1, 3, 1)), np.zeros((1, 3, 1)))
    counts = np.sort(q_learning(mdp, rule=Counting(), step_size=1, epsilon=0.3, steps=50_000).q.ravel())
    assert counts / 50_000 == pytest.approx([0.1, 0.1, 0.8], abs=0.01)


def test_a_run_depends_on_its_seed_alone():
    first, more = (q_learning(wheels(), 0.9, steps=500, runs=n, snapshots=n, seed=3).q for n in (2, 7))
    assert first.shape == (2, 1, 2)
    assert (first == more[:2]).all()
    assert len(np.unique([*more[:, 0, 1], *q_learning(wheels(), 0.9, steps=500, seed=4).q[:, 0, 1]])) == 8


@pytest.mark.parametrize("rule", [updates.QLearning(), updates.Sarsa(0.7)])
def test_a_snapshot_is_what_a_shorter_run_ends_on_wherever_the_work_pauses(rule, monkeypatch):
    mdp = random_mdp(7)
    shorter = [q_learning(mdp, 0.9, rule=rule, steps=steps, runs=2).q for steps in (33, 66, 100)]
    monkeypatch.setattr(tabular, "CHUNK", 44)
    assert q_learning(mdp, 0.9, rule=rule, steps=100, runs=2, snapshots=3).history == pytest.approx(np.array(shorter))


def test_ties_favour_no_action():
    flat = ReturnMDP(np.ones((1, 2, 1)), np.zeros((1, 2, 1)), np.full((1, 2, 1), 0.1))
    assert q_learning(flat, epsilon=0, steps=5, runs=400).policy.mean() == pytest.approx(0.5, abs=0.1)


def test_learning_leaves_jax_in_float32():
    q_learning(wheels(), 0.9, steps=1)
    assert jax.numpy.zeros(1).dtype == np.float32


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bet_fraction": 1}, "below 1"),
        ({"bet_fraction": 0}, "bet_fraction is 0"),
        ({"discount": 1.1}, "discount is 1.1"),
        ({"epsilon": 2}, "epsilon is 2"),
        ({"steps": 1e5}, "whole number"),
        ({"step_decay": 0.1}, "a step_size with it"),
        ({"objective": "log"}, "compound or simple"),
        ({"objective": "simple", "learn_fraction": True}, "compound to learn f"),
        ({"rule": updates.Sarsa}, "with brackets"),
        ({"rule": updates.RiskSensitive(1.0)}, "kappa is 1.0"),
        ({"alpha": 0.1}, "no option 'alpha'.*step_size"),
    ],
)
def test_impossible_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        q_learning(wheels(), **{"bet_fraction": 0.9} | options)
