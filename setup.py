from glob import glob

from setuptools import find_packages, setup

OPEN3D = ["open3d-cpu>=0.19; platform_machine == 'x86_64'", "open3d>=0.19; platform_machine != 'x86_64'"]
EXTRAS = {
    "dense": OPEN3D,
    "evo": ["evo>=1.30"],
    "objects": [*OPEN3D, "torch>=2.10", "transformers>=5"],
    "realsense": ["pyrealsense2>=2.55"],
    "train": [*OPEN3D, "torch>=2.10", "transformers>=5", "onnx>=1.17", "OpenEXR>=3.3", "trimesh>=4.6"],
}

setup(
    name="spec_slam",
    version="0.2.0",
    description="Visual SLAM for ROS 2 that keeps its place on polished floors, steel, glass and ice",
    license="Apache-2.0",
    python_requires=">=3.11",
    packages=find_packages(include=["spec_slam*"]),
    package_data={
        "spec_slam": [
            "py.typed",
            "uncertainty/*.onnx",
            "mappers/objects/priors/*",
            "photometric/*.onnx",
            "ros/*.xml",
            "report/*.html",
            "report/*.js",
        ]
    },
    install_requires=[
        "av>=14.1",
        "gtsam>=4.3.0",
        "lz4>=4",
        "mcap>=1.2",
        "numba>=0.60",
        "numpy>=1.26",
        "onnxruntime>=1.18",
        "opencv-python-headless>=4.11",
        "pillow>=10",
        "rosbags>=0.11",
        "ruamel.yaml>=0.18",
        "scipy>=1.12",
        "tqdm>=4.66",
    ],
    extras_require={**EXTRAS, "all": sorted({name for names in EXTRAS.values() for name in names})},
    entry_points={"console_scripts": ["spec-slam = spec_slam.cli.main:main"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/spec_slam"]),
        ("share/spec_slam", ["package.xml"]),
        ("share/spec_slam/launch", glob("launch/*.py")),
        ("share/spec_slam/config", glob("config/*.yaml")),
        ("share/spec_slam/rviz", glob("rviz/*.rviz")),
        # Plain scripts, because they must run under the active environment's Python, not under colcon's.
        ("lib/spec_slam", glob("nodes/*")),
    ],
)
