import numba
import pytest

from compoundrl.books.ledger import loop
from compoundrl.core import compiled


def doubled(value):
    return 2 * value


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Calls `doubled` as a new process would, and says whether its code came from the cache."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def run():
        function = compiled.cached(numba.njit(doubled))
        assert function(21.0) == 42
        return bool(function.stats.cache_hits)

    return run


@pytest.mark.parametrize(
    "damaged",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:1000] + bytes([content[1000] ^ 1]) + content[1001:],
    ],
)
def test_damaged_code_is_compiled_and_kept_again(run, tmp_path, damaged):
    assert [run(), run()] == [False, True]
    for file in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        file.write_bytes(damaged(file.read_bytes()))
    assert [run(), run()] == [False, True]


def test_a_cache_that_can_be_neither_read_nor_written_stops_nothing(run, tmp_path):
    run()
    for file in [path for path in tmp_path.rglob("*") if path.is_file()]:
        file.unlink()
        file.mkdir()  # unlike a permission, this holds for root too
    assert [run(), run()] == [False, False]


def test_without_the_compiler_the_loop_is_plain_python(monkeypatch):
    monkeypatch.setattr(numba.config, "DISABLE_JIT", 1)
    assert compiled.Loop(loop.run, [loop]).compiled is loop.run


def test_a_small_job_compiles_nothing_but_takes_the_code_that_a_large_one_left(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    small, large = compiled.WORTH_LOADING + 1, compiled.WORTH_COMPILING + 1
    assert compiled.Loop(doubled, []).for_work(small) is doubled
    assert compiled.Loop(doubled, []).for_work(large)(21.0) == 42
    assert compiled.Loop(doubled, []).for_work(small) is not doubled


def test_a_change_in_what_a_function_calls_is_compiled_again(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    functions = [compiled.cached(numba.njit(doubled), source) for source in ("old", "old", "new")]
    assert [function(1.0) and bool(function.stats.cache_hits) for function in functions] == [False, True, False]
