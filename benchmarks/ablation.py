"""Measure the sets and gallery sizes of docs/accuracy.md, and what each stage adds to them.

The matcher runs in this process, because the service has no settings that disable its stages.
"""

from dataclasses import replace

from benchmarks.accuracy import GROUPS
from benchmarks.harness import Resources, create_parser, parse_arguments, print_header, print_row
from benchmarks.offline import measure_mean_rates
from benchmarks.openset import count_people
from benchmarks.protocol import RATE_HEADINGS, SplitSizes, create_split
from faceroll_core.pipeline import FacePipeline

# Rows of (data set, sizes, number of seeds, whether detection is skipped as with `face=whole`).
EXPERIMENTS = {
    "classic": [
        *((*row, False) for row in GROUPS["one-camera"] + GROUPS["sizes"]),
        ("yaleb", SplitSizes(5, 10, max_probes_per_person=30), 5, True),
    ],
    "fused": [(*row, False) for row in GROUPS["any-photo"] + GROUPS["sizes"]],
}


def report_ablation(resources: Resources, pipeline: FacePipeline) -> None:
    variants = {
        "default": {},
        "no background": {"priors": replace(pipeline.profile.priors, background=None)},
        "no IKNDA": {"uses_reranker": False},
    }
    print_header("Data set", "People × photos", "Variant", *RATE_HEADINGS)
    for name, sizes, seed_count, whole in EXPERIMENTS[pipeline.profile.name]:
        splits = [create_split(resources.load_dataset(name), sizes, s) for s in range(seed_count)]
        for variant, options in variants.items():
            rates = measure_mean_rates(pipeline, splits, whole=whole, **options)
            print_row(name, f"{count_people(splits[0])} × {sizes.shot_count}", variant, *rates)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("profile", choices=EXPERIMENTS)
    arguments, resources = parse_arguments(parser)
    report_ablation(resources, resources.create_pipeline(arguments.profile))


if __name__ == "__main__":
    main()
