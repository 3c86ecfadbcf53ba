"""Studies and journals that a release saved open whole, and decide as they did. Never regenerate these archives.

Each folder in one is a study of simulated prices without its report, the last of those prices, and the decisions
that the release which saved it made on them. Some also hold a journal, and where its runs took it. `journals-N`
holds journals of format N with real fills, each beside its export, later prices and what its last run gave.
"""

import hashlib
import json
import math
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import compoundrl as crl
from compoundrl.api.result import saved_strategy
from compoundrl.markets import simulate

STUDIES = {
    1: ["constant", "linear", "network", "portfolio", "q", "dqn", "lstm"],
    2: ["pool", "portfolio", "rule", "q", "ppo"],
    3: ["pool", "portfolio", "signals", "futures", "exact", "rule", "q", "ppo"],
}


def unpack(version, folder):
    with zipfile.ZipFile(Path(__file__).with_name("formats") / f"{version}.zip") as archive:
        archive.extractall(folder)


def own_member():
    return "rules.py:cross" if Path("rules.py").exists() else None


@pytest.mark.parametrize(("version", "name"), [(version, name) for version in STUDIES for name in STUDIES[version]])
def test_a_saved_study_opens_and_decides_as_it_did(version, name, tmp_path, monkeypatch):
    unpack(version, tmp_path)
    monkeypatch.chdir(folder := tmp_path / name)
    study = crl.load(folder, members=own_member())
    assert study.summary["format_version"] == version
    saved, signal = json.loads((folder / "summary.json").read_text()), study.signal(folder / "prices.csv")
    for shown in (study, signal):
        assert (shown.verdict, shown.p_value) == (saved["verdict"], saved["p_value"])
        assert ("before 0.4" in shown.sentence) == (version < 3)
    assert len(study.positions) == study.summary["folds"][0]["bars"]
    assert len(study.trades) == study.summary["strategy"]["trades"]
    ends = {line.name: line.y[-1] for line in study.plot().data}
    final = study.strategy["final_equity"]  # which is drawn as a power of ten where it is vast
    assert ends["Strategy"] == pytest.approx(final if final < 1e15 else math.log10(final))
    assert ("Buy-and-hold" in ends) == (version > 1)
    then, now = pd.read_csv(folder / "decisions.csv"), signal.positions
    assert now.iloc[-len(then) :, 1:-1].to_numpy() == pytest.approx(
        then.iloc[:, 1:-1].to_numpy(), abs=1e-3, nan_ok=True
    )


@pytest.mark.parametrize("name", ["pool", "portfolio"])
def test_a_journal_of_format_1_goes_on_as_it_did(name, tmp_path):
    unpack(2, tmp_path)
    then = json.loads((tmp_path / name / "followed.json").read_text())
    now = crl.follow(tmp_path / name, tmp_path / name / "prices.csv")
    assert (now["time"], len(now.positions)) == (then.pop("time"), 31)
    assert now["earlier_test"]
    assert "before 0.4" in (tmp_path / name / "journal.html").read_text(encoding="utf-8")
    for key, value in then.items():
        assert now[key] == pytest.approx(value, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("name", ["split", "future"])
def test_a_real_account_of_format_1_opens_whole_and_its_fills_can_be_voided(name, tmp_path):
    unpack("journals-1", tmp_path)
    folder = tmp_path / name
    then, now = json.loads((folder / "followed.json").read_text()), crl.follow(folder, fills=folder / "fills.csv")
    assert (now["time"], now["units"], now["fills"]) == (then["time"], then["units"], [])
    assert {symbol: one["units"] for symbol, one in now["orders"].items()} == then["orders"]
    # Format 1 charged a roll at the new contract's price, where it is now the old one's.
    money = pytest.approx([then["cash"], then["paper_equity"], *then["curve"]], abs=2 if name == "future" else 1e-6)
    assert [now["cash"], now["paper_equity"], *now.equity] == money
    assert now["status"]["slippage_bps"] == pytest.approx(then["slippage_bps"])
    assert len(crl.follow(folder, folder / "prices.csv", void=1).fills) == len(now.fills) - 1
    assert crl.follow(folder, undo=True).equity.equals(now.equity)
    with pytest.raises(crl.InputError, match="recorded in an earlier format"):
        crl.follow(folder, undo=True)


def test_fills_of_format_1_count_once_in_any_zone_and_one_that_it_misread_is_refused(tmp_path):
    unpack("journals-1", tmp_path)
    folder, fills = tmp_path / "split", pd.read_csv(tmp_path / "split/fills.csv")
    before, times = crl.follow(folder), pd.to_datetime(fills["time"], format="ISO8601")  # which it had in UTC
    for zone in ("America/New_York", "Australia/Sydney"):
        fills["time"] = times.dt.tz_localize("UTC").dt.tz_convert(zone)
        again = crl.follow(folder, fills=fills)
        assert (again["fills"], again["units"], again["cash"]) == ([], before["units"], before["cash"])
    fills.loc[0, "units"] *= -1
    with pytest.raises(crl.InputError, match=r"earlier release read.*void=1"):
        crl.follow(folder, fills=fills)


@pytest.mark.parametrize("name", ["", "signals", "futures", "portfolio", "rule"])
def test_a_journal_of_format_2_opens_whole_goes_on_and_can_be_undone(name, tmp_path, monkeypatch):
    """Between them they hold fills, aliases, a deposit, a statement, a void, an undone run and an adopted study."""
    unpack(3 if name else "journals-2", tmp_path)
    monkeypatch.chdir(tmp_path / name)
    *earlier, last, later = json.loads(Path("followed.json").read_text())

    def check(now, then):
        now = now.summary | {"orders": {symbol: one["units"] for symbol, one in now["orders"].items()}}
        assert now["time"] == then.pop("time")
        assert {key: now[key] for key in then} == {key: pytest.approx(then[key], rel=1e-5, abs=1e-4) for key in then}

    check(crl.follow(".", fills=None if name else "fills.csv"), dict(last))
    check(crl.follow(".", "prices.csv", members=own_member()), later)
    for then in (last, *earlier[::-1]):
        check(crl.follow(".", undo=True), then)


def test_a_journal_of_format_1_that_was_changed_is_refused_and_stays_as_it_is(tmp_path):
    unpack("journals-1", tmp_path)
    with closing(sqlite3.connect(path := tmp_path / "split/journal.sqlite")) as connection:
        connection.executescript("DROP TRIGGER no_UPDATE_fills; UPDATE fills SET units = 1")
    before = path.read_bytes()
    with pytest.raises(crl.InputError, match="cut short or changed"):
        crl.follow(path.parent)
    assert path.read_bytes() == before


def test_a_foreign_summary_is_refused_in_format_1_too(tmp_path):
    unpack(1, tmp_path)
    (tmp_path / "linear/summary.json").replace(tmp_path / "q/summary.json")
    with pytest.raises(crl.InputError, match=r"summary\.json"):
        crl.load(tmp_path / "q")


def test_a_folder_of_format_1_is_held_to_its_hidden_list_of_files(tmp_path):
    unpack(1, tmp_path)
    folder = tmp_path / "linear"
    written = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.iterdir()}
    (folder / ".compoundrl-written.json").write_text(json.dumps({"study": written}))  # the archive leaves it out
    assert crl.load(folder).summary["policy"]["model"] == "linear"
    (folder / "policy.json").write_text((folder / "policy.json").read_text().replace("3600", "3601"))
    with pytest.raises(crl.InputError, match=r"policy\.json"):
        crl.load(folder)


def test_a_study_of_format_1_is_not_run_again_with_free_borrowing(tmp_path):
    unpack(1, tmp_path)
    again = crl.study(simulate("noise", 600).prices, config=tmp_path / "constant", agent="eg")
    assert again.summary["settings"]["borrow_rate"] == 0.05


def test_a_rule_of_format_1_keeps_the_features_that_it_ignores():
    summary = {"format_version": 1, "settings": {"agent": "eg", "features": ["x1"], "clip": 0.2}}
    assert saved_strategy(summary).settings.features == ("x1",)


def test_todays_agent_takes_over_a_stored_pool_at_its_refit_and_the_run_says_so(tmp_path):
    unpack(2, tmp_path)
    folder = tmp_path / "pool"
    known = pd.read_csv(folder / "prices.csv", index_col=0, parse_dates=True)
    bars = crl.load(folder).summary["policy"]["refit_after_bars"]
    later = known.iloc[[-1, -2] * (bars // 2 + 1)]
    later.index = known.index[-1] + (known.index[-1] - known.index[-2]) * pd.RangeIndex(1, len(later) + 1)
    assert "taken over" not in " ".join(crl.follow(folder, folder / "prices.csv")["notes"])
    assert "taken over" in " ".join(crl.follow(folder, pd.concat([known, later]))["notes"])
