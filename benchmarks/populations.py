"""Measure FPIR and FNIR by population, on people whom the background model has not seen.

The bundled background includes all of FG-NET and Bollywood. It is therefore refitted here on half
of their people and measured on the others, both ways round, and again without the population.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.harness import (
    LFW_HELD_OUT,
    Dataset,
    Resources,
    create_parser,
    parse_arguments,
    print_header,
    print_row,
)
from benchmarks.offline import measure_mean_rates
from benchmarks.protocol import Split, SplitSizes, average_rates, create_split
from faceroll_core.model_registry import PROFILES
from faceroll_core.pipeline import FacePipeline
from scripts.fit_background import embed_populations, fit_background

CHILD_PATTERN = r"A(0\d|1[0-2])"  # FG-NET's file names give the age: 0 to 12 years
SEED_COUNT = 20  # for each half
# (population, data set, file name pattern, people enrolled, adults from LFW enrolled beside them)
EXPERIMENTS = [
    ("children", "fgnet", CHILD_PATTERN, 10, 100),
    ("children", "fgnet", CHILD_PATTERN, 2, 100),
    ("children", "fgnet", CHILD_PATTERN, 15, 0),
    ("children", "fgnet", r"A0[0-5]", 7, 100),
    ("bollywood", "bollywood", "", 10, 100),
    ("masked", "mfr2", "", 10, 100),
]


def describe_probes(photos: Sequence[Path]) -> str:
    return f"{len(set(photos))} / {len({photo.parent for photo in photos})}"


def report_populations(resources: Resources, pipeline: FacePipeline) -> None:
    populations = embed_populations(resources.data_directory, pipeline)
    lfw, gender_labels = resources.load_dataset(LFW_HELD_OUT), resources.read_gender_labels()

    def refit_priors(omitted_population: str = "", omitted_people: Dataset | None = None):
        samples = {
            name: [sample for sample in population if sample[0] not in (omitted_people or {})]
            for name, population in populations.items()
            if name != omitted_population
        }
        return replace(pipeline.profile.priors, background=fit_background(samples))

    def print_rates(label: str, splits: Sequence[Split], rates, fpir_omitted, is_included) -> None:
        mated = [p for split in splits for p in split.mated_probes if is_included(0, p)]
        impostors = [p for split in splits for p in split.impostor_probes if is_included(0, p)]
        sizes = describe_probes(mated), describe_probes(impostors)
        print_row(
            label,
            round(1 - rates.tpir, 4),
            rates.fpir,
            fpir_omitted,
            rates.tpir_at_1pct_fpir,
            *sizes,
        )

    print_header(
        "Gallery",
        "FNIR",
        "FPIR",
        "FPIR if omitted",
        "TPIR at 1%",
        "Mated photos / people",
        "Impostor",
    )
    splits = [create_split(lfw, SplitSizes(1), seed) for seed in range(5)]
    for gender, population in (("male", "men"), ("female", "women")):

        def has_gender(_: int, photo: Path, gender: str = gender) -> bool:
            return gender_labels.get(photo.name) == gender

        rates, omitted_rates = (
            measure_mean_rates(pipeline, splits, priors=priors, is_included=has_gender)
            for priors in (None, refit_priors(population))
        )
        print_rates(f"{population}, among 500 × 1", splits, rates, omitted_rates.fpir, has_gender)

    for population, dataset_name, pattern, person_count, adult_count in EXPERIMENTS:
        people = list(resources.load_dataset(dataset_name).items())
        all_splits, runs = [], []
        for half in (dict(people[::2]), dict(people[1::2])):
            sizes, options = SplitSizes(2, person_count), {"background_count": adult_count}
            splits = [
                create_split(half, sizes, seed, pattern=pattern, background=lfw, **options)
                for seed in range(SEED_COUNT)
            ]
            runs.append(measure_mean_rates(pipeline, splits, priors=refit_priors("", half)))
            all_splits += splits
        fpir_omitted = measure_mean_rates(
            pipeline, all_splits, priors=refit_priors(population)
        ).fpir
        label = f"{population} {pattern}, {person_count} × 2, beside {adult_count} adults"
        print_rates(label, all_splits, average_rates(runs), fpir_omitted, lambda *_: True)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("profile", choices=PROFILES)
    arguments, resources = parse_arguments(parser)
    report_populations(resources, resources.create_pipeline(arguments.profile))


if __name__ == "__main__":
    main()
