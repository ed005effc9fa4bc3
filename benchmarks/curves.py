"""Plot FNIR against FPIR on one LFW split, measured over HTTP for the profiles and the peers."""

from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.harness import (
    LFW_HELD_OUT,
    create_parser,
    parse_arguments,
    print_header,
    print_row,
)
from benchmarks.openset import OpenSetResult, measure_open_set
from benchmarks.protocol import RATE_HEADINGS, SplitSizes, create_grouped_split
from benchmarks.services import SERVICE_HELP, add_key_option, open_service

SIZES = SplitSizes(shot_count=1, max_people=300, max_probes_per_person=1)
DEFAULT_SERVICES = ("fused", "classic", "opencv", "arcface")
LABELS = {
    "fused": "faceroll fused",
    "classic": "faceroll classic",
    "opencv": "OpenCV YuNet + SFace",
    "arcface": "YuNet + ArcFace",
}


def plot_det_curve(axes: Axes, result: OpenSetResult, label: str) -> None:
    """Draw the detection error tradeoff, and a marker at the service's default threshold."""
    thresholds = np.sort([impostor.score for impostor in result.impostors])[::-1]
    mated_scores = np.array(
        [probe.score if probe.is_correct else -np.inf for probe in result.mated]
    )
    fpir = np.arange(1, len(thresholds)) / len(thresholds)
    fnir = (mated_scores <= thresholds[1:, None]).mean(axis=1)
    [line] = axes.plot(fpir, fnir, label=label)
    axes.plot(max(result.rates.fpir, fpir[0]), 1 - result.rates.tpir, "o", color=line.get_color())


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("output", type=Path, help="the SVG file to write")
    parser.add_argument("--services", nargs="+", default=DEFAULT_SERVICES, help=SERVICE_HELP)
    add_key_option(parser)
    arguments, resources = parse_arguments(parser)

    split = create_grouped_split(resources.load_dataset(LFW_HELD_OUT), SIZES, seed=0)
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    print_header("Service", *RATE_HEADINGS)
    for name in arguments.services:
        with open_service(resources, name, arguments.key) as service:
            result = measure_open_set(service, split)
        label = LABELS.get(name, name)
        print_row(label, *np.round(result.rates, 3))
        plot_det_curve(axes, result, label)
    axes.set(xscale="log", yscale="log", xlabel="FPIR", ylabel="FNIR")
    axes.grid(alpha=0.3, which="both")
    figure.legend(title="Markers: default settings", loc="outside upper center", ncols=4)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(arguments.output, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
