"""Our types to ROS messages."""

from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import (
    Point,
    Pose,
    PoseStamped,
    PoseWithCovariance,
    Quaternion,
    Transform,
    TransformStamped,
    Vector3,
)
from nav_msgs.msg import MapMetaData, OccupancyGrid, Odometry, Path
from sensor_msgs.msg import CameraInfo, Image, Imu, LaserScan, PointCloud2, PointField
from std_msgs.msg import ColorRGBA, Header
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import Marker

from spec_slam.frontend.result import TrackResult
from spec_slam.geometry.camera import Camera
from spec_slam.geometry.poses import Array, adjoint, invert, make_pose, moved_covariance, quaternion_xyzw
from spec_slam.types.grid import Grid
from spec_slam.types.mesh import Mesh
from spec_slam.types.trajectory import Trajectory

_ROS_ORDER = [3, 4, 5, 0, 1, 2]  # translation first
_ENCODINGS = {("uint8", 3): "rgb8", ("uint8", 2): "mono8", ("float32", 2): "32FC1", ("uint16", 2): "16UC1"}


def header(stamp_ns: int, frame: str) -> Header:
    return Header(stamp=Time(sec=stamp_ns // 1_000_000_000, nanosec=stamp_ns % 1_000_000_000), frame_id=frame)


def image(pixels: Array, head: Header) -> Image:
    height, width = pixels.shape[:2]
    encoding, data = _ENCODINGS[pixels.dtype.name, pixels.ndim], array("B", pixels.tobytes())
    return Image(header=head, height=height, width=width, encoding=encoding, step=len(data) // height, data=data)


def camera_info(camera: Camera, head: Header, T_left_camera: Array | None = None) -> CameraInfo:
    """P holds the baseline only if the pair is rectified; otherwise tf must."""
    if camera.fisheye:
        model, count = "equidistant", 4
    elif len(camera.distortion) > 5:
        model, count = "rational_polynomial", 8
    else:
        model, count = "plumb_bob", 5
    projection = camera.matrix @ np.eye(3, 4)
    if T_left_camera is not None:
        baseline_m = T_left_camera[0, 3]
        if camera.distortion or camera.fisheye:
            projection[:] = 0  # despite its topic's name the image is not rectified, so a reader must use K and D
        elif np.allclose(T_left_camera, make_pose(np.eye(3), [baseline_m, 0, 0]), atol=1e-5):
            projection[0, 3] = -camera.fx * baseline_m
    return CameraInfo(
        header=head,
        height=camera.height,
        width=camera.width,
        distortion_model=model,
        d=camera.parameters[4 : 4 + count].tolist(),
        k=camera.matrix.ravel(),
        r=np.eye(3).ravel(),
        p=projection.ravel(),
    )


def imu(row: Sequence[float], frame: str) -> Imu:
    message = Imu(header=header(max(round(row[0] * 1e9), 0), frame))
    rate, force = message.angular_velocity, message.linear_acceleration
    rate.x, rate.y, rate.z, force.x, force.y, force.z = row[1:]
    message.orientation_covariance[0] = -1  # there is no orientation
    return message


def pose(T_parent_child: Array, xyzw: Array | None = None) -> Pose:
    x, y, z, w = (quaternion_xyzw(T_parent_child) if xyzw is None else xyzw).tolist()
    return Pose(position=_xyz(Point, T_parent_child[:3, 3]), orientation=Quaternion(x=x, y=y, z=z, w=w))


def transforms(stamp_ns: int, *links: tuple[str, str, Array]) -> TFMessage:
    """Each link is a parent, a child and T_parent_child."""
    return TFMessage(
        transforms=[
            TransformStamped(
                header=header(stamp_ns, parent),
                child_frame_id=child,
                transform=Transform(translation=_xyz(Vector3, link[:3, 3]), rotation=pose(link).orientation),
            )
            for parent, child, link in links
        ]
    )


def pose_with_covariance(T_parent_camera: Array, covariance: Array, T_body_camera: Array) -> PoseWithCovariance:
    """Of the body. `covariance` is of a twist in the camera frame; ROS wants it along the parent's axes."""
    T_parent_body = T_parent_camera @ invert(T_body_camera)
    moved = moved_covariance(make_pose(T_parent_body[:3, :3], 0) @ T_body_camera, covariance)
    return PoseWithCovariance(pose=pose(T_parent_body), covariance=_reordered(moved))


def odometry(head: Header, child: str, result: TrackResult, T_body_camera: Array) -> Odometry:
    assert result.T_odom_camera is not None
    placed = pose_with_covariance(result.T_odom_camera, result.odom_covariance, T_body_camera)
    message = Odometry(header=head, child_frame_id=child, pose=placed)
    velocity = adjoint(T_body_camera) @ result.velocity
    message.twist.twist.angular, message.twist.twist.linear = _xyz(Vector3, velocity[:3]), _xyz(Vector3, velocity[3:])
    message.twist.covariance = _reordered(moved_covariance(T_body_camera, result.velocity_covariance))
    return message


def path(trajectory: Trajectory, head: Header) -> Path:
    if not len(trajectory):
        return Path(header=head)
    rows = zip(trajectory.stamps_ns.tolist(), trajectory.poses, quaternion_xyzw(trajectory.poses), strict=True)
    poses = [
        PoseStamped(header=header(stamp_ns, head.frame_id), pose=pose(each, xyzw)) for stamp_ns, each, xyzw in rows
    ]
    return Path(header=head, poses=poses)


def laser_scan(ranges_m: Array, step_rad: float, most_m: float, head: Header) -> LaserScan:
    """A full circle. As in REP 117, infinity is free and NaN is unknown."""
    ranges = array("f", np.where(ranges_m > most_m, np.inf, ranges_m).astype(np.float32).tobytes())
    angles = {"angle_min": -np.pi, "angle_max": np.pi - step_rad, "angle_increment": step_rad}
    return LaserScan(header=head, **angles, range_min=0.0, range_max=most_m, ranges=ranges)


def cloud(head: Header, positions_m: Array, **channels: Array) -> PointCloud2:
    data = array("B", np.column_stack([positions_m, *channels.values()]).astype("<f4").tobytes())
    names = "x", "y", "z", *channels
    fields = [
        PointField(name=name, offset=4 * at, datatype=PointField.FLOAT32, count=1) for at, name in enumerate(names)
    ]
    return PointCloud2(
        header=head,
        height=1,
        width=len(positions_m),
        fields=fields,
        point_step=4 * len(names),
        row_step=len(data),
        data=data,
        is_dense=True,
    )


def lines(name: str, ends_m: Array, width_m: float, rgba: tuple[float, ...], head: Header) -> Marker:
    colour = ColorRGBA(**dict(zip("rgba", rgba, strict=True)))
    points = [_xyz(Point, end) for end in ends_m.reshape(-1, 3)]
    return Marker(header=head, ns=name, type=Marker.LINE_LIST, scale=Vector3(x=width_m), color=colour, points=points)


def triangles(name: str, mesh: Mesh, head: Header) -> Marker:
    """Corners share their objects, which are slow to make."""
    points, corners = [_xyz(Point, vertex) for vertex in mesh.vertices_m], mesh.faces.ravel().tolist()
    colours = [ColorRGBA(r=r, g=g, b=b, a=1.0) for r, g, b in (mesh.rgb / 255).tolist()]
    marker = Marker(header=head, ns=name, type=Marker.TRIANGLE_LIST, action=Marker.ADD if corners else Marker.DELETE)
    marker.scale, marker.color = Vector3(x=1.0, y=1.0, z=1.0), ColorRGBA(r=1.0, g=1.0, b=1.0, a=1.0)
    marker.points.extend(points[corner] for corner in corners)
    marker.colors.extend(colours[corner] for corner in corners)
    return marker


def occupancy_grid(grid: Grid, head: Header) -> OccupancyGrid:
    (height, width), origin = grid.cells.shape, pose(make_pose(np.eye(3), grid.origin_m))
    info = MapMetaData(
        map_load_time=head.stamp, resolution=float(grid.cell_m), width=width, height=height, origin=origin
    )
    return OccupancyGrid(header=head, info=info, data=array("b", grid.cells.tobytes()))


def diagnostics(stamp_ns: int, name: str, level: bytes, text: str, values: dict[str, object]) -> DiagnosticArray:
    pairs = [KeyValue(key=key, value=str(value)) for key, value in values.items()]
    status = DiagnosticStatus(
        level=level, name=f"spec_slam: {name}", message=text, hardware_id="spec_slam", values=pairs
    )
    return DiagnosticArray(header=header(stamp_ns, ""), status=[status])


def _xyz(kind: type, vector: Array) -> Any:
    x, y, z = vector.tolist()
    return kind(x=x, y=y, z=z)


def _reordered(covariance: Array) -> Array:
    return covariance[_ROS_ORDER][:, _ROS_ORDER].ravel()
