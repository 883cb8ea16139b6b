"""`spec-slam train shapes`"""

from argparse import Namespace

import numpy as np

from spec_slam.cli.train import training_folder
from spec_slam.errors import ConfigError
from spec_slam.training.shapes.meshes import mesh_files, read_meshes
from spec_slam.training.shapes.recipe import make_prior


def execute(arguments: Namespace) -> int:
    category, out = arguments.meshes.resolve().name.lower(), arguments.out
    if arguments.size is not None and not 0 < arguments.size < 100:
        raise ConfigError(f"--size is {arguments.size}; expected a length in metres, under 100")
    meshes = read_meshes(mesh_files(arguments.meshes), arguments.up)
    with training_folder(arguments):
        prior = make_prior(category, meshes, arguments.size, arguments.shapes, arguments.steps, arguments.seed, out)
        prior.save(out / f"{category}.npz")
    size = " x ".join(f"{side_m:.2f}" for side_m in np.exp(prior.log_size_m))
    print(f"A {category} is usually {size} m; if not, give --size or --up.")
    print(f"To use the new prior, set objects.priors to {out.resolve()}")
    return 0
