"""`spec-slam train`"""

import json
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from spec_slam.errors import OutputError
from spec_slam.io.output import claim, writing_to


def execute(arguments: Namespace) -> int:
    return int(import_module(f"spec_slam.cli.train_{arguments.model}").execute(arguments))


@contextmanager
def training_folder(arguments: Namespace) -> Iterator[None]:
    """The same command resumes from the folder's checkpoint; another would mix two trainings."""
    job, out = json.dumps(vars(arguments), default=str, indent=1), arguments.out
    with claim(out), writing_to(out):
        if any(out.iterdir()) and not ((path := out / "job.json").exists() and path.read_text() == job):
            raise OutputError(
                f"{out} holds other files or another training; repeat its command, or choose another --out"
            )
        (out / "job.json").write_text(job)
        yield
