import numpy as np
import pandas as pd
import pytest

from compoundrl.core.errors import InputError
from compoundrl.data.reading.reader import read_prices


@pytest.fixture
def write(tmp_path):
    """Saves text or bytes as a file, and gives its path."""

    def save(content, name="prices.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def read(write):
    """Reads text or bytes as a price file."""
    return lambda content, **options: read_prices(write(content), **options)


@pytest.fixture
def refusal(read):
    """The message with which text or bytes are refused as a price file."""

    def message(content, **options):
        with pytest.raises(InputError) as caught:
            read(content, **options)
        return str(caught.value)

    return message


@pytest.fixture(scope="session")
def bars():
    """Three years of a share's daily bars."""
    random = np.random.default_rng(0)
    time = pd.bdate_range("2020-01-01", "2022-12-31", name="date")
    opens, close = (100 * np.exp(random.normal(0, 0.008, 2 * len(time)).cumsum())).round(2).reshape(-1, 2).T
    high, low = np.maximum(opens, close) + 0.1, np.minimum(opens, close) - 0.1
    volume = random.integers(100, 9000, len(time)) * 1.0
    return pd.DataFrame({"open": opens, "high": high, "low": low, "close": close, "volume": volume}, time).round(2)
