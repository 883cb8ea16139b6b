"""How the command and the nodes end."""

import os

REFUSED = 1  # the user must put something right, and has been told what
CRASHED = os.EX_SOFTWARE
INTERRUPTED = 130
