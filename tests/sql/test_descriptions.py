from pathlib import Path

from idtrail.sql import data_dictionary
from idtrail.sql.descriptions import tables
from support.records import observation
from support.workspaces import rows


def test_the_database_has_exactly_the_declared_columns_with_their_comments(import_records):
    workspace = import_records(observation(1))
    found = rows(
        workspace,
        """select table_name, column_name, comment from duckdb_columns()
        where database_name = 'idtrail' order by table_name, column_index""",
    )
    assert found == [(name, *column) for name in sorted(tables()) for column in tables()[name].columns.items()]


def test_the_data_dictionary_is_current():
    page = Path(__file__).parents[2] / "docs" / "tables.md"
    assert page.read_text(encoding="utf-8") == data_dictionary(), "run `make docs`"
