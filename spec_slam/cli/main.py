"""The `spec-slam` command. Each subcommand's module is imported only when it runs, to start quickly."""

import logging
import os
import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from spec_slam import __version__
from spec_slam.errors import SpecSlamError, naming_missing_extras
from spec_slam.runtime.exit_status import INTERRUPTED, REFUSED
from spec_slam.runtime.process import configure_process
from spec_slam.runtime.streams import ignore_closed_streams


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"spec-slam: error: {message} (see {self.prog} --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    ignore_closed_streams()
    logging.basicConfig(format="spec-slam: %(message)s")
    logging.getLogger("spec_slam").setLevel(logging.INFO)
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # our own errors say more
    if arguments.command != "train":
        configure_process()
    try:
        with naming_missing_extras():
            return int(import_module(f"spec_slam.cli.{arguments.command}").execute(arguments))
    except KeyboardInterrupt:
        return INTERRUPTED
    except SpecSlamError as error:
        print(f"spec-slam: error: {error}", file=sys.stderr)
        return REFUSED


def _parser() -> ArgumentParser:
    parser = _Parser(prog="spec-slam", description="Visual SLAM that keeps its place on shiny surfaces.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    demo = commands.add_parser("demo", help="map a simulated arcade with shop windows and a mirror")
    demo.add_argument("--out", type=Path, default=Path("spec_slam_demo"), metavar="DIR", help="default: %(default)s")

    run = commands.add_parser("run", help="track and map a recording")
    run.add_argument("input", type=Path, help="a bag, a video, or a folder: pictures, TUM, EuRoC or KITTI")
    run.add_argument("--out", type=Path, required=True, metavar="DIR", help="where the results go")
    run.add_argument("--sensor", choices=["rgbd", "stereo", "mono"], help="default: everything that the input has")
    run.add_argument("--no-imu", action="store_true", help="ignore the input's IMU")
    run.add_argument("--no-wheels", action="store_true", help="ignore the input's wheel odometry")
    run.add_argument("--no-mask", action="store_true", help="trust every landmark alike")
    run.add_argument("--max-frames", type=_positive, metavar="N", help="stop after N frames")
    run.add_argument("--map", type=Path, metavar="FILE", help="start from this map.db, which is left as it is")
    run.add_argument("--localize", action="store_true", help="only find the poses in that map; write no new one")
    run.add_argument("--dense", action="store_true", help="also build a mesh and an occupancy grid")
    run.add_argument("--objects", action="store_true", help="also find objects, and complete their shapes")
    _add_recording_options(run)

    export = commands.add_parser("export", help="rebuild a saved map's mesh and grid, or hand it on to other tools")
    export.add_argument("map", type=Path, help="a map.db")
    export.add_argument("--out", type=Path, required=True, metavar="DIR", help="where they go")
    export.add_argument("--format", choices=["colmap", "nerfstudio", "ply"], help="posed pictures and a cloud instead")
    export.add_argument("--objects", action="store_true", help="its objects too")
    _add_config_option(export)

    edit = commands.add_parser("edit", help="keep in a map what you have painted on its grid")
    edit.add_argument("map", type=Path, help="the map.db to change")
    edit.add_argument("grid", type=Path, help="the grid.yaml that was exported from it")
    edit.add_argument("--painted", type=Path, metavar="IMAGE", help="your copy of its image; default: that image")

    merge = commands.add_parser("merge", help="make one map of two that overlap")
    merge.add_argument("first", type=Path, help="the map.db whose frame is kept")
    merge.add_argument("second", type=Path)
    merge.add_argument("--out", type=Path, required=True, metavar="FILE", help="the new map")

    info = commands.add_parser("info", help="say what a recording holds, what a run would use, and what to fix")
    info.add_argument("input", type=Path, help="anything that `run` takes")
    _add_recording_options(info)

    mask = commands.add_parser("mask", help="show what the network distrusts in an image")
    mask.add_argument("image", type=Path)
    mask.add_argument(
        "--depth",
        type=Path,
        metavar="PNG",
        help="its depth image, in the unit of input.png_depth_per_m",
    )
    mask.add_argument("--out", type=Path, required=True, metavar="FILE.png", help="8-bit; 255 is least trusted")
    _add_config_option(mask)

    normals = commands.add_parser("normals", help="find a still scene's shape from pictures under changing light")
    normals.add_argument(
        "input", type=Path, help="a folder of images or in DiLiGenT's layout, an image, a video or a bag"
    )
    normals.add_argument("--out", type=Path, required=True, metavar="DIR", help="where the results go")
    normals.add_argument("--uncalibrated", action="store_true", help="each image has one light, which is to be found")
    normals.add_argument("--lights", type=Path, metavar="FILE", help="a line of x y z for each image")
    normals.add_argument("--mask", type=Path, metavar="FILE", help="white on the object")
    normals.add_argument("--depth", type=Path, metavar="FILE", help="a depth image, to sharpen and fill")
    normals.add_argument("--linear", action="store_true", help="8-bit images are linear, not sRGB")
    _add_recording_options(normals)

    _add_training(commands.add_parser("train", help="train a model"))
    return parser


def _add_training(parser: ArgumentParser) -> None:
    models = parser.add_subparsers(dest="model", required=True)
    train = models.add_parser("uncertainty", help="adapt the uncertainty network to your recordings, without labels")
    train.add_argument("recordings", type=Path, nargs="*", metavar="RECORDING", help="anything that `run` takes")
    train.add_argument("--from-scratch", action="store_true", help="start from random weights")
    train.add_argument("--pictures", type=Path, nargs="+", default=[], metavar="DIR", help="textures for the simulator")
    train.add_argument("--photographs", type=Path, metavar="DIR", help="real pictures, for a teacher to label")
    train.add_argument("--regions", type=Path, metavar="FILE.csv", help="boxes in some of them, for it to learn from")
    train.add_argument("--samples", type=_positive, metavar="N", help="how many scenes to simulate")
    train.add_argument("--steps", type=_positive, metavar="N", help="how long to train")
    _add_recording_options(train)

    shapes = models.add_parser("shapes", help="learn a shape prior for a category of your own")
    shapes.add_argument("meshes", type=Path, metavar="MESH_DIR", help="OBJ, PLY or GLB files; its name is the category")
    shapes.add_argument("--up", choices=["y", "z"], default="y", help="the meshes' upward axis; default: y")
    shapes.add_argument("--size", type=float, metavar="M", help="the usual longest side, if they are not in metres")
    shapes.add_argument("--shapes", type=_positive, default=400, metavar="N", help="how many variants to learn")
    shapes.add_argument("--steps", type=_positive, default=8000, metavar="N", help="how long to train")

    normals = models.add_parser("normals", help="make the shipped network of `spec-slam normals` again")
    normals.add_argument("--steps", type=_positive, default=8000, metavar="N", help="how long to train")
    for model in (train, shapes, normals):
        model.add_argument("--out", type=Path, default="spec_slam_training", metavar="DIR", help="default: %(default)s")
        model.add_argument("--seed", type=_positive, default=1)


def _add_config_option(parser: ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="YAML settings, or a ROS parameter file")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change one setting")


def _add_recording_options(parser: ArgumentParser) -> None:
    _add_config_option(parser)
    parser.add_argument("--calibration", type=Path, metavar="FILE", help="overrides the input's own")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"got {text!r}; expected a whole number of 1 or more")
    return int(text)
