"""Runs the command as users do."""

import subprocess
import sys

COMMAND = [sys.executable, "-m", "spec_slam"]


def spec_slam(*arguments, status=0):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stderr
    return done
