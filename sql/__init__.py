"""Linking: from stored facts to the tables that analysts query. One `.sql` file makes each step or table."""

from idtrail.sql.descriptions import data_dictionary
from idtrail.sql.runner import Build, sql_version, step_count

__all__ = ["Build", "data_dictionary", "sql_version", "step_count"]
