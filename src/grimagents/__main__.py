from tiltyard.cli.grim.agents import main

if __name__ == "__main__":
    raise SystemExit(main())
