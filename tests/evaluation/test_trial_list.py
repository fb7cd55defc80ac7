"""Trial lists as spreadsheets and Windows save them."""

import pytest

from app.errors import InvalidCorpusError
from app.evaluation.trial_list import read_trial_list

TRIALS = [("ann/mon/a1.wav", "ann/tue/a 2.flac", True), ("ann/mon/a1.wav", "bob/mon/b1.wav", False)]


@pytest.fixture
def corpus(tmp_path):
    for clip in ["ann/mon/a1.wav", "ann/tue/a 2.flac", "bob/mon/b1.wav", "ann/mon/1.wav", "bob/mon/1.wav"]:
        (tmp_path / clip).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / clip).touch()
    return tmp_path


def parse_trials(corpus, text):
    (corpus / "trials.txt").write_bytes(text.encode(errors="surrogateescape"))
    trials = read_trial_list(corpus / "trials.txt", corpus)
    pairs = zip(trials.pairs, trials.is_target, strict=True)
    return [(trials.enrollments[i].name, trials.probes[j].name, is_target) for (i, j), is_target in pairs]


@pytest.mark.parametrize(
    "text",
    [
        '1 ann/mon/a1.wav "ann/tue/a 2.flac"\n0  ann/mon/a1.wav\tbob/mon/b1.wav \n',
        "a1\ta 2\ttarget\n# a remark\nann-mon-a1\tbob-mon-b1\tnontarget",
        "\ufeffLabel;File 1;File 2\r\n;;\r\n1,00;ANN\\Mon\\a1.WAV;.\\ann\\tue\\a 2.wav;\r\n\r\n0;a1;bob\\mon\\b1\r\n",
        'My trials\n\nTest,Target,Enrollment,Remark\n"a 2",TRUE,a1,"yes, her"\nb1,FALSE,a1\n',
        "utt1,utt2,target\na1,a 2,1\na1,b1,0",
        "label,probe,reference\n1,a 2,a1\n0,b1,a1",
        "label,query,enrollment\n1,a 2,a1\n0,b1,a1",
        "sep=;\r;a1;a 2;Target\r;a1;b1;NonTarget\r",
    ],
)
def test_trial_list_is_read_in_any_dialect(corpus, text):
    assert parse_trials(corpus, text) == TRIALS


def test_trial_with_missing_clips_is_not_parsed_as_a_header(corpus):
    assert parse_trials(corpus, "1 gone.wav lost.wav\n0 a1 b1")[0] == ("gone.wav", "lost.wav", True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "contains no trials"),
        ("1 a1 a1\n\n2 a1 b1", "line 3: '2' is not a trial label"),
        ("#N/A;a1;a1\n0;a1;b1", "line 1: '#N/A' is not a trial label"),
        ("1 a1 a1\n0 a1", "line 2: this is not a label and two clips"),
        ("0 a1 b1\n1 a1 ann/tue/a 2.flac", "line 2: .* Quote names with spaces"),
        ("1 a1 a1\n0 a1 1.wav", "line 2: '1.wav' could be .*ann.* or .*bob"),
        ("1 a1 0\n0 b1 1", "line 1: column 1 and column 3 could both be the label"),
        ("1 a1 b1\n0 a1.wav b1.wav", "line 2: .* opposite label"),
        ('1 a1 a1\n0 "a1 b1\n0 b1 a1', "line 2: a quotation mark is never closed"),
        ("1 a1 a1\n0 a1 b\0", "line 2: there is a null character"),
        ("1 a1 a1\n0 a1 b\udce9", "line 2: this is not UTF-8"),
        ("0 a1 b1", "only one class"),
        ("1 x/a.wav x/b.wav\n0 x/a.wav y/b.wav", "Give the directory that the list's paths are relative to"),
    ],
)
def test_invalid_trial_list_is_rejected_with_the_cause(corpus, text, cause):
    with pytest.raises(InvalidCorpusError, match=cause):
        parse_trials(corpus, text)


@pytest.mark.parametrize(("sex", "expected", "warning_count"), [("f", "f", 0), ("3", "", 1)])
def test_speaker_labels_are_optional(corpus, sex, expected, warning_count):
    (corpus / "speakers.tsv").write_text(f"speaker,sex\nAnn,{sex}")
    (corpus / "trials.txt").write_text("1 a1 a1\n0 a1 b1")
    trials = read_trial_list(corpus / "trials.txt", corpus)
    assert (trials.enrollments[0].sex, len(trials.warnings)) == (expected, warning_count)
