"""Parsing of CSV manifests in the dialects, encodings and locales that spreadsheets produce."""

import pytest

from app.cli.bulk.manifest import read_entries
from app.errors import InvalidCorpusError

EXPECTED_ENTRIES = [("007", "calls/a b.wav", 1, 1.5, 75.25, "form 1, page 2"), ("Zoë", "z.wav", None, 0, None, None)]
CANONICAL_CSV = 'id,file,channel,start,end,consent\n007,calls/a b.wav,1,1.5,75.25,"form 1, page 2"\nZoë,z.wav\n'


@pytest.fixture
def read_manifest(tmp_path):
    (tmp_path / "z.wav").touch()

    def read_manifest(text, encoding="utf-8"):
        (tmp_path / "list.csv").write_bytes(text.encode(encoding))
        entries, failures = read_entries(tmp_path / "list.csv")
        return [
            (
                entry.speaker_id,
                entry.file.relative_to(tmp_path).as_posix(),
                entry.channel,
                entry.start_seconds,
                entry.end_seconds,
                entry.consent,
            )
            for entry in entries
        ] + [f"line {failure.line}: {failure.detail}" for failure in failures]

    return read_manifest


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        CANONICAL_CSV,
        CANONICAL_CSV.partition("\n")[2],
        "sep=;\r\n007;calls\\a b.wav;1,0;1,5;75,250;form 1, page 2\r\n;;\r\n Zoë ;z.wav;;;;\r\n",
        "Voices\n\n#\tConsent\tEnd (s)\tSTART\tFile name\tSpeaker ID\tChannel\tRemark\n"
        '1\tform 1, page 2\t1:15.25\t00:00:01.5\t"calls/a b.wav"\t007\t1\tok\n# a remark\n2\t\t\t\tz.wav\tZoë\n',
    ],
)
def test_dialects_and_encodings_parse_identically(read_manifest, text, encoding):
    assert read_manifest(text, encoding) == EXPECTED_ENTRIES


def test_missing_first_file_is_not_a_header(read_manifest):
    assert read_manifest("john,missing.WAV\nZoë,z.wav") == [
        ("john", "missing.WAV", None, 0, None, None),
        EXPECTED_ENTRIES[1],
    ]


@pytest.mark.parametrize("start", ["1,250.75", "1.250,75", "1\xa0250,75", "1.25075E+03", "20:50,75", "1250.75 s"])
def test_time_formats_parse_identically(read_manifest, start):
    assert read_manifest(f"john;z.wav;;{start}") == [("john", "z.wav", None, 1250.75, None, None)]


@pytest.mark.parametrize(
    ("row", "expected_message"),
    [
        (";z.wav", "The id or the file is missing"),
        ("4,71235E+11;z.wav", "A spreadsheet has corrupted"),
        ("#N/A;z.wav", "A spreadsheet has corrupted"),
        ("john;z.wav;1,5", "is not a channel"),
        ("john;z.wav;;-1", "is not a time"),
        ("john;z.wav;;nan", "is not a time"),
        ("john;z.wav;;1,234", "could be 1234 or 1,2340 seconds"),
        ("john;z.wav;;0,5;1.234", "could be 1234 or 1.2340 seconds"),
        ("john;z.wav;;5;5", "is not after the start"),
        ("john;z.wav;;;;No", "the consent column is 'No'"),
        ("john;z.wav;;;;a;b", "7 cells for 6 columns"),
    ],
)
def test_invalid_row_does_not_affect_other_rows(read_manifest, row, expected_message):
    entry, failure = read_manifest(f"Zoë;z.wav\n{row}")
    assert entry == EXPECTED_ENTRIES[1] and failure.startswith("line 2: ") and expected_message in failure


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "no header has the columns"),
        ("john,gone.wav", "relative to the manifest's directory"),
        ("name,recording,start,end\njohn,z.wav,1,9", "line 1: there is no file 'recording', so .* header"),
        ("Export\nNom;Fichier (.wav);Début\njohn;z.wav;1", "line 2: there is no file 'Fichier .* header"),
        ("0,1,2\njohn,z.wav,1", "line 1: .* header without the columns id and file"),
        ("# name,recording,start\njohn,z.wav,1", "line 1: this looks like a header"),
        ("john,z.wav,1\nnom,fichier,début\ncori,z.wav,1", "line 2: this looks like a header"),
        ("id,file,channel\njohn,z.wav,1\nname,recording,start\ncori,z.wav,1", "line 3: this looks like a header"),
        ("id,file", "lists no recordings"),
        ("id,file,chanel\njohn,z.wav,1", "is 'chanel' the column 'channel'"),
        ("id,file,start_ms\njohn,z.wav,1", "is 'start_ms' the column 'start'"),
        ("id,speaker,file\n1,john,z.wav", "two columns map to id"),
        ("john,z.wav\nid,file\ncori,z.wav", "line 1: this recording comes before the header"),
        ("id,file\njohn,z.wav\nfile,id\nz.wav,cori", "line 3: this header differs"),
    ],
)
def test_ambiguous_manifest_is_rejected(read_manifest, text, expected_message):
    with pytest.raises(InvalidCorpusError, match=expected_message):
        read_manifest(text)


@pytest.mark.parametrize(
    ("columns", "permissions", "refusals"),
    [
        (
            ["opt_out", "Opted Out?", "OPT-OUT", "opt_out_date", "optuot", "Do not enroll", "Consent withdrawn"],
            ["", "no", "N", "FALSE", "0", "0.0", "-"],
            ["yes", "Y", "TRUE", "1", "x", "2026-03-01", "requested"],
        ),
        (
            ["opt_in", "Opted in", "consented", "Consent given", "has_consent", "consent_status", "Voice consent"],
            ["yes", "Y", "TRUE", "1", "Granted"],
            ["", "no", "FALSE", "0", "withdrawn", "maybe"],
        ),
        (
            ["consent", "Consent reference"],
            ["form-1", "No. 12", "NO-12", "yes"],
            ["No", "no (by phone)", "Opted out", "OPT_OUT", "withdrawn 2026-03-01", "not given", "pending", "n/a", "-"],
        ),
        (["consent"], ["yes"], [""]),
        (["consent"], ["form-1", "NO-AB-12"], ["rejected", "No thanks", "not provided", "not yet", "never", "No!"]),
        (["Opt-in status", "Opt-in flag", "Consent to record", "Consent state"], ["Y"], ["no", "N", "withdrawn", ""]),
        (["Opt-in date"], ["2026-03-01", ""], ["no", "withdrawn 2026-04-01"]),
        (["status", "Account state"], ["ENROLLED", "not enrolled", ""], ["OPTED_OUT", "withdrawn", "Revoked (email)"]),
        (["remark"], ["no", ""], ["OPTED_OUT", "Consent withdrawn"]),
    ],
)
def test_refusal_in_one_row_excludes_all_rows_of_the_speaker(read_manifest, columns, permissions, refusals):
    for column in columns:
        rows = [f"allowed,z.wav,{value}" for value in permissions]
        for index, value in enumerate(refusals):
            rows += [f"{index},z.wav,{permissions[0]}", f"{index},z.wav,{value}"]
        results = read_manifest("\n".join([f"id,file,{column}", *rows]))
        entries, failures = results[: len(permissions)], results[len(permissions) :]
        assert {entry[0] for entry in entries} == {"allowed"}, column
        assert len(failures) == 2 * len(refusals) and all("Not enrolled" in failure for failure in failures), column


@pytest.mark.parametrize(
    ("column", "value"), [("Consent to record", "no"), ("Consent state", "withdrawn"), ("Consent note", "revoked")]
)
def test_refusal_overrides_a_consent_reference(read_manifest, column, value):
    entry, failure = read_manifest(f"id,file,consent,{column}\njohn,z.wav,form-1,yes\ncori,z.wav,form-2,{value}")
    assert entry[0] == "john" and "Not enrolled" in failure
