import pytest

from repro.emulators.mos6502 import cache


@pytest.fixture
def load_entry(tmp_path, monkeypatch):
    """Return a function that loads `key` through an initially empty cache and returns whether it compiled."""
    monkeypatch.setenv("REPRO_CACHE", str(tmp_path / "cache"))

    def load(key=b"key"):
        compiled_keys = []
        assert (
            cache.load_or_compile("game", key, lambda: compiled_keys.append(key) or b"code for " + key)
            == b"code for " + key
        )
        return bool(compiled_keys)

    return load


def test_each_key_is_compiled_once_and_evicts_no_other(load_entry):
    assert [load_entry(), load_entry(), load_entry(b"other"), load_entry()] == [True, False, True, False]


@pytest.mark.parametrize("corrupt", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"?"])
def test_corrupt_entry_is_recompiled_once(load_entry, corrupt):
    load_entry()
    (path,) = cache.get_cache_directory().iterdir()
    path.write_bytes(corrupt(path.read_bytes()))
    assert [load_entry(), load_entry()] == [True, False]


def test_unwritable_cache_warns_and_recompiles_every_time(load_entry, tmp_path, capsys):
    (tmp_path / "cache").write_text("a regular file at the cache directory's path")
    assert [load_entry(), load_entry()] == [True, True]
    assert "REPRO_CACHE" in capsys.readouterr().err
