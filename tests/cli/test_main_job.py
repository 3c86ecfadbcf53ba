import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from compoundrl.markets import simulate

COMMAND = Path(sys.executable).with_name("compoundrl")


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulate("column", 2000, strength=0.4, volatility=0.02).prices.to_frame().to_csv("my prices.csv")
    return "my prices.csv"


def test_from_a_file_to_a_verdict_a_backtest_and_the_next_position(file, cli, cli_json):
    options = ["--features", "x1,x2,x3,x4,x5", "--folds", 2, "--seeds", 2, "--fee-bps", 2]
    status, out, _ = cli("study", file, *options)
    assert status == 0
    assert out.startswith("Edge")
    assert "compoundrl signal 'my prices-study' 'my prices.csv'" in out
    summary = cli_json("study", file, *options, "--out", "again")
    assert summary == json.loads(Path("again/summary.json").read_text())
    replayed = cli_json("backtest", file, "--positions", "again/positions.csv", "--fee-bps", 2)
    assert replayed.items() >= summary["strategy"].items()
    signal = cli_json("signal", "again", file, "--positions", "all.csv")
    assert Path("all.csv").read_text().splitlines()[-1].startswith(signal["time"])
    assert "in sample" in cli("backtest", file, "--positions", "all.csv")[2]
    assert cli_json("signal", "again", file, "--holding", "-0.5")["holding"] == -0.5
    for precious in (file, "again/positions.csv"):
        assert cli("signal", "again", file, "--positions", precious)[0] == 2


def test_the_command_line_wins_over_a_settings_file(file, cli_json):
    Path("my.toml").write_text('fee-bps = 9\nfolds = 2\nshort = true\nfeatures = ["x1"]\nstart = 2015-01-05\n')
    summary = cli_json("study", file, "--config", "my.toml", "--fee-bps", 5, "--out", "first")
    assert summary["settings"].items() >= {"fee_bps": 5, "folds": 2, "short": True, "features": ["x1"]}.items()
    assert summary["data"]["first_time"] == "2015-01-05T00:00:00Z"
    assert cli_json("study", file, "--config", "first") == summary


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["study", "absent.csv"], "absent.csv"),
        (["study", "my prices.csv", "--features", "rsi"], "rsi"),
        (["study", "my prices.csv", "--agent", "sac"], "reinforce"),
        (["study", "my prices.csv", "--fee-bps", "nan"], "basis points"),
        (["study", "my prices.csv", "--folds", "many"], "--folds"),
        (["study", "my prices.csv", "--out", "my prices.csv"], "is a file"),
        (["study", "my prices.csv", "--config", "my prices.csv"], "fee_bps = 10"),
        (["signal", ".", "my prices.csv"], "not a saved study"),
        (["backtest", "my prices.csv"], "--positions"),
    ],
)
def test_bad_input_exits_2_with_one_message(file, cli, arguments, named):
    status, out, err = cli(*arguments, "--json")
    assert (status, out) == (2, "")
    assert err.count("error:") == 1
    assert named in err


def test_fresh_processes_agree_whatever_the_hash_seed_and_workers(file):
    for count in ("1", "2"):
        options = [
            "--features",
            "x1,x2,x3,x4,x5",
            "--folds",
            "2",
            "--seeds",
            "2",
            "--workers",
            count,
            "--out",
            count,
        ]
        subprocess.run(
            [COMMAND, "study", file, *options],
            env=os.environ | {"PYTHONHASHSEED": count},
            check=True,
            capture_output=True,
        )
    for name in ("positions.csv", "summary.json", "policy.safetensors"):
        assert Path("1", name).read_bytes() == Path("2", name).read_bytes()


@pytest.mark.parametrize(
    ("arguments", "heavy"),
    [(["--help"], "numpy"), (["study", "--help"], "numpy"), (["inspect", "my prices.csv"], "jax")],
)
def test_light_commands_import_nothing_heavy(file, arguments, heavy):
    code = f"import sys; from compoundrl.cli.app import main; sys.exit(main({arguments}) or {heavy!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_the_demo_finds_the_planted_edge_and_names_it_as_planted(tmp_path, cli_json):
    studies = cli_json("demo", "--out", tmp_path)
    assert studies["simulated"]["verdict"] == "edge"
    assert "planted" in (tmp_path / "simulated" / "report.html").read_text(encoding="utf-8")
    assert studies["sp500"]["data"]["rows"] == 5031
    orders = studies["signal"]["orders"]
    assert (orders.keys(), {one["units"] % 1 for one in orders.values()}) == ({"SP500", "NASDAQ"}, {0})
    assert 0 < sum(one["value"] + one["cost"] for one in orders.values()) <= 250_000
    assert cli_json("signal", tmp_path / "sp500", tmp_path / "sp500" / "prices.csv")["time"].startswith("2018-12-31")


def test_shell_completion_knows_the_commands_and_their_options():
    from compoundrl.cli.app import build

    script = build().generate_completion(shell="bash")
    assert all(word in script for word in ("signal", "--fee-bps", "--holding"))
