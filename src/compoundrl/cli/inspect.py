"""`compoundrl inspect`."""

from dataclasses import asdict

from compoundrl.cli.options import Files, Json, Reading
from compoundrl.core.record import to_json


def inspect(files: Files, /, *, reading: Reading = None, json: Json = False) -> None:
    """Show how a price file is understood, and what in it looks wrong."""
    from compoundrl.data.inspection import inspect_prices
    from compoundrl.data.reader import read_prices

    print(to_json(inspect_prices(read_prices(files, **(asdict(reading) if reading else {})))))
