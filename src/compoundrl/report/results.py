"""Each command's result in the terminal, from its summary."""

import math
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from compoundrl.data.prices import counted
from compoundrl.report.terminal import note, say, table
from compoundrl.report.wording import (
    OPTIMISTIC,
    ORDER_HEADER,
    RUNS,
    SIGNAL_HEADER,
    UNDEFINED,
    amount,
    change,
    clipped,
    day_or_time,
    findings,
    first_of,
    log_growth,
    multiple,
    named_verdict,
    number,
    order_rows,
    pace,
    percent,
    side,
    signal_rows,
)

TONES = {"edge": "bold green", "fragile": "bold yellow", "no-edge": "bold"}
MOST_FINDINGS, LEAST_STAKE = 3, 0.02
MOST_PRINTED_NOTES, MOST_SIGNALS = 6, 8
"""The notes that are printed with a verdict. They are ranked, and more would bury it."""
DURATIONS = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))
MOST_LISTED = 25
"""The most assets or jumps that are listed."""
MOST_FILLS = 100
MOST_IDLE = 20
"""Among more assets, those that are neither held nor wanted are not shown."""


def verdict_sentence(summary: Mapping[str, Any]) -> str:
    """The verdict, which on optimistic fills never goes without that warning."""
    return summary["sentence"] + f" The fills were optimistic. {OPTIMISTIC}" * summary["optimistic"]


def show_verdict(summary: Mapping[str, Any]) -> None:
    """Print the verdict."""
    say(verdict_sentence(summary), TONES["fragile" if summary["optimistic"] else summary["verdict"]])
    for line in summary.get("held_back", ()):
        say(line, "bold yellow")


def show_study(summary: Mapping[str, Any], folder: Path, files: Sequence[Path]) -> None:
    """The verdict, one table, and what to run next."""
    show_verdict(summary)
    _metrics({RUNS[name]: run for name, run in {"strategy": summary["strategy"], **summary["baselines"]}.items()})
    _members(summary)
    say(f"Report:         {folder / 'report.html'}")
    say(f"Next position:  {signal_command(folder, files, summary['code'])}")


def signal_command(folder: Path, files: Sequence[Path], code: Mapping[str, Any] | None) -> str:
    """The command that gives a study's next position. A user's `code` runs only where it is named."""
    named = ["--members" if code["members"] else "--agent", code["source"]] if code and code["source"] else []
    return shlex.join(["compoundrl", "signal", str(folder), *map(str, files), *named])


def show_backtest(summary: Mapping[str, Any], folder: Path | None) -> None:
    """The verdict, and one table."""
    show_verdict(summary)
    _metrics({"Positions": summary} | {RUNS[name]: run for name, run in summary["baselines"].items()})
    if folder:
        say(f"Report: {folder / 'report.html'}")


def show_signal(summary: Mapping[str, Any]) -> None:
    """The position to take, and the verdict that it rests on."""
    say(f"Decided at the close of {day_or_time(summary['time'])}, for the next fill, as shares of equity:", "bold")
    orders, rows = summary["orders"], []
    for symbol in summary["symbols"]:
        weights = [
            summary[key][symbol] if len(summary["symbols"]) > 1 else summary[key]
            for key in ("holding", "position", "trade")
        ]
        if len(summary["symbols"]) > MOST_IDLE and not any(weights):
            continue
        rows.append([symbol, percent(weights[0]), percent(weights[1]), percent(weights[2], "+")])
        rows[-1] += [f"{summary['units'][symbol] + 0:,.10g}"] if summary["units"] else []
    table(["", "Holding", "Position", "Trade", *(["Units held"] if summary["units"] else [])], rows)
    if summary["units"]:
        say(f"Cash {summary['cash']:,.2f}, of an equity of {summary['equity']:,.2f}.")
    if orders:
        show_orders(orders)
    _members(summary)
    if summary["holding_assumed"]:
        say("The holding is what the policy would hold by now. Give yours with --units and --cash, or --holding.")
    show_verdict(summary)


def show_orders(orders: Mapping[str, Mapping[str, float]]) -> None:
    """In the order in which to type them."""
    if rows := order_rows(orders):
        table(["Next orders", *ORDER_HEADER[1:]], rows)
    else:
        say("No orders. Keep what is held.")


def show_notes(summary: Mapping[str, Any], shown: Sequence[str] = ()) -> None:
    """The notes not yet `shown`, and what went wrong in training, on standard error. Those on orders all come."""
    notes = [line for line in summary["notes"] if line not in shown]
    notes = first_of(notes, MOST_PRINTED_NOTES) if "evidence" in summary else notes
    for line in (*notes, *first_of(findings(summary) if "folds" in summary else [], MOST_FINDINGS)):
        note(line)


def _members(summary: Mapping[str, Any]) -> None:
    """Who in a pool holds the last position, and why. A member with next to no stake is left out."""
    if signals := summary.get("signals"):
        rows = signal_rows(signals)
        table(SIGNAL_HEADER, rows[:MOST_SIGNALS])
        say("They tilt what the pool's members would hold. The report says why each large position is held.")
        return
    members = sorted((summary.get("members") or {}).items(), key=lambda named: -named[1]["stake"])
    shown = [(name, one) for name, one in members if max(one["stake"], one["share"]) >= LEAST_STAKE]
    if len(members) > 1:
        say("The position now, by member of the pool. A stake grows with what its member compounds after costs:")
        for name, one in shown:
            say(f"  {one['stake']:4.0%} stake, {one['share']:4.0%} of the position: {name} {one['does']}")


def _metrics(runs: Mapping[str, Mapping[str, Any]]) -> None:
    rows = []
    for name, run in runs.items():
        log, (years, unit) = log_growth(run), pace(run["years"])
        yearly = change(log / years) if unit == "a year" and not run["ruined"] else UNDEFINED
        risk = percent(run["volatility"]), number(run["sharpe"]), percent(run["max_drawdown"])
        rows.append([name, multiple(log), yearly, *risk, number(run["turnover"] / years, ",.1f")])
    table(["", "Equity", "A year", "Volatility", "Sharpe", "Drawdown", "Turnover" + "/yr" * (unit == "a year")], rows)


def show_kelly(summary: dict[str, Any]) -> None:
    """The bet, how sure it is, its cautious versions, and growth against the size of the bet."""
    fraction, uncertainty, year = summary["fraction"], summary["uncertainty"], summary.get("bars_per_year")
    say(
        f"The growth-optimal bet is {_total(fraction)} of wealth. It grows by {_growth(summary['growth'], year)}.",
        "bold",
    )
    if uncertainty:
        _show_uncertainty(fraction, uncertainty, year)
    elif isinstance(fraction, dict):
        table(["Asset", "Fraction"], [[symbol, f"{weight:.4f}"] for symbol, weight in fraction.items()])
    bets = {f"{one['share']:g} × Kelly": one for one in (*summary["curve"], summary["fractional"])}
    if limited := summary["drawdown_limited"]:
        bets[f"Falls {100 * limited['limit']:g}% below its start with chance ≤ {limited['probability']:.3g}"] = limited
    if _total(fraction) != _total(0.0):
        ordered = sorted(bets.items(), key=lambda item: item[1]["share"])
        table(
            ["Bet", "Fraction", "Growth"],
            [[name, _total(one["fraction"]), _growth(one["growth"], year)] for name, one in ordered],
        )


def _show_uncertainty(fraction: Any, uncertainty: dict[str, Any], year: float | None) -> None:
    level, (low, high) = f"{uncertainty['level']:.0%}", (_growth(end, year) for end in uncertainty["growth"])
    say(f"In {level} of resampled histories this bet grows by between {low} and {high}.")
    if not isinstance(fraction, dict):
        say("In {} of them the best bet is between {:.3f} and {:.3f}.".format(level, *uncertainty["fraction"]))
        return
    rows = [
        [symbol, f"{fraction[symbol]:.4f}", f"{low:.3f} to {high:.3f}"]
        for symbol, (low, high) in uncertainty["fraction"].items()
    ]
    table(["Asset", "Fraction", f"Best in {level} of histories"], rows)


def _total(fraction: Any) -> str:
    """A bet's size; for several assets, the sum of the absolute weights."""
    return f"{sum(map(abs, fraction.values())) if isinstance(fraction, dict) else fraction + 0.0:.4f}"


def _growth(log_growth: float | None, bars_per_year: float | None) -> str:
    if log_growth is None:
        return "ruin"
    if bars_per_year and log_growth * bars_per_year < 5:  # beyond that a yearly figure says nothing
        return f"{math.expm1(log_growth * bars_per_year):.2%} a year"
    return f"{round(100 * math.expm1(log_growth), 10) + 0.0:.4g}% a period"


def show_inspection(found: Mapping[str, Any]) -> None:
    """Print the record of `inspect`."""
    spans = [
        (
            symbol,
            f"{span['rows']:,}",
            *(_cell(span[key]) for key in ("first_time", "last_time", "first_close", "last_close")),
        )
        for symbol, span in found["assets"].items()
    ]
    table(("symbol", "rows", "from", "to", "first close", "last close"), spans[:MOST_LISTED])
    if len(spans) > MOST_LISTED:
        say(f"And {len(spans) - MOST_LISTED:,} more symbols; --json lists all.")
    table(("", ""), [(name, value) for name, value in _facts(found).items() if value])
    if jumps := found["jumps"]:
        largest = sorted(jumps, key=lambda jump: -max(jump["ratio"], 1 / jump["ratio"]))[:MOST_LISTED]
        rows = [(jump["symbol"], _cell(jump["time"]), f"{jump['ratio'] - 1:+.1%}") for jump in largest]
        table(("jump in", "at", "move"), rows)
    for line in found["notes"]:
        say(f"Note: {line}")


def _facts(found: Mapping[str, Any]) -> dict[str, str]:
    gaps, seconds = found["gaps"], found["bar_seconds"]
    facts = {
        "columns": ", ".join(
            role if name.lower() == role else f"{role} = {name}" for role, name in found["columns"].items()
        ),
        "for --features": ", ".join(found["other_columns"][:MOST_LISTED]),
        "bar length": "unknown: the times are row numbers" if seconds is None else _duration(seconds),
        "bars a year": f"{found['bars_per_year']:,.1f}" if found["bars_per_year"] else "",
        "gaps": "none" if seconds else "",
    }
    if gaps["count"]:
        longest = f"{_duration(gaps['longest_seconds'])} after {_cell(gaps['longest_after'])}"
        facts["gaps"] = f"{gaps['count']:,}; the longest is {longest}"
    for name in ("dropped_rows", "repeated_rows", "crossed_quotes"):
        facts[name.replace("_", " ")] = f"{found[name]:,}" if found[name] or name == "dropped_rows" else ""
    return facts


def _duration(seconds: float) -> str:
    unit, size = next((pair for pair in DURATIONS if seconds >= pair[1]), DURATIONS[-1])
    return f"{amount(seconds / size, 3)} {unit}{'' if seconds == size else 's'}"


def _cell(value: object) -> str:
    return f"{value:.8g}" if isinstance(value, float) else str(value).removesuffix("T00:00:00")


def show_warnings(summary: Mapping[str, Any], json: bool) -> None:
    """Any breaches, which come before all else, and the other notes. They are all notes beside JSON."""
    show, breaches = note if json else say, summary.get("breaches", ())
    for breach in breaches:
        show(f"Breach: {breach}", "bold red")
    if breaches:
        show(
            "If a fill was mistyped, do not place these orders: take it back with --void ID, or the run with --undo.",
            "bold",
        )
    for line in summary["notes"][len(breaches) :]:
        note(line)


def show_follow(summary: Mapping[str, Any], orders: Path, page: Path) -> None:
    """The account, what this run took, the next orders and the status."""
    if summary["time"] is None:
        say("The journal is empty. The next run begins it anew.", "bold")
        return
    account = "Real account" if summary["account"] == "real" else "Paper account"
    money = f"{number(summary['equity'])} {summary['currency'] or ''}".strip()
    equity = f"{money}, of which cash {number(summary['cash'])}"
    say(f"{account} at the close of {day_or_time(summary['time'])}: {equity}", "bold")
    _fills("Fill voided", summary["voided"])
    _fills("Fill taken", summary["fills"])
    if summary["account"] == "real" and not (summary["fills"] or summary["voided"]):
        say("No new fills.")
    if summary["reconciled"]:
        _differences(summary["reconciled"])
    _holdings(summary)
    show_orders(summary["orders"])
    if quoted := [
        f"{clipped(name)} in {code}" for name, code in summary["foreign"].items() if summary["orders"][name]["units"]
    ]:
        say(f"Prices are as quoted: {', '.join(quoted)}.")
    say(summary["status"]["sentence"], "bold red" if summary["status"]["name"] == "behind" else "")
    say(f"The study's verdict: {named_verdict(summary)}")
    say(f"Orders:  {orders}")
    say(f"Journal: {page}")


def _fills(title: str, fills: Sequence[Mapping[str, Any]]) -> None:
    rows = []
    for one in fills[-MOST_FILLS:]:
        if one["symbol"]:
            what = side(one["units"]), amount(abs(one["units"])), clipped(one["symbol"]), amount(one["price"])
        else:
            what = "deposit" if one["deposit"] >= 0 else "withdraw", number(abs(one["deposit"])), "", ""
        rows.append([one["id"], day_or_time(one["time"]), *what, number(one["cost"])])
    if rows:
        table([title, "Time", "Side", "Amount", "Asset", "Price", "Cost"], rows)
    if len(fills) > MOST_FILLS:
        say(f"And {counted(len(fills) - MOST_FILLS, 'earlier fill')}, which journal-fills.csv lists.")
    if corrections := [str(one["id"]) for one in fills if one["state"] == "corrected"]:
        say(f"A fill and its opposite are as if never made. That goes for: {', '.join(corrections)}.")


def _differences(reconciled: Mapping[str, Any]) -> None:
    rows = [
        [
            clipped(one["symbol"] or "Cash"),
            *map(amount if one["symbol"] else number, (one[key] for key in ("journal", "broker", "difference"))),
        ]
        for one in reconciled["differences"]
    ]
    if not rows:
        say("The broker agrees with the journal.")
        return
    table(["Reconciled", "Journal", "Broker", "Difference"], rows)
    if transfer := round(reconciled["transfer"], 2):
        say(f"That comes to {number(transfer, '+,.2f')}, which counts as a transfer and as no result of the strategy.")
    else:
        say("Trades and costs that were not reported can explain that, so it counts in the strategy's results.")


def _holdings(summary: Mapping[str, Any]) -> None:
    symbols = summary["symbols"]
    held, target = (summary[key] if len(symbols) > 1 else {symbols[0]: summary[key]} for key in ("holding", "target"))
    rows = [
        [clipped(name), amount(summary["units"][name]), percent(held[name]), percent(target[name])]
        for name in symbols
        if summary["units"][name] or target[name]
    ]
    if rows:
        table(["Asset", "Units", "Holding", "Target"], rows)
