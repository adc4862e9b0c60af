from datetime import UTC, datetime

import polars as pl
import pytest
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
    ],
)
def test_what_is_unclear_is_not_guessed(tmp_path, text, message):
    (tmp_path / "t").write_text(text)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "t")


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
