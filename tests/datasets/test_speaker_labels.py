"""speakers.tsv as spreadsheets save it, and LibriSpeech's SPEAKERS.TXT."""

import pytest

from app.datasets.corpus import find_sessions
from app.datasets.speaker_labels import read_labels
from app.errors import InvalidCorpusError

LIBRISPEECH_TABLE = """\
; A comment with a pipe (|)
;ID  |SEX| SUBSET           |MINUTES| NAME
11   | F | test-clean       | 8.00  | Reader One
22   | M | test-other       | 5.10  | |AB|Reader Two
33   | M | train-clean-100  | 25.00 | Reader Three
"""


def parse_labels(corpus, text):
    (corpus / "speakers.tsv").write_bytes(text.encode(errors="surrogateescape"))
    return read_labels(corpus)


@pytest.mark.parametrize(
    "text",
    [
        "speaker\tsex\troom\nann\tf\tnorth, top\nbob\n",
        "\ufeffSpeaker list;;\r\n;;\r\nRoom;Speaker ID;Gender;\r\nNorth, top; Ann ;Female;\r\n;BOB;;\r\n",
        "speaker\tsex\troom\nann\tf\tnorth,\xa0 top\nbob\n",
        'speaker,sex,room\nann,F,"north, top"\nspeaker,sex,room\nbob,,\nbob,,\n',
    ],
)
def test_table_is_read_in_any_dialect(tmp_path, text):
    assert parse_labels(tmp_path, text) == {
        "ann": {"speaker": "ann", "sex": "f", "room": "north, top"},
        "bob": {"speaker": "bob", "sex": "", "room": ""},
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("speaker;sex\nann;f\n\nAnn;m", "line 4: 'ann' has an earlier row"),
        ("speaker;sex;Sex\nann;f;m", "line 1: two columns are named 'sex'"),
        ("speaker,sex\nann,f,north", "line 2: there are 3 cells"),
        ("speaker,sex\n,f", "line 2: the speaker's cell is empty"),
        ("speaker,sex\nann,1", "line 2: the sex of 'ann' is '1'"),
    ],
)
def test_invalid_table_is_rejected_with_the_line(tmp_path, text, cause):
    with pytest.raises(InvalidCorpusError, match=cause):
        parse_labels(tmp_path, text)


@pytest.mark.parametrize("corpora", [["test-clean", "test-other"], ["."]], ids=["subsets", "root"])
def test_librispeech_is_read_as_unpacked(tmp_path, corpora):
    (tmp_path / "SPEAKERS.TXT").write_text(LIBRISPEECH_TABLE)
    for clip in ["test-clean/11/70/11-70-0000.flac", "test-clean/11/71/11-71-0000.flac", "test-other/22/8/22-8-0.flac"]:
        (tmp_path / clip).parent.mkdir(parents=True)
        (tmp_path / clip).touch()
    sessions = find_sessions([tmp_path / corpus for corpus in corpora])
    expected = [("11/70", "f"), ("11/71", "f"), ("22/8", "m")]
    assert [(session.name, session.labels["sex"]) for session in sessions] == expected


def test_librispeech_table_does_not_label_an_unrelated_sibling_directory(tmp_path):
    (tmp_path / "SPEAKERS.TXT").write_text(LIBRISPEECH_TABLE)
    assert read_labels(tmp_path / "calls") == {}
