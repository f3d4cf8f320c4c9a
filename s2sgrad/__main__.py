"""`python -m s2sgrad`"""

import sys

from s2sgrad.command_line.main import main

sys.exit(main())
