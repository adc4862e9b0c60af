"""Tables as people save them: delimited text in any dialect, Excel workbooks and Parquet."""

from idtrail.tabular.reading import read_table
from idtrail.tabular.writing import write_table

__all__ = ["read_table", "write_table"]
