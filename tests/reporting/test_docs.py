"""The queries and commands in the docs, as written."""

import re
import shlex
from pathlib import Path

import openpyxl
import pytest

import idtrail
from support.workspaces import command

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


def test_each_of_the_ten_example_queries_gives_rows(fitted_original):
    assert [len(idtrail.query(sql, fitted_original)) > 0 for sql in blocks("queries.md", "sql")] == [True] * 10


@pytest.mark.extended
def test_the_ten_recipes_run_in_the_demo(workspace, monkeypatch):
    assert command("demo", workspace).exit_code == 0
    monkeypatch.chdir(workspace)
    for line in "".join(blocks("recipes.md", "sh")).splitlines():
        if "--as verdicts" in line:
            workbook = openpyxl.load_workbook("queue.xlsx")
            workbook.worksheets[0]["D2"] = "alternative"
            workbook.save("queue.xlsx")
        result = command(*shlex.split(line)[1:])
        assert result.exit_code == 0, (line, result.output)
    assert idtrail.query(*blocks("review.md", "sql"))["checked"].item() == 0
