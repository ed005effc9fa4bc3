"""Measure the latency and throughput tables of docs/speed.md. By default, all of them."""

from functools import partial

from benchmarks.harness import create_parser, parse_arguments
from benchmarks.services import SERVICE_HELP, add_key_option
from benchmarks.speed import interfaces, load, management, peers, stages

PARTS = {
    "peers": peers.report_side_by_side,
    "stages": stages.report_stages,
    "photos": peers.report_image_types,
    "interfaces": interfaces.report_interfaces,
    "load": load.report_load,
    "management": management.report_management,
    "import": load.report_import_rate,
}


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS)
    group = parser.add_argument_group("options of the peers part")
    group.add_argument("--services", nargs="+", default=peers.DEFAULT_SERVICES, help=SERVICE_HELP)
    group.add_argument("--runs", type=int, default=3, help="repetitions (3)")
    group.add_argument("--people", type=int, default=100, help="gallery size, at least 2 (100)")
    add_key_option(parser)
    arguments, resources = parse_arguments(parser)
    reporters = PARTS | {
        "peers": partial(
            PARTS["peers"],
            service_names=arguments.services,
            api_key=arguments.key,
            run_count=arguments.runs,
            person_count=arguments.people,
        )
    }
    for part in arguments.parts or PARTS:
        print(f"\n## {part}", flush=True)
        reporters[part](resources)


if __name__ == "__main__":
    main()
