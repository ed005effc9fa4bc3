"""Measure open-set identification over HTTP on one split, at the service's default settings.

A rejected enrollment or an undetected face lowers the rates; it is not excluded. The output is
one JSON object with the split's sizes and these fractions:

  enrolled_fraction       gallery photos that the service accepted
  rank1                   mated probes with the correct top candidate
  tpir_at_1pct_fpir       the same, with a score above all but 1% of the impostor probes
  tpir                    mated probes matched to the correct person
  misidentification_rate  mated probes matched to another person
  fpir                    impostor probes matched to any person
"""

import json
from dataclasses import dataclass
from math import isnan

from benchmarks.harness import LFW_HELD_OUT, create_parser, parse_arguments
from benchmarks.protocol import (
    ProbeResult,
    Rates,
    Split,
    SplitSizes,
    compute_fraction,
    compute_rates,
    create_split,
    search_probes,
)
from benchmarks.services import (
    SERVICE_HELP,
    ServiceClient,
    add_key_option,
    create_temporary_collection,
    open_service,
)
from faceroll_core.model_registry import DEFAULT_PROFILE


@dataclass(frozen=True)
class OpenSetResult:
    enrolled_fraction: float
    mated: list[ProbeResult]
    impostors: list[ProbeResult]

    @property
    def rates(self) -> Rates:
        return compute_rates(self.mated, self.impostors)


def measure_open_set(service: ServiceClient, split: Split) -> OpenSetResult:
    with create_temporary_collection(service) as client:
        responses = client.enroll_gallery(split.gallery)
        return OpenSetResult(
            compute_fraction(response.is_success for response in responses),
            search_probes(client, split.mated_probes),
            search_probes(client, split.impostor_probes),
        )


def count_people(split: Split) -> int:
    return len({name for name, _ in split.gallery})


def main() -> None:
    parser, defaults = create_parser(__doc__), SplitSizes()
    parser.add_argument("dataset", help=f"a directory name in --data-dir, or {LFW_HELD_OUT}")
    parser.add_argument("--service", default=DEFAULT_PROFILE.name, help=SERVICE_HELP)
    add_key_option(parser)
    for option, default, description in (
        ("--shots", defaults.shot_count, "gallery photos per person"),
        ("--people", defaults.max_people, "limit on enrolled people"),
        ("--probes", defaults.max_probes_per_person, "limit on probes per person"),
        ("--impostors", defaults.max_impostor_probes, "limit on impostor probes"),
        ("--background-people", 100, "people to enroll from --background"),
        ("--seed", 0, "seed of the split"),
    ):
        parser.add_argument(option, type=int, default=default, help=f"{description} ({default})")
    parser.add_argument("--background", help="a second data set, enrolled as distractors")
    parser.add_argument("--pattern", default="", help="regular expression that selects file names")
    arguments, resources = parse_arguments(parser)

    split = create_split(
        resources.load_dataset(arguments.dataset),
        SplitSizes(arguments.shots, arguments.people, arguments.probes, arguments.impostors),
        arguments.seed,
        pattern=arguments.pattern,
        background=resources.load_dataset(arguments.background) if arguments.background else None,
        background_count=arguments.background_people,
    )
    with open_service(resources, arguments.service, arguments.key) as service:
        result = measure_open_set(service, split)
    counts = {
        "person_count": count_people(split),
        "mated_probe_count": len(split.mated_probes),
        "impostor_probe_count": len(split.impostor_probes),
    }
    fractions = {"enrolled_fraction": result.enrolled_fraction, **result.rates._asdict()}
    rounded = {name: None if isnan(value) else round(value, 4) for name, value in fractions.items()}
    print(json.dumps(counts | rounded))


if __name__ == "__main__":
    main()
