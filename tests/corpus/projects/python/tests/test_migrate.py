import pytest

from ledger import migrate


@pytest.mark.parametrize("rows", range(5))
def test_migrate(tmp_path, rows):
    script = "CREATE TABLE entry (cents);" + "INSERT INTO entry VALUES (1);" * rows
    migrate(tmp_path / "ledger.db", script)
    assert (tmp_path / "ledger.db").stat().st_size > 0
