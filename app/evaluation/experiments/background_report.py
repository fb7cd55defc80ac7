"""The results of the background-model experiments, laid out as Padrta and Radová's Tables 2 and 3 and Figure 1."""

from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path

from matplotlib.figure import Figure

from app.datasets.delimited_text import write_rows
from app.evaluation.experiments.background_models import EXPERIMENTS, FRAME_COUNTS, METHODS, BackgroundResults
from app.evaluation.plots import create_figure, encode_png

PUBLISHED_EER_PERCENTS = {  # their Table 3
    "frame_max": (15.28, 9.37, 7.88, 6.39, 4.21, 3.18, 3.18, 2.83, 2.60, 1.99),
    "utterance_max": (15.87, 9.35, 8.45, 5.13, 4.21, 3.49, 3.08, 2.98, 2.67, 2.54),
    "average": (15.54, 13.01, 10.33, 8.98, 7.07, 6.16, 5.78, 5.26, 4.71, 3.68),
}
LINE_STYLES = {"frame_max": "-", "utterance_max": "--", "average": "-x"}


def write_report(results: BackgroundResults, output_directory: Path) -> str:
    """Write results.csv, tables.md and figure1.png, and return a summary for the terminal."""
    cells = zip(product(EXPERIMENTS, METHODS, FRAME_COUNTS), results.eer_percents.ravel().tolist(), strict=True)
    rows = ((*key, round(percent, 3)) for key, percent in cells)
    write_rows(output_directory / "results.csv", ("experiment", "method", "frames", "eer_percent"), rows)
    (output_directory / "figure1.png").write_bytes(encode_png(_draw_figure(results)))

    setup = (
        f"{results.speaker_count} speakers, {results.probe_count} probes, "
        f"submodels of {results.components_per_submodel} Gaussians."
    )
    names = [f"{experiment}, `{method}`" for experiment, method in product(EXPERIMENTS, METHODS)]
    by_experiment = _format_table("Experiment, method", names, results.eer_percents.reshape(len(names), -1))
    averages = _format_table("Method", [f"`{method}`" for method in METHODS], results.eer_percents.mean(axis=0))
    table_3 = f"Table 3: EER (%) by frames of test speech, averaged over the experiments\n\n{averages}"
    table_2 = f"Table 2: EER (%) by frames of test speech\n\n{by_experiment}"
    (output_directory / "tables.md").write_text(f"{setup}\n\n## {table_2}\n\n## {table_3}\n", "utf-8")
    return f"{setup}\n{table_3}"


def _format_table(first_heading: str, names: Sequence[str], percents: Iterable[Iterable[float]]) -> str:
    body = ([name, *(f"{percent:.2f}" for percent in row)] for name, row in zip(names, percents, strict=True))
    rows = [[first_heading, *map(str, FRAME_COUNTS)], ["---"] * (1 + len(FRAME_COUNTS)), *body]
    width = max(map(len, [first_heading, *names]))
    return "\n".join(f"| {name:{width}} | {' | '.join(f'{cell:>5}' for cell in cells)} |" for name, *cells in rows)


def _draw_figure(results: BackgroundResults) -> Figure:
    figure = create_figure(8, 3.6)
    measured = dict(zip(METHODS, results.eer_percents.mean(axis=0), strict=True))
    panels = {
        f"Measured on {results.speaker_count} speakers": measured,
        "Published by Padrta and Radová": PUBLISHED_EER_PERCENTS,
    }
    for axes, (title, averages) in zip(figure.subplots(1, 2, sharey=True), panels.items(), strict=True):
        for method in METHODS:
            axes.plot(FRAME_COUNTS, averages[method], LINE_STYLES[method], label=method)
        axes.set(title=title, xlabel="Frames of test speech", xticks=FRAME_COUNTS)
        axes.grid(alpha=0.3)
        axes.legend()
    figure.axes[0].set(ylabel="Average EER (%)", ylim=(0, None))
    return figure
