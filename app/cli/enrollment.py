"""The `enroll` command."""

import dataclasses
from pathlib import Path
from typing import Annotated

import typer

from app.cli.connection import open_client
from app.cli.options import AsJson, Channel, Encoding, SampleRate
from app.cli.terminal import print_line, print_result

BULK_PANEL = "Bulk enrollment"
BULK_MAX_RETRIES = 12


def enroll_speakers(
    speaker_id: Annotated[str | None, typer.Argument(metavar="ID", help="The speaker ID.")] = None,
    files: Annotated[
        list[Path] | None, typer.Argument(readable=False, metavar="FILE", help="Audio files, enrolled atomically.")
    ] = None,
    consent: Annotated[str | None, typer.Option(help="A reference to the speaker's consent record.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Delete the existing enrollments.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Skip the voice mismatch check.")] = False,
    channel: Channel = None,
    encoding: Encoding = None,
    sample_rate: SampleRate = None,
    as_json: AsJson = False,
    source: Annotated[
        Path | None,
        typer.Option(
            "--from",
            metavar="CORPUS_OR_CSV",
            help="A directory with one subdirectory per speaker, or a CSV manifest with the columns id, file, channel, "
            "start, end, consent, opt_out. Rerun the command to resume.",
            rich_help_panel=BULK_PANEL,
        ),
    ] = None,
    report: Annotated[
        Path, typer.Option(dir_okay=False, help="The CSV file for failures.", rich_help_panel=BULK_PANEL)
    ] = Path("enroll-failures.csv"),
    jobs: Annotated[
        int,
        typer.Option(min=1, max=32, help="The number of speakers to enroll concurrently.", rich_help_panel=BULK_PANEL),
    ] = 4,
    retry_mismatches: Annotated[
        bool,
        typer.Option(
            "--retry-mismatches", help="Resend files rejected as a voice mismatch.", rich_help_panel=BULK_PANEL
        ),
    ] = False,
    reenroll_erased: Annotated[
        bool,
        typer.Option(
            "--reenroll-erased", help="Also enroll IDs that were erased, in this run.", rich_help_panel=BULK_PANEL
        ),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check every row and file, and store nothing.", rich_help_panel=BULK_PANEL)
    ] = False,
) -> None:
    """Enroll recordings of one speaker, or all speakers in a corpus directory or CSV manifest."""
    from app.cli.client import read_audio

    if source is not None:
        if speaker_id is not None or replace or force or encoding or sample_rate:
            raise typer.BadParameter("--from excludes ID, FILE, --replace, --force, --encoding and --sample-rate.")
        if report.resolve() == source.resolve():
            raise typer.BadParameter(f"--report {report} would overwrite the manifest. Choose another path.")
        _enroll_in_bulk(
            source,
            report,
            channel,
            consent,
            jobs=jobs,
            retry_mismatches=retry_mismatches,
            reenroll_erased=reenroll_erased,
            dry_run=dry_run,
            as_json=as_json,
        )
        return
    if dry_run or reenroll_erased:
        raise typer.BadParameter("--dry-run and --reenroll-erased require --from.")
    if speaker_id is None or not files:
        raise typer.BadParameter("Pass an ID and at least one FILE, or --from with a directory or manifest.")
    with open_client(as_json=as_json) as client:
        speaker = client.enroll_speaker(
            speaker_id,
            [read_audio(file) for file in files],
            consent_reference=consent,
            replace=replace,
            force=force,
            channel=channel,
            encoding=encoding,
            sample_rate=sample_rate,
        )
    summary = f"{speaker['id']} is {speaker['status']}, with {speaker['speech_seconds']:.1f} s of speech."
    if speaker["status"] != "enrolled":
        summary += f" Add {speaker['remaining_speech_seconds']:.1f} s more."
    print_result(speaker, [summary], as_json=as_json)


def _enroll_in_bulk(
    source: Path,
    report_file: Path,
    channel: int | None,
    consent: str | None,
    *,
    jobs: int,
    retry_mismatches: bool,
    reenroll_erased: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    from app.cli.bulk.dry_run import DryRunUploader
    from app.cli.bulk.manifest import read_entries
    from app.cli.bulk.report import Report
    from app.cli.bulk.uploader import Uploader

    with open_client(as_json=as_json, max_retries=BULK_MAX_RETRIES) as client:
        entries, failures = read_entries(source)
        entries = [
            dataclasses.replace(
                entry, channel=channel if entry.channel is None else entry.channel, consent=entry.consent or consent
            )
            for entry in entries
        ]
        report = Report(failures, dry_run)
        uploader_class = DryRunUploader if dry_run else Uploader
        uploader_class(client, report, retry_mismatches, reenroll_erased).upload_entries(entries, jobs)
    print_result(report.to_json(), report.format_lines(), as_json=as_json)
    if report.failures or (report_file.exists() and not report.fatal_error):  # replaces a stale report
        report.write_failures(report_file)
    if report.failures:
        print_line(f"The failures are listed in {report_file}. Fix them and rerun the command.", err=True)
    if report.fatal_error:
        raise report.fatal_error
    raise typer.Exit(1 if report.failures else 0)
