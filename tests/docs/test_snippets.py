"""The commands, queries, Python and settings in the manual, run page by page in the order written."""

import os
import re
import shlex
import tomllib
from importlib import resources
from pathlib import Path

import click
import openpyxl
import pytest
from click.testing import CliRunner

import idtrail
from idtrail.cli import main
from idtrail.settings import Settings
from support.manual import PAGES, blocks

# Other programs, and what never ends or takes half an hour. idtrail's options are parsed all the same.
NOT_RUN = re.compile(r"(pip|make|dask|prefect|export) .*|idtrail serve.*|idtrail calibrate --out study")
# The fixture ran it.
ALREADY_RUN = "idtrail demo"
NOT_CODE = ("text", "csv")
TEMPLATE = tomllib.loads(resources.files("idtrail").joinpath("template.toml").read_text("utf-8"))


@pytest.mark.extended
def test_each_of_the_ten_example_queries_gives_rows(fitted_original):
    assert [len(idtrail.query(sql, fitted_original)) > 0 for _, sql in blocks("docs/queries.md")] == [True] * 10


@pytest.mark.extended
@pytest.mark.usefixtures("in_a_copy")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)])
def test_the_page_runs(page, demo):
    names = {}
    for language, written in blocks(page):
        text = with_stand_ins(written, demo)
        match language:
            case "sh":
                for words in commands(text):
                    run(words, demo)
            case "python":
                exec(compile(text, page, "exec"), names)
            case "sql":
                assert len(idtrail.query(text, ".")) > 0, text
            case "toml":
                # A fragment may lean on the regions and covariates that `init` writes.
                Settings.model_validate(TEMPLATE | tomllib.loads(written))
                if written.startswith("# idtrail.toml"):
                    save_settings(Path(), written, demo)
            case "ini":
                parse(shlex.split(re.search(r"ExecStart=(.*)", text)[1])[1:])
            case _:
                assert language in NOT_CODE
    if page == "docs/tutorial.md":
        for folder in ("../gulls", "../offline"):
            assert idtrail.query("select region from fits where is_published", folder).rows() == [("NO",)]
    if page == "docs/recipes.md":
        [(_, audit)] = blocks("docs/review.md")
        assert idtrail.query(audit, ".")["checked"].item() == 0


def commands(script):
    """The words of each. A line goes on after a backslash, and within quotation marks."""
    for line in re.findall(r'(?:"[^"]*"|[^"\n])+', script.replace("\\\n", "")):
        yield from (shlex.split(each, comments=True) for each in line.split(" && "))


def run(words, demo):
    line, (program, *arguments) = shlex.join(words), words
    if program == "cd":
        os.chdir(*arguments)
        return
    if NOT_RUN.fullmatch(line) or line == ALREADY_RUN:
        if program == "idtrail":
            parse(arguments)
        return
    assert program == "idtrail", line
    saved_as = None
    if ">" in arguments:
        *arguments, _, saved_as = arguments
    if "--as verdicts" in line:
        workbook = openpyxl.load_workbook("queue.xlsx")
        workbook.worksheets[0]["D2"] = "alternative"
        workbook.save("queue.xlsx")
    result = CliRunner().invoke(main, arguments, input="y\n", catch_exceptions=False)
    assert result.exit_code == 0, (line, result.output)
    if saved_as:
        Path(saved_as).write_text(result.stdout, encoding="utf-8")
    if arguments[0] == "init":
        folder = Path(arguments[1])
        save_settings(folder, (folder / "idtrail.toml").read_text(encoding="utf-8"), demo)


def parse(arguments):
    command = main
    while isinstance(command, click.Group):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    command.make_context(command.name, arguments)


def save_settings(folder, text, demo):
    """As written, but for the simulated species and the stand-in's addresses."""
    urls = {"inaturalist": demo.services.inaturalist_url, "gbif": demo.services.gbif_url}
    services = "".join(f'[services.{name}]\nurl = "{url}"\nrequests_per_minute = 1e9\n' for name, url in urls.items())
    (folder / "idtrail.toml").write_text(f"simulated = true\n{with_stand_ins(text, demo)}{services}", encoding="utf-8")


def with_stand_ins(text, demo):
    for real, simulated in demo.stand_ins.items():
        text = text.replace(real, simulated)
    return text
