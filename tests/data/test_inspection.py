import subprocess
import sys

import pandas as pd
import pytest

TEXT = "Date,Last,rsi\n2020-01-01,10,1\n2020-01-02,null,2\n2020-01-03,11,3\n"
TEXT += "2020-01-04,12,4\n2020-01-05,12,5\n2020-01-15,13,6\n"


def test_json_describes_what_was_understood(cli_json, write):
    found = cli_json("inspect", write(TEXT))
    assert (found["rows"], found["dropped_rows"], found["symbols"]) == (5, 1, ["prices"])
    assert (found["first_time"], found["first_close"], found["last_close"]) == ("2020-01-01T00:00:00", 10, 13)
    assert (found["columns"], found["other_columns"]) == ({"time": "Date", "close": "Last"}, ["rsi"])
    assert found["gaps"] == {"count": 1, "longest_seconds": 864_000, "longest_after": "2020-01-05T00:00:00"}
    assert found["bars_per_year"] == pytest.approx(4 / 14 * 365.25)


def test_rows_and_closes_are_those_of_the_first_symbol(cli_json, write):
    frame = pd.DataFrame({"LATE": [None, 2, 3], "EARLY": [7, 8, 9]})
    found = cli_json("inspect", write(frame.to_csv(index_label="time")))
    assert (found["rows"], found["first_time"], found["bars"], found["bar_seconds"]) == (2, 1, 3, None)


def test_the_terminal_shows_columns_and_notes(cli, write):
    status, out, _ = cli("inspect", write(TEXT))
    assert status == 0
    assert all(part in out for part in ("close = Last", "10 days after 2020-01-05", "without a price"))


def test_a_refusal_is_one_message_and_status_two(cli, write):
    status, out, err = cli("inspect", write(TEXT.replace(",11,", ",-1,")), "--json")
    assert (status, out, err.count("\n")) == (2, "", 1)


def test_inspect_does_not_import_jax(write):
    code = "import sys; from compoundrl.cli.app import main\n"
    code += "sys.exit(main(sys.argv[1:]) or 'jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, "inspect", write(TEXT)], check=True, capture_output=True)
