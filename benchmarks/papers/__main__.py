"""Rerun the four papers' experiments, by default all of them, and print Markdown tables.

Exits with status 1 if an accuracy or time target is missed.
"""

import time

from threadpoolctl import threadpool_limits

from benchmarks.harness import create_parser, parse_arguments
from benchmarks.papers import faces, gender, uci

# Each function returns the titles of the targets that it missed, or None.
EXPERIMENTS = {
    "targets": faces.report_targets,
    "it2flda": faces.report_it2flda,
    "gender": gender.report_gender,
    "iknda": faces.report_iknda,
    "uci": uci.report_uci,
    "f2dlda": faces.report_f2dlda,
    "giltsa": faces.report_giltsa,
}


def main():
    parser = create_parser(__doc__)
    parser.add_argument("experiments", nargs="*", choices=EXPERIMENTS)
    arguments, resources = parse_arguments(parser)
    missed_targets = []
    for name in arguments.experiments or EXPERIMENTS:
        print(f"\n## {name}")
        with threadpool_limits(1):
            missed_targets += EXPERIMENTS[name](resources) or []
    print(f"\n{time.process_time():.0f} s of CPU time in this process")
    if missed_targets:
        raise SystemExit(f"Missed targets: {'; '.join(missed_targets)}")


if __name__ == "__main__":
    main()
