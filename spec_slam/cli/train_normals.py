"""`spec-slam train normals`"""

from argparse import Namespace

from spec_slam.cli.train import claim_folder
from spec_slam.io.output import writing_to
from spec_slam.training.normals.refiner import train


def execute(arguments: Namespace) -> int:
    with writing_to(arguments.out):
        claim_folder(arguments)
        print(f"The weights are in {train(arguments.steps, arguments.seed, arguments.out)}")
    return 0
