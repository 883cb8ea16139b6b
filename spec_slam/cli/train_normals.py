"""`spec-slam train normals`"""

from argparse import Namespace

from spec_slam.cli.train import training_folder
from spec_slam.training.normals.refiner import train


def execute(arguments: Namespace) -> int:
    with training_folder(arguments):
        print(f"The weights are in {train(arguments.steps, arguments.seed, arguments.out)}")
    return 0
