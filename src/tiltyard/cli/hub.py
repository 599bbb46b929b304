"""`mlagents-push-to-hf` and `mlagents-load-from-hf`: share runs on the Hugging Face Hub."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from tiltyard.cli.flags import borrow_flag, typed_flags
from tiltyard.cli.output import guarding_output
from tiltyard.cli.running import run_command


@guarding_output
def push(argv: Sequence[str] | None = None) -> int:
    parser = _parser("Upload a run to the Hugging Face Hub, with a model card that has its score.")
    add = parser.add_argument
    add("--local-dir", type=Path, default=Path(), metavar="FOLDER", help="the run's folder")
    add("--run-id", dest="run", metavar="ID", help="the run, if --local-dir holds several")
    add("--commit-message", default="Push to Hub", metavar="TEXT", help="default: %(default)s")
    add(
        "--configfile-name",
        default="configuration.yaml",
        metavar="NAME",
        help="the settings file in the run's folder (default: %(default)s)",
    )
    choose = parser.add_mutually_exclusive_group().add_argument
    choose("--public", action="store_true", help="let anyone see a new repository")
    choose("--private", action="store_true", help="refuse to upload to a public repository")
    add("--dry-run", action="store_true", help="list the files, and upload nothing")
    add = parser.add_argument_group("the score").add_argument
    add(
        "--episodes",
        type=int,
        default=30,
        metavar="N",
        help="how many to play; 0 gives no score (default: %(default)s)",
    )
    add("--editor", action="store_true", help="play in the Editor")
    borrow_flag(add, "env", "play in this game instead of the run's own")
    for name in ("no_graphics", "env_args"):
        borrow_flag(add, name)
    return run_command(_push, parser.parse_args(argv))


@guarding_output
def load(argv: Sequence[str] | None = None) -> int:
    parser = _parser("Download a run from the Hugging Face Hub.")
    add = parser.add_argument
    add(
        "--local-dir",
        type=Path,
        default=Path(),
        metavar="FOLDER",
        help="where to make a folder with the repository's name (default: here)",
    )
    add("--force", action="store_true", help="overwrite files that differ from the Hub's")
    return run_command(_load, parser.parse_args(argv))


def _parser(description: str) -> ArgumentParser:
    parser = ArgumentParser(description=description)
    parser.add_argument("--repo-id", required=True, metavar="OWNER/NAME", help="the repository")
    return parser


def _push(args: Namespace) -> int:
    from tiltyard.hub import pushing  # here, so that --help is instant and needs no extra

    pushing.push(
        pushing.find_run(args.local_dir.expanduser(), args.run, args.configfile_name),
        args.repo_id,
        config_name=args.configfile_name,
        message=args.commit_message,
        episodes=args.episodes,
        game=typed_flags(args) | ({"editor": True} if args.editor else {}),
        public=args.public,
        private=args.private,
        dry_run=args.dry_run,
    )
    return 0


def _load(args: Namespace) -> int:
    from tiltyard.hub import loading

    loading.load(args.repo_id, args.local_dir.expanduser(), force=args.force)
    return 0
