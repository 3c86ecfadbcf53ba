"""What the figures take for granted."""

from compoundrl.data.prices import counted
from compoundrl.evaluation.judgement import Judgement
from compoundrl.evaluation.result import Study
from compoundrl.markets.rates import described
from compoundrl.report.page import Block, Folded, Table
from compoundrl.report.wording import clipped, percent, span

LIMITS = (
    "Every order is taken to fill in full without moving the price. Taxes, margin calls and slippage beyond "
    "the fee are left out. A backtest describes the past, and is not advice."
)


def blocks(judged: Judgement) -> list[Block]:
    """The assumptions in words."""
    settings = judged.settings
    rows = [
        ("Prices", _prices(judged)),
        ("Fills", _fills(judged)),
        ("Costs", _costs(judged)),
        ("Interest", described(settings)),
    ]
    if isinstance(judged, Study):
        rows += [
            ("Positions", _limits(judged)),
            ("Training", "Each fold's policy saw only the bars before that fold. The holding carries over."),
            ("Objective", "Log growth" if settings.objective == "compound" else "The average return"),
        ]
    return [Folded("Assumptions", [Table(["", ""], rows), LIMITS])]


def record(study: Study) -> list[Block]:
    """What reproduces the study."""
    summary = study.summary
    facts = summary["settings"] | summary["versions"] | {"device": study.device, "data hash": study.data_hash}
    table = Table(["", ""], [(name, clipped(str(value), 400)) for name, value in facts.items()])
    return [Folded("Every setting and version", [table])]


def _prices(judged: Judgement) -> str:
    time, year = judged.prices.time, judged.strategy.bars_per_year
    zone = " UTC" if getattr(time, "tz", None) else ""
    bars = f"{counted(len(time), 'bar')} from {span(judged.prices, 0)}{zone}"
    return f"{bars}, at {year:,.0f} bars a year" if year else bars


def _fills(judged: Judgement) -> str:
    venue = judged.strategy.venue
    if not venue.delay:
        return "At the close that the decision saw, which is optimistic"
    return f"Decided at a bar's close, filled at the next bar's {'close' if venue.fills_at_close else 'open'}"


def _costs(judged: Judgement) -> str:
    settings = judged.settings
    own = f" ({counted(len(settings.asset_fee_bps), 'asset')} with another fee)" if settings.asset_fee_bps else ""
    spread = "; the file shows no spread" if judged.prices.spread is None else ", plus half the spread"
    return f"{settings.flat_fee_bps:g} basis points of each amount traded{own}{spread}"


def _limits(judged: Judgement) -> str:
    settings = judged.settings
    parts = ["Long or short" if settings.short else "Long only", f"at most {settings.gross_limit:g} × equity in all"]
    if settings.max_weight:
        parts.append(f"at most {percent(settings.highest)} in one asset")
    if settings.kelly_fraction != 1:
        parts.append(f"{settings.kelly_fraction:g} × the learned bet")
    if settings.drawdown_limit:
        parts.append(
            f"sized so that equity falls {percent(settings.drawdown_limit)} below its start with a chance "
            f"of at most {percent(settings.drawdown_probability)}, if the future is like the past"
        )
    return ", ".join(parts)
