"""The options that settle what a broker's file leaves open. Imports nothing heavy."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from compoundrl.core.errors import require
from compoundrl.data.reading.options import ReadOptions
from compoundrl.settings.fields import hold_to_annotations


@dataclass(frozen=True, kw_only=True)
class BrokerOptions:
    """How to read a broker's file."""

    account_id: str | None = None
    """The account to read, in a file that holds several: its name or number, a part of that, or all."""
    alias: tuple[str, ...] = ()
    """The study's symbols for the broker's names or ISINs, as US79466L3024=CRM; NAME=none leaves one out."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: str | None = None
    zone: str = ""
    """Of the market, and of times that name none."""
    futures: tuple[str, ...] = ()
    """The study's symbols that stand for every contract of a future."""

    def __post_init__(self) -> None:
        if self.account_id is not None:
            object.__setattr__(self, "account_id", str(self.account_id))
        hold_to_annotations(self)
        for pair in self.alias:
            require(all(pair.rpartition("=")), f"--alias has {pair!r}. Give NAME=SYMBOL, such as US79466L3024=CRM.")

    @classmethod
    def of(cls, given: Mapping[str, Any], read: ReadOptions, account_id: Any = None, alias: Any = ()) -> Self:
        """From the reading options `given` to this command, and those that its prices were `read` with.

        How the study's prices spell dates and numbers says nothing of a broker's file, so only their zone carries over.
        """
        spelling: dict[str, Any] = {name: given.get(name) for name in ("date_order", "decimal", "encoding")}
        return cls(account_id=account_id, alias=alias, zone=read.of(()).zone, **spelling)
