"""A study's result, fresh or loaded."""

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

import pandas as pd

from compoundrl.api.market import for_instruments
from compoundrl.api.saving import FORMAT_VERSION, POSITIONS, PRICES, REPORT, TRADES, Saved
from compoundrl.api.signal import GivenAccount, Signal
from compoundrl.api.summary import Backtested
from compoundrl.core.errors import require
from compoundrl.data.archive import prices_from, prices_in_pieces
from compoundrl.data.brokers.options import BrokerOptions
from compoundrl.data.checks.answers import inherited
from compoundrl.data.checks.trading import corrected
from compoundrl.data.positions import positions_frame
from compoundrl.data.prices import Prices
from compoundrl.data.reading.options import ReadOptions
from compoundrl.data.reading.reader import read_bars
from compoundrl.data.writing import csv_bytes
from compoundrl.formats.prices import current_archive, mismatch_notes
from compoundrl.formats.studies import current_options, current_reading, current_strategy, current_verdict
from compoundrl.live.latest import Latest, refuse_future
from compoundrl.live.signal import Decisions
from compoundrl.live.training import Training
from compoundrl.settings.fields import sort_keywords
from compoundrl.settings.messages import html_in_keywords, in_keywords, naming_keywords
from compoundrl.storage.encoding import strict
from compoundrl.storage.folder import Content, path_of
from compoundrl.strategies import AGENTS
from compoundrl.strategies.agent import Fit
from compoundrl.studies.policy import Policy
from compoundrl.studies.strategy import Strategy, members_again
from compoundrl.studies.study import Study

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from compoundrl import _Reading

KEPT_READING = (
    "symbols",
    "bar",
    "timezone",
    "stamps",
    "dates",
    "trust",
    "returns",
    "parts",
    "feature_file",
    "funding",
    "currency",
    "fx",
)
"""The reading options that say what was studied, and not how one file is spelled. `signal` repeats them."""


@dataclass(frozen=True, eq=False, repr=False)
class Result(Backtested):
    """The verdict, the out-of-sample positions, and the policy that was trained on all of the data."""

    _saved: Saved
    _given: Strategy | None = None
    """Unless the record alone says what traded."""
    _study: Study | None = None
    """Only a fresh result still has its books."""

    @classmethod
    def of(cls, study: Study, reading: ReadOptions, strategy: Strategy, page: Callable[[], str] | None = None) -> Self:
        """The result of `study`, whose prices were read with the options `reading`. A `page` replaces its report."""

        def content(name: str) -> Content:
            from compoundrl.report.study import render
            from compoundrl.report.trades import trades_frame

            if name == PRICES:
                return Content(prices_in_pieces(study.prices))
            if name == REPORT and page:
                return Content.of(page())
            if name == REPORT:
                latest = Latest.of(study.prices, None, training, study.settings.columns, reading)
                decisions = Decisions(strategy.agent, study.final, study.settings, training, latest, study.history)
                return Content.of(render(study, decisions))
            return Content.of(csv_bytes(trades_frame(study.strategy) if name == TRADES else _positions(study)))

        summary = {**study.summary, "reading": strict(reading.chosen()), "format_version": FORMAT_VERSION}
        training = Training.of(study.prices, study.history.features)
        return cls(Saved(summary, training, study.final, content), strategy, study)

    @property
    def summary(self) -> dict[str, Any]:
        """What `compoundrl study --json` prints."""
        return self._saved.summary

    @cached_property
    def positions(self) -> pd.DataFrame:
        """The decision at each out-of-sample bar: `time` and `position`, or one column per symbol."""
        if self._study:
            return _positions(self._study)
        symbols = self._saved.training.symbols
        return self._table(POSITIONS).set_axis(["time", *(symbols if len(symbols) > 1 else ["position"])], axis=1)

    @cached_property
    def trades(self) -> pd.DataFrame:
        """Each out-of-sample fill."""
        trades = self._table(TRADES)
        # In the file, a symbol that a spreadsheet would run as a formula has an apostrophe before it.
        return trades.replace({"symbol": {f"'{symbol}": symbol for symbol in self._saved.training.symbols}})

    @naming_keywords
    def signal(
        self,
        prices: Any,
        *,
        holding: Any = None,
        equity: float | None = None,
        units: Any = None,
        cash: float | None = None,
        account: Any = None,
        lot: float | None = None,
        now: bool = False,
        account_id: str | None = None,
        alias: Any = (),
        **reading: "Unpack[_Reading]",
    ) -> Signal:
        """The position to take at the last bar of `prices`, and for an account of known size the orders.

        The account is a `holding` in fractions of `equity`, or `units` and `cash`, each by symbol for several
        assets; or a broker's export as `account`. Without any, the policy's own holding is assumed. `lot` replaces
        the study's, and `now` trades whatever its schedule. `account_id` picks one of several accounts in the export,
        and `alias` gives the study's symbols for the broker's names.
        """
        strategy, training = self._strategy, self._saved.training
        given, options = read_again(prices, self.summary, strategy.settings.columns, reading)
        broker = BrokerOptions.of(reading, options, account_id, alias)
        given_account = GivenAccount(holding, equity, units, cash, account, lot, broker)
        refuse_future(given, self.prices)
        latest = Latest.of(given, self.prices, training, strategy.settings.columns, options)
        decisions = Decisions(strategy.agent, self.policy, strategy.settings, training, latest)
        signal = Signal.of(decisions, self.summary, given_account, now)
        if self.prices is None:
            signal.summary["notes"] += mismatch_notes(latest.prices, training.last_time, training.last_closes)
        signal.summary["notes"] += code_notes(self.summary, strategy)
        return signal

    @naming_keywords
    def save(self, folder: str | Path) -> None:
        """Write the study's folder. An earlier study there is replaced whole; other files stay."""
        self._saved.write(path_of(folder))

    def to_frame(self) -> pd.DataFrame:
        """The metrics of the strategy and of each baseline."""
        return pd.DataFrame.from_dict({"strategy": self.summary["strategy"], **self.summary["baselines"]}, "index")

    @cached_property
    def curves(self) -> pd.DataFrame:
        """How training went, by `fold`, `seed` and `step`. A loaded study keeps only the saved policy's, `final`."""
        folds = enumerate(self._study.policies if self._study else [], 1)
        fits = {str(fold): policy.fit for fold, policy in folds} | {"final": self._saved.policy.fit}
        return pd.concat({fold: _curves(fit) for fold, fit in fits.items()}, names=["fold"]).reset_index()

    def plot(self, curve: str | None = None) -> "Figure":
        """Equity against the baselines, or a column of `curves`, as a Plotly figure."""
        from compoundrl.api.equity import saved_equity_chart
        from compoundrl.report.plots import curves_figure, time_figure
        from compoundrl.report.timeline import equity_chart

        if curve:
            return curves_figure(self.curves, curve)
        if self._study:
            return time_figure(equity_chart(self._study))
        return time_figure(saved_equity_chart(self.summary, self.prices, self.positions, self.trades))

    @property
    def sentence(self) -> str:
        """The verdict in words. That of a study from before 0.4 says that it is by an earlier test."""
        return in_keywords(current_verdict(self.summary)["sentence"], self.symbols)

    def __repr__(self) -> str:
        return f"Result({self.sentence!r})"

    def _repr_html_(self) -> str:
        from compoundrl.report.page import Bullets, fragment
        from compoundrl.report.results import verdict_sentence
        from compoundrl.report.study import summary_html

        if self._study:
            return html_in_keywords(summary_html(self._study), self.symbols)
        sentence = in_keywords(verdict_sentence(current_verdict(self.summary)), self.symbols)
        return fragment([sentence, Bullets(self.notes)]) + self.to_frame().to_html()

    @property
    def _strategy(self) -> Strategy:
        return self._given or saved_strategy(self.summary)

    @property
    def policy(self) -> Policy:
        """What `signal` trades."""
        return self._saved.traded

    @property
    def training(self) -> Training:
        """What that was trained on, in brief."""
        return self._saved.training

    @cached_property
    def prices(self) -> Prices | None:
        """Those that were studied. None for a study of format 1."""
        if self._study:
            return self._study.prices
        return prices_from(current_archive(self._saved.content(PRICES))) if self._saved.has_prices else None

    def _table(self, name: str) -> pd.DataFrame:
        content = io.BytesIO(self._saved.content(name))
        frame = pd.read_csv(content, keep_default_na=False, na_values=[""], dtype={"symbol": str})
        if isinstance(self._saved.training.last_time, str):
            frame["time"] = pd.to_datetime(frame["time"], format="ISO8601")
        return frame.astype(dict.fromkeys(frame.columns[1:], float)) if name == POSITIONS else frame


def load(folder: str | Path, *, agent: Any = None, members: Any = None) -> Result:
    """The study saved in `folder`. `signal` needs the user's `agent` or `members` again, as such or as FILE.py:NAME."""
    saved, code = Saved.read(path_of(folder)), agent if members is None else members
    return Result(saved, None if code is None else saved_strategy(saved.summary, code))


def saved_strategy(summary: Mapping[str, Any], code: Any = None) -> Strategy:
    """What a saved study trades. The user's agent or members must be given again, and get the options that they had."""
    options = current_options(summary)
    if stored := (summary.get("code") or {}).get("members"):
        return Strategy.of({"members": ()}, options).with_members(options["members"], members_again(stored, code))
    if code is None and "gymnasium" in summary.get("policy", {}).get("details", {}):
        from compoundrl.learning.agent import SavedGymAgent

        return replace(Strategy.of({"agent": SavedGymAgent()}, options), code=None)
    used = options.get("agent")
    require(
        code is None or used not in AGENTS,
        f"The study used the built-in agent {used}. Leave out --agent and --members.",
    )
    strategy = Strategy.of({} if code is None else {"agent": code}, options)
    require(code is None or strategy.code, f"The study used the agent {used}. Give its code, as FILE.py:NAME.")
    return current_strategy(summary, strategy)


def code_notes(summary: Mapping[str, Any], strategy: Strategy) -> list[str]:
    """A warning, if the user's agent is not the one that the study judged."""
    code, options = summary.get("code"), strict(strategy.own_options)
    if code and not strategy.code:
        return [
            "The function that trained this policy is not saved, so it is never fitted again, as it was in the study. "
            "For that, give the agent again: agent=compoundrl.gym.agent(train), or --agent FILE.py:NAME."
        ]
    if not (code and strategy.code) or (
        code["sha256"] == strategy.code.sha256 and options.items() <= summary["settings"].items()
    ):
        return []
    names = ", ".join(strategy.code.members or [strategy.settings.agent])
    return [
        f"The code or the options of {names} have changed since the study, or Python has. "
        "The verdict is on the earlier code, and says nothing of this position. Run the study again."
    ]


def read_again(
    source: Any, summary: Mapping[str, Any], features: Sequence[str], reading: Mapping[str, Any]
) -> tuple[Prices, ReadOptions]:
    """Later prices, read as the study with this `summary` read its own, and the options that this came to."""
    (reading,), first = sort_keywords(reading, ReadOptions), current_reading(summary)
    kept = {name: value for name, value in first.items() if name in KEPT_READING}
    options = kept | ReadOptions(**reading).chosen()
    options = dict(for_instruments(options, summary["settings"].get("instruments")))
    earlier = inherited(first.get("splits", "stop"), alone=len(summary["data"]["symbols"]) == 1)
    own = ReadOptions(**options).splits
    options["splits"] = earlier if own == "stop" else f"{earlier},{own}".removeprefix("stop,")
    prices = read_bars(source, 1, features=features, studied=summary["data"]["symbols"], **options)
    return corrected(prices), ReadOptions(**options)


def _curves(fit: Fit) -> pd.DataFrame:
    """By seed and step. An agent that gives only means over its seeds has no seed, and its steps are counted."""
    if fit.seed_curves:
        by_seed = [
            pd.DataFrame(dict(zip(fit.seed_curves, one, strict=True)))
            for one in zip(*fit.seed_curves.values(), strict=True)
        ]
        return pd.concat(
            {seed: one.set_index("step").astype(float) for seed, one in enumerate(by_seed)}, names=["seed"]
        )
    means = pd.DataFrame({name: pd.Series(values, dtype=float) for name, values in fit.curves.items()})
    return means.set_axis(pd.MultiIndex.from_product([[None], range(1, len(means) + 1)], names=["seed", "step"]))


def _positions(study: Study) -> pd.DataFrame:
    return positions_frame(study.prices, study.first_bar, study.positions)
