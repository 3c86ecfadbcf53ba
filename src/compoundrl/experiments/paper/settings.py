"""The inputs of the paper's experiments that we had to infer or choose. Nothing here imports NumPy."""

from dataclasses import dataclass

from compoundrl.settings.fields import check, check_positive, hold_to_annotations


@dataclass(frozen=True, kw_only=True)
class PaperSettings:
    """What every experiment takes."""

    seed: int = 0
    """The random seed. The same seed gives the same result."""

    def __post_init__(self) -> None:
        hold_to_annotations(self)
        check(self, "seed", self.seed >= 0, "a whole number from 0 up")


@dataclass(frozen=True, kw_only=True)
class WheelsSettings(PaperSettings):
    """Section 5.1."""

    bet_fraction: float | None = None
    """The paper's f. Default: our stand-in, just under 1."""
    paybacks_a: tuple[float, ...] = ()
    """Wheel A's equally likely paybacks on $1, as 0,1,3.5. Default: our stand-in."""
    paybacks_b: tuple[float, ...] = ()
    """Wheel B's. Default: those that we inferred."""
    steps: int = 10_000
    """Steps of learning in each run."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive(self, bet_fraction=1, steps=10**7)
        for name in ("paybacks_a", "paybacks_b"):
            sides = getattr(self, name)
            check(self, name, len(sides) <= 100 and all(0 <= x <= 100 for x in sides), "up to 100 numbers, 0 to 100")


@dataclass(frozen=True, kw_only=True)
class BondsSettings(PaperSettings):
    """Section 5.2."""

    yields: tuple[float, ...] = ()
    """Yearly yields of the USA, Germany and the UK, as 0.02,0.022,0.024. Default: each of our three tables."""
    default_probabilities: tuple[float, ...] = ()
    """Their chances of default within five years. Default: figures for the end of 2010."""
    bet_fraction: float = 1.0
    """The paper's f."""
    steps: int = 100_000
    """Steps of learning in each run."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive(self, bet_fraction=1, steps=10**7)
        for name in ("yields", "default_probabilities"):
            given = getattr(self, name)
            check(self, name, len(given) in (0, 3) and all(0 <= x < 1 for x in given), "three fractions: 0.02 is 2%")
