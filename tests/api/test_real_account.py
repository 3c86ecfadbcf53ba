"""A real account under `follow`: what its owner reports, the orders that come of it, and taking it all back."""

import errno
import os
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import compoundrl as crl
from compoundrl.live.account import Books
from compoundrl.storage.journal import Journal

FRIDAY = 199
"""The last bar that is studied."""
HALVES = {"agent": "fixed:weights=AAA=0.5,BBB=0.45", "equity": 20_000, "lot": 1, "fee_bps": 0, "rebalance": "1q"}
HALVES |= {"borrow_rate": 0, "short_fee": 0}
DAYS = pd.bdate_range("2022-01-03", periods=300, name="time")
WHOLE = pd.DataFrame(
    50 * np.random.default_rng(1).lognormal(0, 0.01, (300, 3)).cumprod(axis=0), DAYS, ["AAA", "BBB", "CCC"]
).round(2)
PRICES = WHOLE[["AAA", "BBB"]]
NEUTRAL = {"agent": "fixed:weights=AAA=0.3,BBB=-0.3", "short": True}
ONE_GROUP = pd.DataFrame({"symbol": ["AAA", "BBB"], "group": "banks"})
FILES = ("orders.csv", "journal-positions.csv", "journal-fills.csv")


def studied(folder, prices=PRICES, until=FRIDAY, **options):
    crl.study(prices[: until + 1], out=folder, **HALVES | options)
    return folder


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return studied(tmp_path_factory.mktemp("saved"))


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "study")


def follow(folder, bar, prices=PRICES, **options):
    return crl.follow(folder, prices[: bar + 1], **options)


def fill(bar, symbol, units, cost=0.0, at=None, price=None):
    time = DAYS[bar] + pd.Timedelta(f"{at or '00:00'}:00")
    return {"time": time, "symbol": symbol, "units": units, "price": price or WHOLE[symbol].iloc[bar], "cost": cost}


def deposit(bar, amount):
    return {"time": DAYS[bar], "deposit": amount}


def table(*rows):
    return pd.DataFrame(rows, columns=["time", "symbol", "units", "price", "cost", "deposit"])


def statement(cash, **units):
    return pd.DataFrame({"symbol": [*units, "Cash"], "units": [*units.values(), cash]})


def orders(followed):
    return {symbol: one["units"] for symbol, one in followed["orders"].items() if one["units"]}


def lasting(followed):
    return {
        key: value for key, value in followed.summary.items() if key not in ("notes", "fills", "voided", "reconciled")
    }


def invested(folder, prices=PRICES):
    """The rows that fill the first orders in full, at the close that they were sized at."""
    first = follow(folder, FRIDAY, prices)
    return [
        fill(FRIDAY + 1, name, units, price=first["orders"][name]["price"]) for name, units in orders(first).items()
    ]


def dump(folder):
    with closing(sqlite3.connect(folder / "journal.sqlite")) as connection:
        return set(connection.iterdump())


def test_a_run_shows_the_fills_that_it_took_and_a_fill_with_and_without_its_time_counts_once(folder):
    first = follow(folder, 201, fills=table(fill(200, "AAA", 10)))
    assert [(one["id"], one["symbol"], one["units"]) for one in first["fills"]] == [(1, "AAA", 10)]
    for rows in (
        [fill(200, "AAA", 10, at="09:35")],
        [fill(200, "AAA", 10)],
        [fill(200, "AAA", 10), fill(200, "AAA", 10, at="09:35")],
    ):
        again = follow(folder, 201, fills=table(*rows))
        assert (again["units"]["AAA"], again["fills"]) == (10, [])
    assert follow(folder, 201, fills=table(fill(200, "AAA", 10, at="14:00")))["units"]["AAA"] == 20
    assert follow(folder, 201, fills=table(fill(201, "BBB", 5), fill(201, "BBB", 5)))["units"]["BBB"] == 10


@pytest.mark.parametrize("cost", [0, 3])
def test_a_fill_and_its_opposite_are_as_if_never_made(folder, cost):
    right = fill(200, "AAA", 10, 1)
    clean = follow(shutil.copytree(folder, folder.with_name("clean")), 205, fills=table(right))
    follow(folder, 201, fills=table(fill(200, "AAA", 100, 3, price=60)))
    mended = follow(
        folder, 205, fills=table(fill(200, "AAA", 100, 3, price=60), fill(200, "AAA", -100, cost, price=60), right)
    )
    assert lasting(mended) == lasting(clean)
    assert mended.reported.state.tolist() == ["corrected", "corrected", "standing"]


def test_a_round_trip_at_one_price_pays_its_costs(folder):
    same_day = fill(200, "AAA", 10, 3, "10:00", 50), fill(200, "AAA", -10, 3, "15:00", 50)
    next_day = fill(201, "BBB", 10, 3, price=50), fill(202, "BBB", -10, 3, price=50)
    followed = follow(folder, 203, fills=table(*same_day, *next_day))
    assert (followed["cash"], followed["status"]["fills"]) == (20_000 - 12, 4)


def test_a_void_fill_stays_void_when_the_export_is_given_again(folder):
    export = table(fill(200, "AAA", 10, 1), fill(200, "BBB", 70, 9, price=45))
    clean = follow(shutil.copytree(folder, folder.with_name("clean")), 230, fills=export[:1])
    follow(folder, 230, fills=export)
    voided = crl.follow(folder, void=2)
    assert [one["id"] for one in voided["voided"]] == [2]
    assert lasting(voided) == lasting(follow(folder, 230, fills=export)) == lasting(clean)
    with pytest.raises(crl.InputError, match=r"no such fill\. The journal's are 1 to 2"):
        crl.follow(folder, void=3)


def test_a_revised_fill_is_refused_with_a_remedy_that_works_and_a_vanished_one_is_named(folder):
    follow(folder, 201, fills=table(fill(200, "AAA", 10), fill(200, "BBB", 5)))
    revised = table(fill(200, "AAA", 10, cost=1.0), fill(200, "BBB", 5))
    with pytest.raises(crl.InputError, match="void=1"):
        follow(folder, 201, fills=revised)
    assert follow(folder, 201, fills=revised, void=1)["units"] == {"AAA": 10, "BBB": 5}
    assert any("--void 2" in note for note in follow(folder, 201, fills=revised[:1])["notes"])


@pytest.mark.parametrize(("others", "right"), [([], 40), ([fill(200, "BBB", 5)], 40), ([fill(200, "BBB", 5)], -4000)])
def test_a_fill_that_is_corrected_in_its_file_is_not_counted_beside_the_slip(folder, others, right):
    follow(folder, 201, fills=table(fill(200, "AAA", 4000), *others))
    mended = table(fill(200, "AAA", right), *others)
    with pytest.raises(crl.InputError, match="void=1"):
        crl.follow(folder, fills=mended)
    assert crl.follow(folder, fills=mended, void=1)["units"]["AAA"] == right


def test_a_slip_is_taken_back_by_a_file_of_its_opposite_and_the_right_fill(folder):
    follow(folder, 201, fills=table(fill(200, "AAA", 4000)))
    assert crl.follow(folder, fills=table(fill(200, "AAA", -4000), fill(200, "AAA", 40)))["units"]["AAA"] == 40


def test_the_journal_remembers_aliases_and_the_account_until_that_run_is_undone(folder):
    def export(bar, name):
        return table(*(fill(bar, "AAA", units) | {"symbol": name} for units in (10, 7))).assign(account=["me", "you"])

    follow(folder, 205)
    crl.follow(folder, fills=export(200, "US0000000001"), alias="US0000000001=AAA", account_id="me")
    crl.follow(folder, fills=export(201, "OLD"), alias="OLD=AAA")
    assert crl.follow(folder, fills=export(202, "US0000000001"))["units"]["AAA"] == 30
    for _ in range(3):
        crl.follow(folder, undo=True)
    with pytest.raises(crl.InputError, match="me, you"):
        crl.follow(folder, fills=export(202, "AAA"))


@pytest.mark.parametrize("year", [2023, 2202])
def test_a_fill_with_a_mistyped_year_is_refused(folder, year):
    with pytest.raises(crl.InputError, match="in the future"):
        follow(folder, 201, fills=table(fill(200, "AAA", 10) | {"time": DAYS[200].replace(year=year)}))


def test_a_share_at_a_price_below_zero_is_refused(folder):
    with pytest.raises(crl.InputError, match="has the price -50"):
        follow(folder, 201, fills=table(fill(200, "AAA", 10, price=-50)))


def test_an_account_that_a_slip_has_ruined_is_called_overdrawn_and_sold(folder):
    ruined = follow(folder, 201, fills=table(fill(200, "AAA", 8000, price=70)))
    assert ("overdrawn by 540," in ruined["notes"][0], orders(ruined)) == (True, {"AAA": -8000})


def test_the_rest_of_a_partial_fill_is_ordered_until_the_target_is_met_and_then_no_more(folder):
    aaa, bbb = invested(folder)
    rows = [aaa | {"units": 1}, bbb]
    part = follow(folder, 203, fills=table(*rows))
    assert orders(part) == {"AAA": 0.5 * part["equity"] // PRICES.AAA.iloc[203] - 1}
    assert (part["position"]["AAA"], part["target"]["AAA"], round(part["holding"]["AAA"], 2)) == (0.5, 0.5, 0)
    rows.append(fill(204, "AAA", orders(part)["AAA"]))
    assert not any(orders(follow(folder, bar, fills=table(*rows))) for bar in range(204, 255, 8))


@pytest.mark.parametrize("terms", [{}, {"lot": None}, {"commission": 1}, {"max_weight": 0.5}])
def test_an_account_that_fills_its_orders_has_none_off_the_schedule_and_no_breach(tmp_path, terms):
    studied(tmp_path, **{"rebalance": "1w"} | terms)
    rows, days = [], set()
    for bar in range(FRIDAY, 211):
        followed = follow(tmp_path, bar, fills=table(*rows) if rows else None)
        rows += [fill(bar + 1, symbol, round(units, 2)) for symbol, units in orders(followed).items()]
        days |= {DAYS[bar].day_name()} if orders(followed) and bar > FRIDAY else set()
        assert not followed["breaches"]
    assert days <= {"Monday"}
    assert len(rows) > 2 or "commission" in terms


def test_a_fill_after_the_last_bar_answers_its_orders_and_a_deposit_there_changes_them(folder):
    rows = invested(folder)
    assert orders(follow(folder, FRIDAY, fills=table(*rows))) == {}
    assert orders(follow(folder, FRIDAY, fills=table(*rows, deposit(200, 20_000))))["AAA"] == pytest.approx(
        rows[0]["units"], abs=1
    )


FUTURE = pd.DataFrame({"symbol": ["AAA"], "kind": "future", "multiplier": 10, "margin": 200})


@pytest.mark.parametrize(
    ("terms", "slip", "words"),
    [
        ({}, fill(205, "AAA", 8000), "overdrawn by"),
        ({}, deposit(205, -8000), "overdrawn by"),
        ({}, fill(205, "AAA", -200), "long only"),
        ({"agent": "fixed:weights=AAA=0.3", "max_weight": 0.3}, fill(205, "AAA", 100), "limit is 30.0%"),
        ({"max_leverage": 1.5}, fill(205, "AAA", 600), "limit is 1.5"),
        ({"max_leverage": 10, "instruments": FUTURE}, fill(205, "AAA", 100), "need a margin"),
        (NEUTRAL | {"max_net": 0}, fill(205, "BBB", 100), "--max-net is 0.0%"),
        (NEUTRAL | {"max_group_net": 0.02, "instruments": ONE_GROUP}, fill(205, "AAA", -100), "in AAA, BBB come to"),
        (NEUTRAL | {"max_group": 0.6, "instruments": ONE_GROUP}, fill(205, "AAA", 100), "--max-group is 60.0%"),
        (NEUTRAL | {"instruments": ONE_GROUP.assign(min_weight=[0.2, None])}, fill(205, "AAA", -100), "are 20.0% to"),
    ],
)
def test_a_breach_leads_the_notes_and_its_orders_mend_it_off_the_schedule(tmp_path, terms, slip, words):
    rows = [*invested(studied(tmp_path, **terms)), slip]
    broken = follow(tmp_path, 206, fills=table(*rows))
    assert words in broken["notes"][0] == broken["breaches"][0]
    mended = follow(tmp_path, 206, fills=table(*rows, *(fill(206, *order) for order in orders(broken).items())))
    assert (mended["breaches"], orders(mended), mended["cash"] >= 0) == ([], {}, True)


@pytest.mark.parametrize("cause", ["a rise", "a withdrawal", "more units"])
def test_a_small_overdraft_waits_for_the_schedule_only_if_the_orders_themselves_made_it(tmp_path, cause):
    aaa, bbb = invested(studied(tmp_path, agent="fixed"))
    rows = {
        "a rise": [aaa | {"price": aaa["price"] * 1.02}],
        "a withdrawal": [aaa, deposit(201, -200)],
        "more units": [aaa | {"units": aaa["units"] + 4}],
    }
    followed = follow(tmp_path, 202, fills=table(bbb, *rows[cause]))
    assert -250 < followed["cash"] < 0
    assert any("overdrawn by" in note for note in followed["notes"])
    sold = -sum(one["value"] for one in followed["orders"].values())
    assert (sold, followed["breaches"]) == (0, []) if cause == "a rise" else sold >= -followed["cash"]


TRADES = st.tuples(
    st.integers(200, 212), st.sampled_from(["AAA", "BBB"]), st.integers(-300, 600), st.sampled_from([0, 1])
)


@settings(max_examples=12)
@given(
    st.lists(TRADES, min_size=1, max_size=5, unique_by=lambda trade: trade[:2]), st.integers(-5000, 5000), st.booleans()
)
def test_any_fills_add_up_and_their_orders_leave_an_account_that_needs_no_more(
    saved, tmp_path_factory, trades, transfer, is_suspended
):
    folder = shutil.copytree(saved, tmp_path_factory.mktemp("any") / "study")
    prices = PRICES.assign(BBB=PRICES.BBB[:213]) if is_suspended else PRICES
    rows = [deposit(201, transfer or 1), *(fill(*trade) for trade in trades if trade[2])]
    followed = follow(folder, 230, prices, fills=(export := table(*rows)))
    assert followed["cash"] == pytest.approx(
        20_000 + export.deposit.sum() - (export.units * export.price + export.cost).sum()
    )
    assert followed["units"] == {symbol: export.units[export.symbol == symbol].sum() for symbol in PRICES}
    assert not (is_suspended and "BBB" in orders(followed))
    after = crl.follow(folder, fills=table(*rows, *(fill(230, *order) for order in orders(followed).items())))
    assert orders(after) == {}
    assert after["cash"] >= min(followed["cash"], 0) or "short" in " ".join(followed["breaches"])
    assert bool(after["breaches"]) <= any("cannot mend" in breach for breach in followed["breaches"])


def test_drift_beyond_a_limit_is_no_breach(tmp_path):
    rows = invested(studied(tmp_path, max_weight=0.5))
    rising = PRICES.assign(AAA=PRICES.AAA * 1.02 ** (np.arange(300) - 200).clip(0))
    followed = follow(tmp_path, 240, rising, fills=table(*rows))
    assert (followed["holding"]["AAA"] > 0.6, followed["breaches"], orders(followed)) == (True, [], {})


@pytest.mark.parametrize("leverage", [1, 1.8])
def test_a_suspended_holding_stays_and_its_money_is_spent_only_once_it_is_sold(tmp_path, leverage):
    def evenly(prices):
        trades = prices.close.notna()
        return leverage * trades.div(trades.sum(axis=1), axis=0)

    studied(tmp_path, agent=evenly, rebalance=None, max_leverage=leverage)
    rows, gone = invested_with(tmp_path, evenly), PRICES.assign(BBB=PRICES.BBB[:205])
    for bar in (207, 230):
        followed = follow(tmp_path, bar, gone, fills=table(*rows), agent=evenly)
        assert followed["units"]["BBB"] == rows[1]["units"]
        after = (
            followed["holding"]["BBB"]
            + followed["holding"]["AAA"]
            + followed["orders"]["AAA"]["value"] / followed["equity"]
        )
        assert after <= max(leverage, sum(followed["holding"].values())) + 1e-9
    assert "BBB" not in orders(followed)
    sold = follow(
        tmp_path,
        230,
        gone,
        fills=table(*rows, fill(230, "BBB", -rows[1]["units"], price=PRICES.BBB.iloc[204])),
        agent=evenly,
    )
    assert (sold["units"]["BBB"], orders(sold)["AAA"] > 0) == (0, True)


def invested_with(folder, agent):
    first = follow(folder, FRIDAY, agent=agent)
    return [
        fill(FRIDAY + 1, name, units, price=first["orders"][name]["price"]) for name, units in orders(first).items()
    ]


def test_a_first_statement_is_the_opening_balance_and_a_repeat_changes_nothing(folder):
    held = statement(5000, AAA=300, XYZ=7)
    first, before = follow(folder, FRIDAY, account=held), dump(folder)
    equity = 5000 + 300 * PRICES.AAA.iloc[FRIDAY]
    assert (first["units"], first["cash"], first["equity"]) == ({"AAA": 300, "BBB": 0}, 5000, equity)
    assert [(one["symbol"], one["difference"]) for one in first["reconciled"]["differences"]] == [
        ("AAA", 300),
        (None, -15_000),
    ]
    assert first["reconciled"]["transfer"] == pytest.approx(equity - 20_000)
    assert orders(first)["AAA"] < 0 < orders(first)["BBB"]
    assert (lasting(follow(folder, FRIDAY, account=held)), dump(folder)) == (lasting(first), before)
    later = follow(folder, 203)
    assert later.equity.iloc[[0, -1]].tolist() == pytest.approx([20_000, 20_000 * later["equity"] / equity])


@pytest.mark.parametrize(
    ("cash", "units", "result"),
    [(5000, 0, 0), (-3000, 0, 0), (0, 50, 0), (15, 0, 0), (-4, 0, -4), (-10 * PRICES.AAA.iloc[205] - 2, 10, -2)],
)
def test_a_difference_is_a_result_only_if_unreported_trades_and_costs_explain_it(folder, cash, units, result):
    before = follow(folder, 205, fills=table(fill(200, "AAA", 100)))
    after = crl.follow(folder, account=statement(before["cash"] + cash, AAA=100 + units))
    assert after.equity.iloc[-1] - before.equity.iloc[-1] == pytest.approx(result, abs=1e-6)


def test_shares_that_come_in_after_a_split_are_a_transfer(tmp_path):
    prices = pd.DataFrame(
        {"close": PRICES.AAA / np.where(DAYS[202] < DAYS, 4, 1), "split": np.where(DAYS[203] == DAYS, 4, 1)}
    )
    studied(tmp_path, prices := prices.assign(symbol="AAA"), agent="fixed")
    before = follow(tmp_path, 205, prices, fills=table(fill(200, "AAA", 100)))
    after = crl.follow(tmp_path, account=statement(before["cash"], AAA=450))
    assert (before["units"], after.equity.iloc[-1]) == ({"AAA": 400}, pytest.approx(before.equity.iloc[-1]))


def test_an_account_that_opens_or_is_funded_between_the_days_of_the_schedule_starts_at_once(folder):
    large = follow(shutil.copytree(folder, folder.with_name("large")), 210, account=statement(80_000, AAA=400))
    assert orders(large)["AAA"] == 0.5 * large["equity"] // PRICES.AAA.iloc[210] - 400
    assert orders(follow(folder, FRIDAY, account=statement(0))) == {}
    assert orders(follow(folder, 210, fills=table(deposit(208, 9000))))["AAA"] == 4500 // PRICES.AAA.iloc[210]


def test_a_statement_revives_a_target_only_if_it_shows_the_order_unfilled(folder):
    met = follow(folder, 205, fills=table(*invested(folder)))
    assert orders(crl.follow(folder, account=statement(met["cash"], **met["units"] | {"AAA": 230}))) == {}
    assert orders(crl.follow(folder, account=statement(met["cash"] + 9000, **met["units"] | {"AAA": 1})))["AAA"] > 100


def test_a_holding_without_a_price_that_the_broker_writes_off_is_a_loss(folder):
    before = follow(folder, 230, PRICES.assign(BBB=PRICES.BBB[:205]), fills=table(fill(200, "BBB", 100)))
    assert crl.follow(folder, account=statement(before["cash"])).equity.iloc[-1] == pytest.approx(before["cash"])


def test_fills_reported_after_a_statement_count_only_if_they_were_made_after_it(folder):
    follow(folder, 204, account=statement(15_000, AAA=100))
    saturday = {"time": DAYS[204] + pd.Timedelta(days=1), "deposit": 1000}
    rows = fill(200, "AAA", 60), fill(204, "AAA", 40, at="15:00"), saturday, fill(205, "AAA", 5)
    later = follow(folder, 206, fills=table(*rows))
    assert (later["units"]["AAA"], later["cash"]) == (105, pytest.approx(16_000 - 5 * PRICES.AAA.iloc[205]))


def test_an_old_export_of_holdings_does_not_wipe_out_the_fills_given_with_it(folder):
    held = statement(20_000)
    follow(folder, FRIDAY, account=held)
    later = follow(folder, 201, account=held, fills=table(fill(200, "AAA", 60)))
    assert (later["units"]["AAA"], any("--account was not used" in note for note in later["notes"])) == (60, True)
    assert crl.follow(folder, account=held)["units"]["AAA"] == 0


def test_each_run_is_undone_in_turn_down_to_nothing_and_no_row_goes(tmp_path):
    studied(tmp_path, agent="ons", folds=10, rebalance=None)
    revised = PRICES.copy()
    revised.iloc[203, 0] *= 1.02

    def adopted():
        return follow(
            studied(tmp_path, WHOLE[["AAA", "CCC"]], 225, agent="eg"),
            228,
            WHOLE.assign(AAA=revised.AAA),
            adopt=True,
            accept_changes=True,
        )

    runs = [
        lambda: follow(tmp_path, FRIDAY),
        lambda: follow(tmp_path, 205, fills=table(fill(200, "AAA", 60, 1), fill(201, "BBB", 9))),
        lambda: crl.follow(tmp_path, void=1),
        lambda: follow(tmp_path, 205, revised, accept_changes=True),
        lambda: follow(tmp_path, 225, revised, account=statement(9000, AAA=100, BBB=80)),
        adopted,
    ]
    states = [(lasting(run()), [(tmp_path / name).read_bytes() for name in FILES]) for run in runs]
    assert states[-1][0]["refits"]
    crl.follow(tmp_path)  # which changes nothing, and so is no run
    for state in states[-2::-1]:
        rows = dump(tmp_path)
        assert (lasting(crl.follow(tmp_path, undo=True)), [(tmp_path / name).read_bytes() for name in FILES]) == state
        assert rows < dump(tmp_path)
    assert (crl.follow(tmp_path, undo=True)["time"], len(pd.read_csv(tmp_path / "orders.csv"))) == (None, 0)
    with pytest.raises(crl.InputError, match="no run to take back"):
        crl.follow(tmp_path, undo=True)
    assert follow(tmp_path, 226, WHOLE)["symbols"] == ["AAA", "CCC"]


@pytest.mark.parametrize("has_price", [True, False])
@pytest.mark.parametrize("is_real", [True, False])
def test_adopting_keeps_the_account_and_sells_what_the_new_study_does_not_trade(folder, is_real, has_price):
    rows = invested(folder)
    before = follow(folder, 210, fills=table(*rows) if is_real else None)
    prices = WHOLE if has_price else WHOLE[["AAA", "CCC"]]
    studied(folder, prices, 205, agent="fixed:weights=AAA=0.5,CCC=0.45", equity=5000, symbols="AAA,CCC")
    assert any("--adopt" in note for note in follow(folder, 210)["notes"])
    adopted = follow(folder, 210, prices, adopt=True)
    assert adopted.equity.tolist() == pytest.approx(before.equity.tolist())
    assert (adopted["units"], adopted["cash"]) == (before["units"] | {"CCC": 0}, pytest.approx(before["cash"]))
    assert (orders(adopted)["BBB"], orders(adopted)["CCC"] > 100) == (-before["units"]["BBB"], True)
    assert lasting(follow(folder, 210, prices, adopt=True)) == lasting(adopted)
    later, price = follow(folder, 211, prices), PRICES.BBB.iloc[211 if has_price else 210]
    if is_real:
        assert later["orders"]["BBB"]["price"] == price
        assert (sum(one["value"] for one in later["orders"].values() if one["units"] > 0) > later["cash"]) == has_price
        later = follow(folder, 212, prices, fills=table(*rows, fill(212, "BBB", -before["units"]["BBB"])))
        assert orders(later)["CCC"] > 100
    else:
        assert later.fills.query("symbol == 'BBB'").price.iloc[-1] == price
    assert later["symbols"] == ["AAA", "CCC"]


def test_adopting_carries_a_future_with_its_multiplier_and_shares_through_a_split(tmp_path):
    studied(tmp_path, instruments=FUTURE)
    before = follow(tmp_path, 210, fills=table(fill(200, "AAA", 20), fill(200, "BBB", 100)))
    split = WHOLE[["BBB", "CCC"]] / [4, 1]
    adopted = follow(studied(tmp_path, split, 210, agent="fixed"), 210, split, adopt=True)
    assert (adopted["units"], adopted["equity"]) == ({"BBB": 400, "CCC": 0, "AAA": 20}, pytest.approx(before["equity"]))
    assert adopted["orders"]["AAA"]["value"] == pytest.approx(-20 * 10 * PRICES.AAA.iloc[210])


def test_a_lone_asset_is_known_by_its_prices_under_another_file_name(tmp_path):
    for name, symbol, bars in (("old", "AAA", 206), ("new", "AAA", 211), ("other", "BBB", 211)):
        WHOLE[symbol][:bars].rename("close").to_csv(tmp_path / f"{name}.csv")
    terms = HALVES | {"agent": "fixed", "out": tmp_path / "study"}
    crl.study(tmp_path / "old.csv", end=DAYS[FRIDAY], **terms)
    bought = table(fill(200, "AAA", 50)).drop(columns=["symbol", "deposit"])
    crl.follow(terms["out"], tmp_path / "old.csv", fills=bought)
    crl.study(tmp_path / "new.csv", **terms)
    assert crl.follow(terms["out"], tmp_path / "new.csv", fills=bought, adopt=True)["units"] == {"new": 50}
    crl.study(tmp_path / "other.csv", **terms)
    assert orders(crl.follow(terms["out"], tmp_path / "other.csv", adopt=True))["new"] == -50


def test_foreign_shares_are_ordered_paid_for_and_valued_at_the_day_s_rate_also_once_they_are_left(tmp_path):
    rates = pd.DataFrame({"EURUSD": np.linspace(1.05, 1.2, 300)}, DAYS)
    rates[:212].to_csv(fx := tmp_path / "fx.csv")
    euros = 1 / rates.EURUSD.to_numpy()
    terms = {
        "currency": "EUR",
        "fx": fx,
        "instruments": pd.DataFrame({"symbol": [*WHOLE], "currency": ["USD", "EUR", "EUR"]}),
    }
    first = follow(folder := studied(tmp_path / "study", **terms), FRIDAY)
    assert orders(first)["AAA"] == 10_000 // (PRICES.AAA.iloc[FRIDAY] * euros[FRIDAY])
    assert pd.read_csv(folder / "orders.csv").price_currency.tolist() == ["USD", "EUR"]
    real = follow(folder, 210, fills=table(fill(200, "AAA", 100, 2)))
    cash = 20_000 - (2 + 100 * PRICES.AAA.iloc[200]) * euros[200]
    assert [real["cash"], real["equity"]] == pytest.approx([cash, cash + 100 * PRICES.AAA.iloc[210] * euros[210]])
    studied(folder, others := WHOLE[["BBB", "CCC"]], agent="fixed", instruments=terms["instruments"])
    adopted = follow(folder, 210, others, adopt=True)
    assert (adopted["equity"], adopted["foreign"]) == (pytest.approx(real["equity"]), {"AAA": "USD"})
    assert orders(follow(folder, 280, others))["AAA"] == -100


def test_books_that_go_on_from_a_kept_bar_are_those_worked_out_afresh(folder, monkeypatch):
    rows = [*invested(folder), deposit(212, 500), fill(221, "AAA", -20, 1), fill(203, "BBB", 7, 1)]
    for bar, count in ((215, 3), (235, 4), (250, 5), (275, 5)):  # the last fill comes weeks late
        kept = follow(folder, bar, fills=table(*rows[:count]))
        with monkeypatch.context() as patch:
            patch.setattr(Books, "_key", lambda *arguments: "of other books")
            afresh = crl.follow(folder)
        assert (lasting(afresh), afresh.equity.tolist()) == (lasting(kept), kept.equity.tolist())
    assert any("0/real" in row for row in dump(folder))


def test_orders_are_never_ahead_of_the_journal_and_old_ones_do_not_outlive_it(folder, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    follow(folder, FRIDAY)
    first = (folder / "orders.csv").read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "commit", full)
        with pytest.raises(OSError, match="No space"):
            follow(folder, 201)
    assert (folder / "orders.csv").read_bytes() == first
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(crl.InputError, match=r"journal is up to date.*No space"):
            follow(folder, 201)
    assert not (folder / "orders.csv").exists()
    assert crl.follow(folder)["time"] == DAYS[201].isoformat()
    assert pd.read_csv(folder / "orders.csv").empty


def test_the_command_shows_fills_breaches_and_differences_and_takes_them_back(folder, cli, cli_json):
    PRICES[:203].to_csv(prices := folder / "prices.csv")
    table(fill(200, "AAA", 9000), fill(200, "BBB", 10)).to_csv(fills := folder / "fills.csv", index=False)
    statement(1000, BBB=12).to_csv(held := folder / "held.csv", index=False)
    out = cli("follow", folder, prices, "--fills", fills)[1]
    assert out.startswith("Breach: The account is overdrawn by")
    assert " ".join(["1", "2022-10-10", "buy", "9,000", "AAA"]) in " ".join(out.split())
    assert cli_json("follow", folder, "--void", 1)["units"] == {"AAA": 0, "BBB": 10}
    assert "BBB 10 12 2" in " ".join(cli("follow", folder, prices, "--account", held)[1].split())
    assert cli("follow", folder, prices, "--undo")[0] == 2
    assert cli_json("follow", folder, "--undo")["units"] == {"AAA": 0, "BBB": 10}
    assert cli_json("follow", folder, "--undo")["units"] == {"AAA": 9000, "BBB": 10}
    assert "The journal is empty" in cli("follow", folder, "--undo")[1]


def test_shares_that_were_transferred_stop_the_fills_only_until_a_statement_has_shown_them(folder):
    price = PRICES["AAA"].iloc[203]
    rows = [f"{DAYS[202]:%m/%d/%Y},Journaled Shares,AAA,X,40,,,", f"{DAYS[200]:%m/%d/%Y},Buy,AAA,X,10,$50.00,,-$500.00"]

    def export(rows):
        (path := folder / "schwab.csv").write_text(
            "\n".join(["Date,Action,Symbol,Description,Quantity,Price,Fees & Comm,Amount", *rows])
        )
        return path

    old = statement(19_500, AAA=10)
    follow(folder, 201, fills=export(rows[1:]), account=old)
    later = f"{DAYS[203]:%m/%d/%Y},Sell,AAA,X,1,$50.00,,$50.00"
    for account in (None, old):
        with pytest.raises(crl.InputError, match=r"moves 'AAA' in or out.*account"):
            follow(folder, 203, fills=export([later, *rows]), account=account)
    found = follow(folder, 203, fills=export([later, *rows]), account=statement(19_550, AAA=49))
    assert found["reconciled"]["transfer"] == pytest.approx(40 * price)
    next_day = follow(folder, 204, fills=export([later, *rows]))
    assert (next_day["units"]["AAA"], next_day["cash"], next_day["fills"]) == (49, 19_550, [])
    with pytest.raises(crl.InputError, match="moves 'BBB' in or out"):
        follow(folder, 204, fills=export([f"{DAYS[204]:%m/%d/%Y},Stock Merger,BBB,X,5,,,", later, *rows]))


@pytest.mark.parametrize("kind", ["back-adjusted", "contracts"])
def test_a_roll_between_a_broker_s_contracts_is_no_result_and_needs_no_alias(tmp_path, kind):
    old, gap, rolled = PRICES["AAA"], 3, 203
    new = old + gap

    def prices(bar):
        if kind == "back-adjusted":
            return (new if bar >= rolled else old).to_frame("close").assign(symbol="ES")
        is_new = np.arange(len(old)) >= rolled
        columns = {"close": old + gap * is_new, "next_close": new + gap * is_new, "symbol": "ES"}
        return pd.DataFrame(columns | {"contract": np.where(is_new, "202306", "202303")})

    future = pd.DataFrame({"symbol": ["ES"], "kind": "future", "multiplier": 10})
    folder = studied(tmp_path, prices(0), agent="fixed", instruments=future, cash_rate=0)
    rows = [fill(200, "ESH3", 10, 1, price=old.iloc[200])]
    follow(folder, 201, prices(201), fills=table(*rows))
    rows += [fill(rolled, "ESH3", -count, 1, price=old.iloc[rolled]) for count in (4, 6)]
    rows += [fill(rolled, "ESM3", 12, 1, price=new.iloc[rolled])]
    cash = 20_000 - 4 + 10 * (10 * (old.iloc[205] - old.iloc[200]) + 2 * (old.iloc[205] - old.iloc[rolled]))
    for account in (None, statement(cash, ESM3=12)):
        found = follow(folder, 205, prices(205), fills=table(*rows), account=account)
        assert (found["units"], found["cash"]) == ({"ES": 12}, pytest.approx(cash))
    assert found["reconciled"]["differences"] == []
