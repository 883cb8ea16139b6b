"""`spec-slam train uncertainty`"""

from argparse import Namespace
from collections.abc import Iterator

import torch

from spec_slam.cli.run import track_all
from spec_slam.cli.settings import load_config
from spec_slam.cli.train import training_folder
from spec_slam.errors import ConfigError, InputError
from spec_slam.geometry.poses import Array
from spec_slam.io.recognise import open_recording
from spec_slam.session.slam import Slam
from spec_slam.training.uncertainty.model import UncertaintyNet, load_onnx
from spec_slam.training.uncertainty.photographed import photographed_samples
from spec_slam.training.uncertainty.photographs import picture_files, read_photographs
from spec_slam.training.uncertainty.recorded import recorded_samples
from spec_slam.training.uncertainty.simulated import simulated_samples
from spec_slam.training.uncertainty.teacher import Teacher, read_regions
from spec_slam.training.uncertainty.trainer import fit, stored
from spec_slam.uncertainty.network import UncertaintyNetwork

# Simulated samples, steps and learning rate.
_FROM_SCRATCH, _TEACHING, _FINE_TUNING = (12_000, 24_000, 2e-3), (6000, 8000, 1e-3), (1000, 2000, 2e-4)
_MOST_RECORDED_SAMPLES = 20_000


def execute(arguments: Namespace) -> int:
    if not (arguments.recordings or arguments.photographs or arguments.from_scratch):
        raise ConfigError("name a recording to fine-tune on, or give --photographs or --from-scratch")
    if bool(arguments.photographs) != bool(arguments.regions):
        raise ConfigError("--photographs and --regions go together")
    config, out = load_config(arguments), arguments.out
    recordings = [open_recording(path, config) for path in arguments.recordings]
    photographs = read_photographs(arguments.pictures)
    files, regions = (
        (picture_files(arguments.photographs), read_regions(arguments.regions)) if arguments.regions else ([], {})
    )
    samples, steps, rate = _FROM_SCRATCH if arguments.from_scratch else _TEACHING if files else _FINE_TUNING
    torch.manual_seed(arguments.seed)
    network = UncertaintyNet() if arguments.from_scratch else load_onnx(UncertaintyNetwork(config.mask.weights).path)
    if arguments.from_scratch:
        network.encoder.load_pretrained()

    def from_photographs() -> Iterator[Array]:
        yield from photographed_samples(files, Teacher(arguments.photographs, regions).kinds, arguments.seed)

    def from_recordings() -> Iterator[Array]:
        for recording in recordings:
            with Slam(config) as slam:
                track_all(slam, recording.main_frames(), recording.frame_count, recording.name)
                trajectory = slam.finish().trajectory
            yield from recorded_samples(recording.main_frames(), trajectory)

    with training_folder(arguments):
        sample_sets = [stored(from_recordings(), _MOST_RECORDED_SAMPLES, out / "recorded.bin")] if recordings else []
        if recordings and not len(sample_sets[0]):
            raise InputError("the recordings give no samples; the camera must travel 10 cm or more, with depth")
        if files:
            sample_sets.append(stored(from_photographs(), _MOST_RECORDED_SAMPLES, out / "photographed.bin"))
        # Labelled scenes stay in the mix, or the network would forget what a recording cannot teach it.
        simulated = simulated_samples(arguments.seed, photographs)
        sample_sets.append(stored(simulated, arguments.samples or samples, out / "simulated.bin"))
        weights = fit(network, sample_sets, arguments.steps or steps, rate, arguments.seed, out)
    print(f"To use the new weights, set mask.weights to {weights.resolve()}")
    return 0
