"""`tiltyard diagnose`: say what is likely to keep a run from learning."""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict

import tiltyard
from tiltyard.cli.flags import add_results_dir
from tiltyard.console import printable


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run_id", metavar="RUN", help="the id or folder of a run")
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_results_dir(parser)


def run(args: Namespace) -> int:

    findings = tiltyard.diagnose(args.run_id, results_dir=args.results_dir)
    if args.json:
        print(json.dumps({"findings": [asdict(each) for each in findings]}, indent=2))
    else:
        parts = [f"{each.behavior}: {each.message} [{each.kind}]" for each in findings]
        print(printable("\n\n".join(parts) or "Nothing is known to be wrong with this run."))
    return 0
