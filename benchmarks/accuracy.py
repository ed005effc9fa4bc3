"""Measure one group of the open-set tables in docs/accuracy.md over HTTP."""

from benchmarks.forms import report_forms
from benchmarks.harness import (
    LFW_HELD_OUT,
    create_parser,
    parse_arguments,
    print_header,
    print_row,
)
from benchmarks.openset import count_people, measure_open_set
from benchmarks.protocol import RATE_HEADINGS, SplitSizes, average_rates, create_split
from benchmarks.services import SERVICE_HELP, add_key_option, open_service

# Group -> rows of (data set, sizes, number of seeds).
GROUPS = {
    "one-camera": [
        ("orl", SplitSizes(5, 25), 5),
        ("yale", SplitSizes(5, 10), 5),
        (LFW_HELD_OUT, SplitSizes(5), 5),
    ],
    "any-photo": [
        (LFW_HELD_OUT, SplitSizes(1), 5),
        (LFW_HELD_OUT, SplitSizes(5), 5),
        ("cfp", SplitSizes(3, 40), 5),
        ("yaleb", SplitSizes(5, 10, max_probes_per_person=30), 5),
        ("cfp", SplitSizes(3, 60), 3),
    ],
    "sizes": [
        (LFW_HELD_OUT, SplitSizes(1, 1, max_impostor_probes=300), 5),
        (LFW_HELD_OUT, SplitSizes(5, 5, max_impostor_probes=300), 5),
        (LFW_HELD_OUT, SplitSizes(2, 100, max_probes_per_person=2, max_impostor_probes=300), 5),
        (LFW_HELD_OUT, SplitSizes(1, 500, max_probes_per_person=1, max_impostor_probes=400), 5),
        ("orl", SplitSizes(1, 1), 5),
        ("orl", SplitSizes(5, 4), 5),
        ("umist", SplitSizes(5, 4), 5),
    ],
}


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("group", choices=[*GROUPS, "forms"])
    parser.add_argument("service", help=SERVICE_HELP)
    add_key_option(parser)
    arguments, resources = parse_arguments(parser)
    with open_service(resources, arguments.service, arguments.key) as service:
        if arguments.group == "forms":
            report_forms(service, resources.load_dataset("lfw"))
            return
        print_header("Data set", "People × photos", *RATE_HEADINGS)
        for dataset_name, sizes, seed_count in GROUPS[arguments.group]:
            dataset = resources.load_dataset(dataset_name)
            splits = [create_split(dataset, sizes, seed) for seed in range(seed_count)]
            rates = average_rates(measure_open_set(service, split).rates for split in splits)
            print_row(dataset_name, f"{count_people(splits[0])} × {sizes.shot_count}", *rates)


if __name__ == "__main__":
    main()
