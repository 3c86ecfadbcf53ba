"""Fixed weights as a user types them: SPY, or SPY=0.6,TLT=0.4."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from compoundrl.core.errors import require
from compoundrl.settings.fields import flag

WEIGHTED = re.compile(r"(.*?)\s*=\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)")
"""EURUSD=X is a symbol, and SPY=0.6 a symbol with its weight."""


@dataclass(frozen=True)
class Mix:
    """Fractions of equity by symbol. The rest is cash."""

    option: str
    by_symbol: dict[str, float]

    def weights(self, symbols: Sequence[str]) -> list[float]:
        """One for each of `symbols`, which are matched in any letter case."""
        places = {symbol.casefold(): place for place, symbol in enumerate(symbols)}
        weights = [0.0] * len(symbols)
        for symbol, weight in self.by_symbol.items():
            require(
                symbol.casefold() in places,
                f"{flag(self.option)} names {symbol}, but the symbols are {', '.join(symbols[:20])}"
                f"{' and more' * (len(symbols) > 20)}. Give one of them, or add its file.",
            )
            weights[places[symbol.casefold()]] = weight
        return weights


def mix_of(parts: Sequence[str], option: str) -> Mix:
    """The mix in the `parts` of an `option`. Symbols without weights share equity equally."""
    matches = [WEIGHTED.fullmatch(part) for part in parts]
    pairs = [(m[1], float(m[2])) if m else (part, 1 / len(parts)) for part, m in zip(parts, matches, strict=True)]
    given = f"{flag(option)} is {','.join(parts)}."
    require(all(matches) or not any(matches), f"{given} Give every symbol a weight, as in SPY=0.6,TLT=0.4, or none.")
    require(len({symbol.casefold() for symbol, _ in pairs}) == len(pairs), f"{given} Name each symbol once.")
    gross = math.fsum(abs(weight) for _, weight in pairs)
    require(0 < gross <= 10, f"{given} Give fractions of equity, whose sizes sum to at most 10: 0.6 is 60%.")
    return Mix(option, dict(pairs))
