"""Loading of corpora, with the irregularities of real directories."""

import shutil
import unicodedata

import numpy as np
import pytest
import soundfile

from app.engine import SAMPLE_RATE
from app.errors import InvalidCorpusError
from app.training.jobs.context import open_job_context
from app.training.recordings import load_recordings
from tests.audio.transcoding import EXAMPLES, example


@pytest.fixture
def load_corpus(tmp_path):
    for source, target in [
        ("john/probe-1.opus", "john/monday/1.opus"),
        ("john/probe-2.opus", "john/monday/2.OPUS"),
        ("john/probe-3.opus", "john/tuesday.opus"),
        ("cori/probe-1.opus", "cori/1.opus"),
        ("README.md", "cori/notes.txt"),
        ("README.md", "cori/broken.wav"),
    ]:
        (tmp_path / target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(EXAMPLES / source, tmp_path / target)

    def load_corpus(table=None):
        if table is not None:
            (tmp_path / "speakers.tsv").write_bytes(table)
        with open_job_context(seed=0) as job:
            return load_recordings([tmp_path, tmp_path / "cori/.."], job)  # the duplicate is ignored

    return load_corpus


def test_clips_of_a_session_are_concatenated_and_undecodable_ones_logged(load_corpus, caplog):
    recordings = load_corpus()
    assert [(recording.speaker, recording.sex, recording.seconds > 10) for recording in recordings] == [
        ("cori", "", False),
        ("john", "", True),
        ("john", "", False),
    ]
    assert "broken.wav" in caplog.text
    assert "notes.txt" not in caplog.text


@pytest.mark.parametrize(
    "table",
    [
        b"speaker\tsex\ncori\tf\njohn\tm\n",
        b"\xef\xbb\xbfSpeaker;Sex\r\n;\r\nCori; Female\r\n\r\njohn;M\r\n",
        b'source,sex,speaker\n"a, b",f,cori\n,m,john',
        "speaker\tsex\r\ncori\tf\r\njohn\tm\r\n".encode("utf-16"),
    ],
)
def test_labels_are_loaded_from_any_encoding_and_delimiter(load_corpus, table):
    assert {recording.speaker: recording.sex for recording in load_corpus(table)} == {"cori": "f", "john": "m"}


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (b"cori\tf\n", "must name the columns"),
        (b"speaker\tsex\ncori\t2\n", "Use f, m"),
        ("speaker\tsex\nzoë\tf\n".encode("latin-1"), "Save it as UTF-8"),
    ],
)
def test_invalid_label_table_is_rejected(load_corpus, table, cause):
    with pytest.raises(InvalidCorpusError, match=cause):
        load_corpus(table)


def test_speaker_without_labels_causes_a_warning(load_corpus, tmp_path, caplog):
    (tmp_path / "report").mkdir()
    load_corpus(b"speaker,sex\ncori,f")
    assert "no row for 1 of the speakers, such as 'john'" in caplog.text


def test_nfd_directory_name_matches_its_nfc_row(load_corpus, tmp_path):
    (tmp_path / "john").rename(tmp_path / unicodedata.normalize("NFD", "Jón"))
    assert {recording.sex for recording in load_corpus("speaker,sex\ncori,f\nJón,m".encode())} == {"f", "m"}


def test_two_party_call_is_logged_and_skipped(load_corpus, tmp_path, caplog):
    left, right = (
        np.pad(example(voice, "enroll")[: 8 * SAMPLE_RATE], (0, 8 * SAMPLE_RATE)) for voice in ("cori", "john")
    )
    soundfile.write(tmp_path / "cori/call.wav", np.c_[left, right[::-1]], SAMPLE_RATE)
    assert [recording.speaker for recording in load_corpus()].count("cori") == 1
    assert "call.wav" in caplog.text
    assert "?channel" not in caplog.text
