from tiltyard.cli.grim.wrapper import main

if __name__ == "__main__":
    raise SystemExit(main())
