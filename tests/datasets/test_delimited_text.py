import csv

from app.datasets.delimited_text import write_rows


def test_text_is_never_written_as_a_formula(tmp_path):
    write_rows(file := tmp_path / "out.csv", "abcde", [("=1+1", " @x", "-y", -1.5, None)])
    assert list(csv.reader(file.read_text().splitlines()))[1] == ["'=1+1", "' @x", "'-y", "-1.5", ""]
