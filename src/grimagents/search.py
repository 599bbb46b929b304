from tiltyard.cli.grim.search import main

if __name__ == "__main__":
    raise SystemExit(main())
