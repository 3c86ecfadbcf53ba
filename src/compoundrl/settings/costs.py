"""What trading costs, and when orders fill."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from compoundrl.core.errors import require
from compoundrl.settings.fields import check, hold_to_annotations
from compoundrl.settings.tables import recorded

Fill: TypeAlias = Literal["next", "same-close"]
DEFAULT_FEE_BPS = 5.0


@dataclass(frozen=True, kw_only=True)
class Costs:
    """What trading costs, and when orders fill."""

    fee_bps: float | None = None
    """Fee on each amount traded, in basis points. Half a quoted spread comes on top. Default: 5, or
    half of the tick size or bid-ask bounce that the prices show, where that is above 10."""
    asset_fee_bps: Mapping[str, float] | None = None
    """Fees that differ by asset, in basis points, as --asset-fee-bps.SYMBOL 10. Default: none."""
    fill: Fill = "next"
    """`next` fills at the next open, or the next close without opens. `same-close` is optimistic."""
    cash_rate: float | str | None = None
    """Interest on cash, as a fraction a year (0.04 is 4%), or a CSV file of times and yearly rates. Default: 0,
    and an edge must hold at other rates too."""
    borrow_rate: float | None = None
    """Cost of borrowed money, as a fraction a year. Default: the cash rate plus 0.015, or 0.05 without one."""
    short_fee: float | None = None
    """Cost of shorts, as a fraction of their size a year. Default: the borrow rate if you give one, else 0.01."""
    bars_per_year: float | None = None
    """Bars in a year, for files that have row numbers for times. Default: what the time stamps show."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "cash_rate", recorded("cash_rate", self.cash_rate))
        hold_to_annotations(self)
        for fee in (self.flat_fee_bps, *(self.asset_fee_bps or {}).values()):
            require(0 <= fee < 10_000, f"A fee of {fee} basis points is impossible. Give 0 to 9999; 5 is 0.05%.")
        for name in ("cash_rate", "borrow_rate", "short_fee"):
            if isinstance(rate := getattr(self, name), float):
                check(self, name, -0.5 <= rate < 1, "a fraction a year below 1, such as 0.04 for 4%")
        bars = self.bars_per_year
        check(self, "bars_per_year", bars is None or 0 < bars < math.inf, "a positive number, such as 252")

    @property
    def may_borrow(self) -> bool:
        """Whether positions can be short, or bought with borrowed money."""
        return True

    @property
    def flat_fee_bps(self) -> float:
        """The fee that was named, or the default."""
        return DEFAULT_FEE_BPS if self.fee_bps is None else self.fee_bps
