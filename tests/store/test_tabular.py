import gzip
from datetime import UTC, datetime

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from idtrail.errors import InputError
from idtrail.tabular import read_table, write_table
from idtrail.tabular.cells import Calendar

CLEAN = pl.DataFrame({"name": ["Bjørn, A", None, "c"], "count": [1, 2, 3], "size": [1.5, None, -20.25]})


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ('name,count,size\n"Bjørn, A",1,1.5\n,2,\nc,3,-20.25', "utf-8"),
        ("sep=;\r\nname;count;size\r\nBjørn, A;1;1,5\r\n;2;\r\n;;\r\nc;3;-20,25\r\n", "cp1252"),
        ("Sizes, by name\n\nname\tcount\tsize\nBjørn, A\t1\t1.5\nNA\t2\tNA\n\n c \t3\t-20.25\n", "utf-16"),
        ('name,count,size\r"Bjørn, A",1,1.5,\r,2,,\rc,3,-20.25,\r', "utf-8"),
        ('"name","count","size"\n"1","Bjørn, A",1,1.5\n"2",NA,2,NA\n"3","c",3,-20.25\n', "utf-8-sig"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text, encoding):
    (tmp_path / "t").write_bytes(text.encode(encoding))
    assert read_table(tmp_path / "t").equals(CLEAN)


@given(st.text(st.characters(codec="utf-8", categories=["L", "S"], exclude_characters="|"), min_size=1, max_size=4))
def test_utf_8_is_never_taken_for_another_encoding(tmp_path_factory, word):
    path = tmp_path_factory.getbasetemp() / "utf8.csv"
    path.write_text("name,size\n" + "plain words,1\n" * 50 + f"x{word}x,2\n", encoding="utf-8")
    assert read_table(path)["name"][-1] == f"x{word}x"


@pytest.mark.parametrize("ending", [".csv", ".tsv", ".parquet"])
def test_a_written_table_reads_back(tmp_path, ending):
    write_table(CLEAN, tmp_path / f"t{ending}")
    assert read_table(tmp_path / f"t{ending}").equals(CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('a,b\n"1,234",x\n', "decimals or thousands"),
        ("a,b\n1,2\n3\n4,5\n", "row 2 has 1 fields"),
        ("a,a\n1,2\n", "two columns"),
        ("a;b\n0,5;1.200\n1;3\n", 'the point in "1.200"'),
        ('a,b\n"1,200",x\n"1,234.5",y\n', 'the comma in "1,200"'),
        ("a,b\nx,1\ny,2\nTotal,3\n", 'ends with a row "Total"'),
        ("a,b\n1,x,\n2,y,\n", "a row number at the start or an empty field at the end"),
        ('a,b\n1,x\n2,"y\n3,z\n', "row 2 is truncated, or opens a quotation mark"),
        ('a,b\n1,"x\n2,y\n3,"z\n4,w\n', "row 1 is truncated, or opens a quotation mark"),
    ],
)
def test_what_is_unclear_is_not_guessed(tmp_path, text, message):
    (tmp_path / "t").write_text(text)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "t")


def test_thousands_that_can_be_nothing_else_are_read(tmp_path):
    (tmp_path / "t").write_text("a;b;c;d\n1.234,5;1,234,567;1 200;1.250\n0,5;2;3;0.5\n")
    assert read_table(tmp_path / "t").rows() == [(1234.5, 1234567, 1200, 1.25), (0.5, 2, 3, 0.5)]


def test_a_long_file_with_old_macintosh_line_ends_is_read(tmp_path):
    (tmp_path / "t").write_text("a,b\r" + f"{'x' * 100},2\r" * 12_000, newline="")
    assert read_table(tmp_path / "t")["b"].sum() == 24_000


def test_a_workbook_is_read_from_its_first_visible_table_unless_that_goes_on_elsewhere(tmp_path):
    def save(*sheets):
        with xlsxwriter.Workbook(tmp_path / "t.xlsx") as workbook:
            workbook.add_worksheet("Empty")
            CLEAN[:1].write_excel(workbook, "Hidden")
            workbook.get_worksheet_by_name("Hidden").hide()
            for name, table in sheets:
                table.write_excel(workbook, name)
        return tmp_path / "t.xlsx"

    assert read_table(save(("NO", CLEAN), ("Notes", CLEAN.select("name")))).equals(CLEAN)
    (packed := tmp_path / "t.gz").write_bytes(gzip.compress((tmp_path / "t.xlsx").read_bytes()))
    assert read_table(packed).equals(CLEAN)
    with pytest.raises(InputError, match='the same table on the sheets "NO" and "DK"'):
        read_table(save(("NO", CLEAN), ("DK", CLEAN)))


def test_dates_in_both_orders_are_not_guessed_between():
    with pytest.raises(InputError, match='day first in "13/01/2021" and the month first in "01/14/2021"'):
        Calendar("file").times(pl.Series(["13/01/2021", "03/05/2021", "01/14/2021"]))


@given(
    times=st.lists(st.datetimes(datetime(1950, 1, 1), datetime(2029, 1, 1), timezones=st.just(UTC)), max_size=5),  # noqa: DTZ001
    spelling=st.sampled_from(
        [
            "%Y-%m-%d %H:%M UTC",
            "%Y-%m-%dT%H:%MZ",
            "%d/%m/%Y %H:%M",
            "%m/%d/%y %I:%M %p",
            "%d.%m.%Y %H.%M",
            "%d-%b-%Y %H:%M",
            "%Y/%m/%d %H:%M",
        ]
    ),
)
def test_times_read_back_in_every_spelling_once_one_shows_the_order(times, spelling):
    times = [time.replace(second=0, microsecond=0) for time in [*times, datetime(2020, 1, 31, tzinfo=UTC)]]
    assert Calendar("file").times(pl.Series([time.strftime(spelling) for time in times])).to_list() == times
