"""The manual's commands and snippets, and the examples, run as a reader would run them."""

import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import platformdirs
import pytest

from compoundrl.cli.app import main

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SET_UP = re.compile(r"(make|git|cd|source|\.|(\S*/)?pip|python3? -m (venv|pip))(\s|$)")
"""Lines that fetch, install or test the project, which is what CI has done to get here."""


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """A folder with the two files that the manual speaks of. It is the home too, apart from the cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", platformdirs.user_cache_dir())
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    random, days = np.random.default_rng(0), pd.bdate_range("2018-01-01", periods=1500, name="Date")
    closes = 100 * np.exp(random.normal(4e-4, 0.01, (len(days), 4)).cumsum(axis=0))
    close = closes[:, 0]
    opened = np.append(100, close[:-1]) * random.lognormal(0, 0.002, len(days))
    reach = 1 + random.uniform(0, 0.005, len(days))
    bars = {
        "Open": opened,
        "High": np.maximum(opened, close) * reach,
        "Low": np.minimum(opened, close) / reach,
        "Close": close,
        "Volume": random.integers(10**5, 10**6, len(days)),
    }
    pd.DataFrame(bars, days).round(4).to_csv("prices.csv")
    pd.DataFrame(closes[:, 1:], days, ["AAA", "BBB", "CCC"]).round(4).to_csv("portfolio.csv")


def run_line(line):
    words = shlex.split(line, comments=True)
    if not words or SET_UP.match(line):
        return
    if Path(words[0]).name == "compoundrl" and not re.search(r"[|<>&;$*]", line):
        assert main(words[1:]) == 0, line  # in this process, which saves importing JAX for each line
    else:
        subprocess.run(["bash", "-eo", "pipefail", "-c", line], check=True)


@pytest.mark.parametrize("page", PAGES)
def test_every_command_and_snippet_runs(page, desk):
    text, names = (ROOT / page).read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if named := re.match(r"# (\S+\.(?:toml|py))\n", code):
            Path(named[1]).write_text(code, encoding="utf-8")
        elif language == "python":
            above = "\n" * text.count("\n", 0, block.start(2))  # a traceback then shows the page's line
            exec(compile(above + code, ROOT / page, "exec"), names)
        elif language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                run_line(line.strip())
        else:
            assert language not in ("bash", "shell", "console", "py"), "Mark it sh or python, to be run."


def prose(path):
    return BLOCK.sub("", path.read_text(encoding="utf-8"))


def anchors(path):
    headings = re.findall(r"^#+ (.+)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_every_relative_link_resolves(page):
    path, broken = ROOT / page, []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(path)):
        name, _, anchor = link.partition("#")
        target = path.parent / name if name else path
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


@pytest.mark.parametrize(
    ("example", "printed"),
    [
        ("trader", r"^Edge.*Order: [+-][1-9].*2025-06-26.*Order.*Fills cost"),
        ("student", r"compound +ends on.*Theorem 1"),
        ("researcher", r"^Edge.*heavy.*Signal\(time"),
    ],
    ids=["trader", "student", "researcher"],
)
def test_the_examples_reach_their_end(example, printed, desk, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{example}.py"), run_name="__main__")
    assert re.search(printed, capsys.readouterr().out, re.DOTALL)
