"""`mlagents-run-experiment`, for `python -m` and for scripts."""

from tiltyard.cli.mlagents import run_experiment


def main() -> None:
    if status := run_experiment():
        raise SystemExit(status)


if __name__ == "__main__":
    main()
