"""`python -m pydantic_ai_cli` is the `pai` command."""

import sys

from .command import main

sys.exit(main())
