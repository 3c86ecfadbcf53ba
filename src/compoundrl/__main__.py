"""`python -m compoundrl`, for scheduled jobs whose PATH lacks the command."""

import sys

from compoundrl.cli.app import main

sys.exit(main())
