from typing import NamedTuple

import jax
import numpy as np
import pytest

from compoundrl.core import updates
from compoundrl.core.errors import InputError
from compoundrl.gym import CappedCoin
from compoundrl.markets.mdp import ReturnMDP, wheels
from compoundrl.rl.tabular import learning as tabular
from compoundrl.rl.tabular.learned import evaluated_in
from compoundrl.rl.tabular.learning import q_learning
from compoundrl.rl.tabular.options import Options
from compoundrl.rl.tabular.planning import solve, state_values

pytestmark = pytest.mark.filterwarnings("ignore:After .* steps the table")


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


@pytest.mark.parametrize(("discount", "steps_that_count"), [(1, 5), (0.5, 1.9375)])
def test_nothing_counts_beyond_the_horizon(discount, steps_that_count):
    steady = ReturnMDP([[[1]]], [[[0]]], [[[0.1]]], horizon=5)
    assert q_learning(steady, discount=discount).q.item() == pytest.approx(steps_that_count * np.log(1.1), abs=1e-5)


def test_with_a_horizon_the_policy_depends_on_the_step():
    # Take 10% now, or sow for nothing and reap 50% a step later, which the last step has no time for.
    mdp = ReturnMDP(np.ones((2, 2, 1)), [[[0], [1]], [[0], [0]]], [[[0.1], [0]], [[0.5], [0.5]]], horizon=2)
    learned = q_learning(mdp, discount=1, epsilon=1)
    assert learned.by_step.policy[0, :, 0].tolist() == [1, 0]
    assert learned.by_step.q[0] == pytest.approx(solve(mdp, discount=1, by_step=True))


@pytest.mark.parametrize("horizon", [4, 60])
def test_with_a_horizon_the_tables_are_the_first_steps_in_every_state(horizon):
    mdp = random_mdp(3, start=0, horizon=horizon)
    learned = q_learning(mdp, 0.9, epsilon=0.5, runs=2, snapshots=3)
    assert learned.history.shape == (3, *learned.bet_fractions.shape) == (3, *learned.policy.shape, mdp.actions)
    assert learned.q[0] == pytest.approx(solve(mdp, 0.9), abs=0.15)  # an unvisited state would be 0, and off by 1


def test_a_table_that_overestimates_a_harmless_policy_is_handed_over_with_a_warning():
    coin = ReturnMDP([[[0.5, 0.5], [0.5, 0.5]]], [[[0, 0], [0, 0]]], [[[0, 0], [0.5, -0.4]]])
    with pytest.warns(UserWarning, match="greedy policy earns 0"):
        assert q_learning(coin, discount=0.999).policy.item() == 0


def test_a_table_that_promises_more_than_its_policy_earns_is_not_handed_over_in_silence(monkeypatch):
    monkeypatch.setattr(tabular, "BUDGET", 100_000)
    mdp = CappedCoin(horizon=30).mdp()
    with pytest.raises(InputError, match=r"greedy policy earns -"):
        q_learning(mdp, discount=1)
    with pytest.warns(UserWarning, match="greedy policy earns"):
        q_learning(mdp, discount=1, step_size=0.5)
    with pytest.warns(UserWarning, match="greedy policy earns") as caught:
        learned = q_learning(mdp, discount=1, steps=50_000)
    assert f"{state_values(mdp, 1, 1, policy=learned.by_step.policy[0])[25]:.3g}" in str(caught[0].message)


def test_by_default_learning_goes_on_until_the_table_is_true_to_its_policy():
    learned = q_learning(bet([0.1], [1]), discount=0.993, initial=3000)  # an optimistic start fades slowly
    assert learned.steps[-1] > 100_000
    assert learned.q.item() == pytest.approx(np.log(1.1) / 0.007, rel=0.1)


@pytest.mark.parametrize(("discount", "options"), [(0.999, {}), (0.9, {"start": 2}), (1, {"terminal": [4]})])
def test_the_check_of_a_table_finds_its_policys_exact_value(discount, options):
    mdp = random_mdp(3, **options)
    learned = q_learning(mdp, 0.9, 0.5, steps=50, runs=2)
    exact = [state_values(mdp, 0.9, discount, policy=policy)[mdp.starts].mean() for policy in learned.policy]
    assert evaluated_in(mdp, Options(bet_fraction=0.9, discount=discount, runs=2), learned).earned == pytest.approx(
        exact, rel=0.01
    )


def test_learning_builds_on_a_starting_table():
    mdp = random_mdp(7)
    exact = solve(mdp, 0.9)
    cold, warm = (np.abs(q_learning(mdp, 0.9, steps=300, initial=first).q - exact).max() for first in (0, exact))
    assert warm < cold / 4


def test_traces_are_those_of_a_table_of_accumulating_traces():
    returns = np.random.default_rng(0).uniform(-0.5, 0.5, 7)
    ring = ReturnMDP(np.ones((7, 1, 1)), np.roll(range(7), -1).reshape(7, 1, 1), returns.reshape(7, 1, 1), start=0)
    q, traces = np.zeros((2, 7))
    for state in np.arange(5000) % 7:
        traces = 0.9 * 0.95 * traces + np.eye(7)[state]
        q += 0.001 * traces * (np.log1p(returns[state]) + 0.9 * q[(state + 1) % 7] - q[state])
    learned = q_learning(ring, rule=updates.Sarsa(0.95), step_size=0.001, steps=5000)
    assert learned.q.ravel() == pytest.approx(q, abs=1e-6)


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


@pytest.mark.parametrize("epsilon", [0.3, (0.6, 0), (1, 0.1, 0), lambda step: 0.6 * (step < 25_000)])
def test_a_rule_of_ones_own_counts_the_exploration_that_epsilons_schedule_asks_for(epsilon):
    class Counting(NamedTuple):
        def update(self, step):
            return updates.Update(1.0)

    mdp = ReturnMDP(np.ones((1, 3, 1)), np.zeros((1, 3, 1)), np.zeros((1, 3, 1)))
    learned = q_learning(mdp, rule=Counting(), step_size=1, epsilon=epsilon, initial=[0, 0, 100], steps=50_000)
    counts = learned.q.ravel()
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
        ({"bet_fraction": 0}, "bet_fraction is 0"),
        ({"bet_fraction": [0.5]}, "one bet_fraction"),
        ({"discount": 1.1}, "discount is 1.1"),
        ({"epsilon": 2}, "epsilon is 2"),
        ({"epsilon": lambda step: 1 - step / 10}, "probabilities from 0 to 1"),
        ({"initial": np.zeros(3)}, r"shape \(1, 2\)"),
        ({"initial": [0, np.nan]}, "not finite"),
        ({"discount": 1}, "for ever"),
        ({"runs": 10**5, "snapshots": 10**4}, "the limit"),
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
