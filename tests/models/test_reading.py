from datetime import UTC, date, datetime
from unittest.mock import Mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import bellmark as bm
from bellmark.io.reading.table import read_table
from bellmark.io.reading.times import read_times


@pytest.fixture
def read(tmp_path):
    def read_text(text, required=("name", "x")):
        path = tmp_path / "t.csv"
        path.write_bytes(text.encode())
        return read_table(path, required, numeric=["x"])

    return read_text


def column(*cells):
    return "name;x\n" + "".join(f"a;{cell}\n" for cell in cells)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1/3", " 25% ", "12,5 %", "-1/4"], [1 / 3, 0.25, 0.125, -0.25]),
        (
            ["0,333", "1,234", "1.234,5", "1 234,5", "1,5E-3"],
            [0.333, 1.234, 1234.5, 1234.5, 0.0015],
        ),
        (["0.5", "1,234", "1.234", "1,234,567.5"], [0.5, 1234, 1.234, 1234567.5]),
        (["$273.36 ", "−2", "(3.50)", "-$4", "1'000"], [273.36, -2, -3.5, -4, 1000]),
        (["0,5", "1.000", "12 EUR"], [0.5, 1000, 12]),
        (["1.234", "7", "0.7%"], [1.234, 7, 0.007]),
    ],
)
def test_numbers_are_read_as_meant(read, cells, numbers):
    assert read(column(*cells)).numbers("x").tolist() == numbers


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["5", "1,234"], "decimals or thousands"),
        (["900 €", "1.200 €"], "decimals or thousands"),
        (["5", "03-Jan"], "looks like a date.*=1/3"),
        (["5", "12 kg"], "not a number"),
        (["5", "many"], "not a number"),
        (["5", "n/a"], "finite"),
        (["5", "1/0"], "not a number"),
        (["5", "1 1/2"], "not a number"),
        (["5", "1,2,3"], "not a number"),
        (["5", ""], "is empty"),
        (["5", "inf"], "finite"),
    ],
)
def test_doubtful_numbers_are_refused_by_line(read, cells, message):
    with pytest.raises(bm.ModelError, match=rf"t\.csv:3: .*{message}"):
        read(column(*cells)).numbers("x")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2024-02-01", "2024-3-5 9:30"], [(2024, 2, 1), (2024, 3, 5, 9, 30)]),
        (["01/02/2024", "13/02/2024"], [(2024, 2, 1), (2024, 2, 13)]),
        (["1/2/24", "2/13/24 1:05 PM"], [(2024, 1, 2), (2024, 2, 13, 13, 5)]),
        (["01.02.2024", "3 Mar 2024", "2024-04"], [(2024, 2, 1), (2024, 3, 3), (2024, 4, 1)]),
        (["2024-01-01T05:30:00+05:30"], [(2024, 1, 1)]),
    ],
)
def test_dates(read, cells, expected):
    seconds = [datetime(*moment, tzinfo=UTC).timestamp() for moment in expected]
    assert read_times(read(column(*cells)), "x").values.tolist() == seconds


def test_dates_that_could_go_either_way_are_refused(read):
    with pytest.raises(bm.ModelError, match="day or the month"):
        read_times(read(column("01/02/2024", "01/03/2024")), "x")


def test_typed_dates():
    frame = pl.DataFrame({"x": [date(1970, 1, 3), date(1970, 1, 2)]})
    assert read_times(read_table(frame, ["x"]), "x").values.tolist() == [2 * 86400, 86400]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("name,x\n\n", "no rows"),
        ("name,y\na,1\n", "no column 'x' among 'name', 'y'"),
        ("name,x,X ,x\na,1,2,3\n", "columns 2 and 4 are both headed 'x'"),
        ("name,x\na,0,5\n", r"t\.csv:2: this row has 3 cells"),
        ('name,x,note\na,1,\nb,2,"open\nc,3,\n', r"t\.csv:3: a quote opens"),
    ],
)
def test_malformed_text_is_refused(read, text, message):
    with pytest.raises(bm.ModelError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("t.csv", "not text in a usual encoding"),
        ("t.xlsx", "as a workbook"),
        ("t.parquet", "as Parquet"),
    ],
)
def test_unreadable_files_are_refused(tmp_path, name, message):
    (tmp_path / name).write_bytes(b"name,x\ncaf\x81,1\n")
    with pytest.raises(bm.ModelError, match=message):
        read_table(tmp_path / name, ["name"])
    with pytest.raises(bm.ModelError, match="No such file"):
        read_table(tmp_path / "absent" / name, ["name"])


def test_a_workbook_keeps_text_and_every_digit(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("Notes").write("A1", "Read me")
        sheet = book.add_worksheet("Model")
        sheet.write("B3", "A title")
        for place, row in {
            5: ["Name", "X"],
            6: ["007", 1 / 3],
            8: [7, "25%"],
            9: [2.5, 1e-12],
        }.items():
            sheet.write_row(f"B{place}", row)
    table = read_table(tmp_path / "t.xlsx", ["name", "x"])
    assert table.labels("name")[0] == ["007", "7", "2.5"]
    assert table.numbers("x").tolist() == [1 / 3, 0.25, 1e-12]
    assert table.where(1).endswith("t.xlsx[Model]:8")


def test_frames_keep_their_labels():
    frame = pd.DataFrame({"name": [(1, 2), 3, None, "3"], "x": [1, 2, None, 4]})
    assert read_table(frame, ["name", "x"]).labels("name")[0] == [(1, 2), 3, "3"]
    frame = pl.LazyFrame(
        {"name": [[1, 2], [0, 5]], "kind": pl.Series(["b", "a"], dtype=pl.Categorical)}
    )
    table = read_table(frame, ["name", "kind"])
    assert table.labels("name")[0] == [(1, 2), (0, 5)]
    assert table.labels("kind")[0] == ["b", "a"]


@pytest.mark.parametrize(
    ("separator", "form", "end"),
    [
        (",", "{}.25", "\n"),
        (";", "{},25", "\r\n"),
        ("\t", " {}25% ", "\n"),
        (", ", '"{}.25"', "\r"),
    ],
)
def test_a_large_file_reads_like_a_small_one(read, separator, form, end):
    names = np.random.default_rng(0).integers(60_000, size=70_000).tolist()
    names[1] = names[0]
    lines = [f"label {name:06}{separator}{form.format(row % 7)}" for row, name in enumerate(names)]
    lines[1] = " " + lines[1]
    lines[2] = lines[2].replace(f"label {names[2]:06}", '"two\nlines"')
    lines[3:3] = ["", separator, "  "]
    table = read(end.join(["\ufeffA title", "", f"Name{separator}X", *lines]))
    expected = ["two\nlines" if row == 2 else f"label {name:06}" for row, name in enumerate(names)]
    labels, (codes,) = table.labels("name")
    assert labels == list(dict.fromkeys(expected))
    assert [labels[code] for code in codes] == expected
    assert table.numbers("x").tolist() == [row % 7 + 0.25 for row in range(len(names))]
    assert table.where(3).endswith("t.csv:11")


@pytest.mark.parametrize(
    ("line", "message"),
    [("b,0,5", "this row has 3"), ("b,many", "the x is 'many'"), ("b,", "the x is empty")],
)
@pytest.mark.parametrize("before", [0, 90_000])
def test_a_large_file_is_refused_by_line(read, line, message, before):
    lines = ["some label,0.5"] * 100_000
    lines[before] = line
    with pytest.raises(bm.ModelError, match=rf"t\.csv:{before + 2}: {message}"):
        read("\n".join(["name,x", *lines])).numbers("x")


@pytest.mark.parametrize(("separator", "half"), [(",", "0.5"), (";", "0,5")])
def test_decimals_after_many_integers_are_parsed_in_one_pass(read, separator, half, monkeypatch):
    monkeypatch.setattr(pl, "read_csv", read_csv := Mock(wraps=pl.read_csv))
    lines = ["name,x", *["some label,2"] * 50_000, *["some label,half"] * 50_000]
    table = read("\n".join(lines).replace(",", separator).replace("half", half))
    assert table.numbers("x").tolist() == [2] * 50_000 + [0.5] * 50_000
    assert read_csv.call_count == 1


def test_a_point_among_semicolons_is_doubted_in_a_large_file_too(read):
    with pytest.raises(bm.ModelError, match=r"t\.csv:100002: .*decimals or thousands"):
        read("name;x\n" + "some label;900\n" * 100_000 + "b;1.200\n").numbers("x")


@pytest.mark.parametrize("step", [1, 2**40])
def test_many_integer_labels_are_numbered_as_first_met(step):
    names = (np.random.default_rng(0).integers(-9_000, 9_000, (2, 21_000)) * step).tolist()
    table = read_table(pl.DataFrame({"a": names[0], "b": names[1]}), ["a", "b"])
    labels, codes = table.labels("a", "b")
    assert labels == list(dict.fromkeys(names[0] + names[1]))
    assert np.take(labels, codes).tolist() == names


def test_a_series_is_not_a_table():
    with pytest.raises(bm.ModelError, match="not Series"):
        read_table(pd.Series([1]), ["x"])


def test_a_name_that_only_looks_like_a_home_folder_is_an_ordinary_path():
    with pytest.raises(bm.BellmarkError, match="cannot be read"):
        bm.from_table("~$missing.csv")


def test_pandas_dates_in_whole_seconds_are_read():
    days = np.array(["1970-01-02", "1970-01-03"], "datetime64[s]")
    table = read_table(pd.DataFrame({"time": days}), ["time"])
    assert read_times(table, "time").values.tolist() == [86_400, 172_800]
