"""`python -m lemon_widgets`, for when the scripts folder is not on PATH."""

import sys

from lemon_widgets.cli import main

sys.exit(main())
