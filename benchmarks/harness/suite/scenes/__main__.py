"""The `tiltyard` command, with the scenes among its built-in games."""

import sys

from tiltyard.cli.main import main

from . import register

register()
sys.exit(main())
