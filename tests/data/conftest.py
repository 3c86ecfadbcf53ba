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
