"""The options of `kelly`."""

from dataclasses import dataclass

from compoundrl.settings.study import Settings


@dataclass(frozen=True, kw_only=True)
class Sizing:
    """The settings of a study that mean something to a constant bet."""

    short: bool = Settings.short
    """Allow negative fractions."""
    max_leverage: float = Settings.max_leverage
    """Limit on the sum of absolute fractions, as a multiple of wealth."""
    max_weight: float | None = Settings.max_weight
    """Limit on each asset's absolute fraction. Default: none."""
    kelly_fraction: float = 0.5
    """Fractional Kelly: also show this share, in (0, 1], of the best bet."""
    drawdown_limit: float | None = Settings.drawdown_limit
    """Also show the bet scaled so that wealth seldom falls this fraction below its start. Default: none."""
    drawdown_probability: float = Settings.drawdown_probability
    """The chance, in (0, 1), that is allowed for breaking the drawdown limit."""
    cash_rate: float | None = None
    """Interest on cash, as a fraction a year. Default: 0."""
    borrow_rate: float | None = Settings.borrow_rate
    """Cost of borrowed money, as a fraction a year. Default: the cash rate plus 0.015, or 0.05 without one."""
    short_fee: float | None = Settings.short_fee
    """Cost of shorts, as a fraction of their size a year. Default: the borrow rate if you give one, else 0.01."""
    bars_per_year: float | None = Settings.bars_per_year
    """Periods in a year. Default: what the time stamps show."""
    seed: int = Settings.seed
    """The random seed of the resampled histories."""
