"""`tiltyard upgrade-config`."""

import logging
from argparse import ArgumentParser, Namespace

import tiltyard

logger = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("old", metavar="OLD", help="a config file of any ML-Agents release")
    add("new", metavar="NEW", help="the YAML file to write")
    add("--curriculum", metavar="PATH", help="an old curriculum file, or a folder of them")
    add("--sampler", metavar="FILE", help="an old sampler file")
    add("--force", action="store_true", help="overwrite NEW")


def run(args: Namespace) -> int:
    tiltyard.upgrade_config(
        args.old, args.new, curriculum=args.curriculum, sampler=args.sampler, force=args.force
    )
    logger.info("Wrote %s.", args.new)
    return 0
