"""Writes frames as the files that users have."""

import gzip
import struct
from dataclasses import replace

import cv2
import numpy as np
import trimesh
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from spec_slam.geometry.poses import from_quaternion, invert, quaternion_xyzw
from spec_slam.io.documents import read_yaml
from spec_slam.types.grid import Grid
from spec_slam.types.trajectory import Trajectory, format_stamp, parse_stamp

OPTICAL = "camera_color_optical_frame"


def write_folder(folder, frames):
    lists = {"rgb": [], "depth": []}
    for name in lists:
        (folder / name).mkdir(parents=True)
    for index, frame in enumerate(frames):
        images = {"rgb": frame.image[..., ::-1], "depth": (frame.depth_m * 5000).round().astype(np.uint16)}
        for name, image in images.items():
            cv2.imwrite(str(folder / name / f"{index}.png"), image)
            lists[name].append(f"{format_stamp(frame.stamp_ns)} {name}/{index}.png\n")
    for name, lines in lists.items():
        (folder / f"{name}.txt").write_text("".join(lines))
    camera = frames[0].camera
    (folder / "calibration.txt").write_text(f"{camera.fx} {camera.fy} {camera.cx} {camera.cy}\n")
    return folder


def read_trajectory(path):
    rows = [line.split() for line in path.read_text().splitlines() if not line.startswith("#")]
    return Trajectory.of([(parse_stamp(t, ""), from_quaternion(np.double(r[:3]), np.double(r[3:]))) for t, *r in rows])


def rvl(values):
    numbers, previous = [], 0
    runs = np.split(values.ravel().astype(int), np.flatnonzero(np.diff(values.ravel() > 0)) + 1)
    runs = [[]] * bool(values.flat[0]) + runs + [[]] * (not values.flat[-1])
    for zeros, readings in zip(runs[::2], runs[1::2], strict=True):
        steps = np.diff(readings, prepend=previous).astype(int)
        numbers += [len(zeros), len(readings), *np.where(steps < 0, -2 * steps - 1, 2 * steps).tolist()]
        previous += steps.sum()
    digits = [f"{number:o}"[::-1] for number in numbers]
    nibbles = "".join("".join(f"{int(digit) + 8:x}" for digit in each[:-1]) + each[-1] for each in digits)
    words = np.frombuffer(bytes.fromhex(nibbles + "0" * (-len(nibbles) % 8)), ">u4")
    return struct.pack("<II", *values.shape[::-1]) + words.astype("<u4").tobytes()


class BagWriter:
    """`kind` is ros1, sqlite3 or mcap."""

    def __init__(self, path, kind="mcap"):
        self.ros1 = kind == "ros1"
        self.store = get_typestore(Stores.ROS1_NOETIC if self.ros1 else Stores.ROS2_JAZZY)
        if self.ros1:
            self.store.register(
                get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
            )
            self.path = path.with_suffix(".bag")
            self.writer = rosbag1.Writer(self.path)
        else:
            self.path = path
            self.writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[kind.upper()])
        self.connections = {}

    def __enter__(self):
        self.writer.open()
        return self

    def __exit__(self, *_):
        self.writer.close()

    def make(self, kind, *values, **fields):
        return self.store.types[kind.replace("/", "/msg/")](*values, **fields)

    def header(self, stamp_ns, frame_id):
        stamp = self.make("builtin_interfaces/Time", *divmod(stamp_ns, 10**9))
        return self.make("std_msgs/Header", *[0] * self.ros1, stamp, frame_id)

    def write(self, topic, time_ns, message):
        kind = message.__msgtype__
        if topic not in self.connections:
            self.connections[topic] = self.writer.add_connection(topic, kind, typestore=self.store)
        serialise = self.store.serialize_ros1 if self.ros1 else self.store.serialize_cdr
        self.writer.write(self.connections[topic], time_ns, serialise(message, kind))

    def image(self, head, pixels, encoding, padding=0):
        rows = np.pad(np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)))
        big_endian = int(pixels.dtype.byteorder == ">")
        return self.make(
            "sensor_msgs/Image", head, *pixels.shape[:2], encoding, big_endian, rows.shape[1], rows.ravel()
        )

    def compressed(self, head, description, data):
        return self.make("sensor_msgs/CompressedImage", head, description, np.frombuffer(data, np.uint8))

    def info(self, head, camera, baseline_m=0.0):
        matrix, roi = camera.matrix, self.make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        projection = np.column_stack([matrix, [-camera.fx * baseline_m, 0, 0]]).ravel()
        numbers = camera.parameters[4:9], matrix.ravel(), np.eye(3).ravel(), projection
        return self.make("sensor_msgs/CameraInfo", head, camera.height, camera.width, "plumb_bob", *numbers, 0, 0, roi)

    def mount(self, time_ns, *links, topic="/tf_static"):
        def stamped(parent, child, pose):
            shift, turn = self.make("geometry_msgs/Vector3", *pose[:3, 3]), quaternion_xyzw(pose)
            link = self.make("geometry_msgs/Transform", shift, self.make("geometry_msgs/Quaternion", *turn))
            return self.make("geometry_msgs/TransformStamped", self.header(time_ns, parent), child, link)

        self.write(topic, time_ns, self.make("tf2_msgs/TFMessage", [stamped(*link) for link in links]))

    def odometry(self, topic, time_ns, pose, child="base_link"):
        position, turn = self.make("geometry_msgs/Point", *pose[:3, 3]), quaternion_xyzw(pose)
        placed = self.make("geometry_msgs/Pose", position, self.make("geometry_msgs/Quaternion", *turn))
        still = self.make("geometry_msgs/Twist", *[self.make("geometry_msgs/Vector3", 0, 0, 0)] * 2)
        placed = self.make("geometry_msgs/PoseWithCovariance", placed, np.zeros(36))
        still = self.make("geometry_msgs/TwistWithCovariance", still, np.zeros(36))
        self.write(topic, time_ns, self.make("nav_msgs/Odometry", self.header(time_ns, "odom"), child, placed, still))

    def zstd(self, image):
        """As image_transport's plugin of that name writes it on Jazzy."""
        head = struct.pack("<IIBII", image.height, image.width, image.is_bigendian, image.step, len(image.encoding))
        return self.compressed(image.header, "zstd", head + image.encoding.encode() + gzip.compress(image.data, 1))

    def colour(self, head, rgb, encoding="rgb8", padding=0):
        if encoding == "jpeg":
            jpeg = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 95])[1]
            return "/compressed", self.compressed(head, "rgb8; jpeg compressed bgr8", jpeg)
        pixels = {"rgb8": rgb, "bgr8": rgb[..., ::-1], "mono8": cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)}[encoding]
        return "", self.image(head, pixels, encoding, padding)

    def depth(self, head, depth_m, encoding="16UC1", padding=0):
        mm = (1000 * depth_m).round().astype(np.uint16)
        if "compressedDepth" in encoding:
            a, b = (10100.0, -1009.0) if encoding.startswith("32FC1") else (0.0, 0.0)
            values = np.where(depth_m > 0, a / np.maximum(depth_m, 0.2) + b, 0).round().astype(np.uint16) if a else mm
            data = struct.pack("<iff", 0, a, b) + (
                rvl(values) if "rvl" in encoding else cv2.imencode(".png", values)[1].tobytes()
            )
            return "/compressedDepth", self.compressed(head, encoding, data)
        pixels, name = {
            "16UC1": (mm, "16UC1"),
            "big endian": (mm.astype(">u2"), "16UC1"),
            "32FC1": (np.where(depth_m > 0, depth_m, np.nan).astype(np.float32), "32FC1"),
            "float millimetres": (mm.astype(np.float32), "32FC1"),
            "8 bit": ((30 * depth_m).astype(np.uint8), "mono8"),
        }[encoding]
        return "", self.image(head, pixels, name, padding)

    def frames(
        self,
        frames,
        prefix="/camera/camera",
        colour="rgb8",
        depth="16UC1",
        padding=0,
        offset_ns=0,
        delay_ns=0,
        frame_id=OPTICAL,
    ):
        for frame in frames:
            head, time_ns = self.header(frame.stamp_ns, frame_id), frame.stamp_ns
            self.write(f"{prefix}/color/camera_info", time_ns, self.info(head, frame.camera))
            suffix, message = self.colour(head, frame.image, colour, padding)
            self.write(f"{prefix}/color/image_raw{suffix}", time_ns, message)
            if frame.depth_m is not None:
                suffix, message = self.depth(
                    self.header((frame.depth_stamp_ns or time_ns) + offset_ns, frame_id), frame.depth_m, depth, padding
                )
                self.write(f"{prefix}/aligned_depth_to_color/image_raw{suffix}", time_ns + delay_ns, message)

    def realsense_defaults(self, frames, depth_camera, T_colour_depth):
        """Depth in its own frame, and the IMU in two halves."""
        if T_colour_depth is not None:
            self.mount(frames[0].stamp_ns, (OPTICAL, "depth", T_colour_depth), ("depth", "imu", invert(T_colour_depth)))
        for frame in frames:
            self.imu([frame], np.eye(3), ("gyro/sample", "accel/sample"))
            self.frames([replace(frame, depth_m=None)])
            head = self.header(frame.stamp_ns, "depth")
            self.write("/camera/camera/depth/camera_info", frame.stamp_ns, self.info(head, depth_camera))
            self.write("/camera/camera/depth/image_rect_raw", frame.stamp_ns, self.depth(head, frame.depth_m)[1])

    def stereo(self, frames, prefix="/camera/camera"):
        for frame in frames:
            views = (frame.image, 0.0), (frame.right.image, frame.right.T_left_right[0, 3])
            for number, (image, baseline_m) in enumerate(views, 1):
                head = self.header(frame.stamp_ns, OPTICAL)
                self.write(
                    f"{prefix}/infra{number}/camera_info", frame.stamp_ns, self.info(head, frame.camera, baseline_m)
                )
                self.write(
                    f"{prefix}/infra{number}/image_rect_raw", frame.stamp_ns, self.colour(head, image, "mono8")[1]
                )

    def imu(self, frames, R_camera_imu, topics=("imu",), lead_s=0):
        for row in np.concatenate([frame.imu.samples for frame in frames]):
            rate, force = (self.make("geometry_msgs/Vector3", *part @ R_camera_imu) for part in (row[1:4], row[4:]))
            head, none = self.header(round((row[0] + lead_s) * 1e9), "imu"), np.zeros(9)
            upright = self.make("geometry_msgs/Quaternion", 0, 0, 0, 1)
            for topic in topics:
                self.write(
                    f"/camera/camera/{topic}",
                    round(row[0] * 1e9),
                    self.make("sensor_msgs/Imu", head, upright, none, rate, none, force, none),
                )


def write_bag(path, frames, kind="mcap", **options):
    with BagWriter(path, kind) as bag:
        bag.frames(frames, **options)
    return bag.path


def read_grid(path):
    """By the rules of Nav2's map_server."""
    facts = read_yaml(path)
    occupancy = (255 - cv2.imread(str(path.parent / facts["image"]), cv2.IMREAD_UNCHANGED)[::-1]) / 255
    cells = np.select([occupancy > facts["occupied_thresh"], occupancy < facts["free_thresh"]], [100, 0], -1)
    return Grid(cells.astype(np.int8), facts["resolution"], np.array(facts["origin"]))


def read_vertices(path):
    """With every property, by a reader that is not ours."""
    return trimesh.load(path, process=False).metadata["_ply_raw"]["vertex"]["data"]
