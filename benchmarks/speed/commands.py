"""Wall time of `train`, `calibrate` and `evaluate`, each on a small job and on one about ten times larger."""

import json
import subprocess
from pathlib import Path

from benchmarks.servers import VOXSEAL_EXECUTABLE
from benchmarks.speed.context import BenchmarkContext
from benchmarks.speed.timing import measure_seconds, print_table

MIN_SPEAKERS = 60


def run_benchmark(context: BenchmarkContext) -> None:
    speakers = sorted(context.corpus.resolve().glob("[!.]*/"))
    if len(speakers) < MIN_SPEAKERS:
        print(f"Skipped: --speech needs {MIN_SPEAKERS} speakers or more.")
        return
    small_corpus, output_file = context.directory / "small", context.directory / "out"
    small_corpus.mkdir()
    for path in [*speakers[:: len(speakers) // 12], *context.corpus.resolve().glob("speakers.tsv")]:
        (small_corpus / path.name).symlink_to(path)

    def time_command(*arguments: object) -> str:
        command = [VOXSEAL_EXECUTABLE, *map(str, arguments)]
        return f"{measure_seconds(lambda: subprocess.run(command, check=True, capture_output=True)):.1f} s"

    def time_evaluation(corpus: Path) -> list[str]:
        duration = time_command("evaluate", corpus, "--out", context.directory / "report")
        report = json.loads((context.directory / "report/report.json").read_text())
        return ["evaluate", f"{report['true_claims']['count'] + report['false_claims']['count']:,} trials", duration]

    corpora = context.select_size((small_corpus, context.corpus), (small_corpus,))
    rows = [time_evaluation(corpus) for corpus in corpora]
    for scene_count in context.select_size((20, 200), (20,)):
        rows.append(
            [
                "calibrate",
                f"{scene_count} scenes",
                time_command("calibrate", context.corpus, "--scenes", scene_count, "--out", output_file),
            ]
        )
    for corpus in corpora:
        size = f"{len(list(corpus.glob('[!.]*/')))} speakers"
        rows.append(
            ["train --recipe paper", size, time_command("train", corpus, "--recipe", "paper", "--out", output_file)]
        )
    print_table("One run each, on all cores.", ["Command", "Job", "Time"], rows)
