"""A D435i made of the RealSense SDK's software device, fed with simulated frames."""

import time

import numpy as np
import pyrealsense2 as rs

from spec_slam.geometry.poses import from_twist, invert

T_COLOUR_IMU = from_twist(np.array([0, 0.01, 0, 0.02, -0.005, -0.01]))


class SoftwareCamera:
    def __init__(
        self, camera, fps=15, serial="012345", usb="3.2", depth_camera=None, T_colour_depth=None, baseline_m=0.1
    ):
        self.device, self.count = rs.software_device(), 0
        self.device.register_info(rs.camera_info.serial_number, serial)
        self.device.register_info(rs.camera_info.usb_type_descriptor, usb)
        self.sensors = {name: self.device.add_sensor(name) for name in ("Stereo Module", "RGB Camera", "Motion Module")}
        stereo, rgb, motion = self.sensors.values()
        stereo.add_read_only_option(rs.option.depth_units, 0.001)
        switch = rs.option_range()
        switch.min, switch.max, switch.step, switch.default = 0, 1, 1, 1
        stereo.add_option(rs.option.emitter_enabled, switch, True)
        self.streams = {}
        for name, sensor, kind, index, form, size in (
            ("colour", rgb, rs.stream.color, 0, rs.format.rgb8, 3),
            ("depth", stereo, rs.stream.depth, 0, rs.format.z16, 2),
            ("left", stereo, rs.stream.infrared, 1, rs.format.y8, 1),
            ("right", stereo, rs.stream.infrared, 2, rs.format.y8, 1),
        ):
            lens, stream, its = (
                rs.intrinsics(),
                rs.video_stream(),
                depth_camera if depth_camera and name == "depth" else camera,
            )
            lens.width, lens.height, lens.fx, lens.fy, lens.ppx, lens.ppy = (
                its.width,
                its.height,
                its.fx,
                its.fy,
                its.cx,
                its.cy,
            )
            lens.model, lens.coeffs = rs.distortion.brown_conrady, its.parameters[4:9].tolist()
            stream.type, stream.index, stream.uid, stream.fmt, stream.bpp = (
                kind,
                index,
                len(self.streams) + 1,
                form,
                size,
            )
            stream.width, stream.height, stream.fps, stream.intrinsics = its.width, its.height, fps, lens
            self.streams[name] = sensor, sensor.add_video_stream(stream)
        for name, kind in (("gyro", rs.stream.gyro), ("accel", rs.stream.accel)):
            stream = rs.motion_stream()
            stream.type, stream.index, stream.uid, stream.fmt, stream.fps = (
                kind,
                0,
                len(self.streams) + 1,
                rs.format.motion_xyz32f,
                200,
            )
            self.streams[name] = motion, motion.add_motion_stream(stream)
        poses = {"depth": np.eye(4) if T_colour_depth is None else T_colour_depth, "left": np.eye(4)}
        poses |= {"right": from_twist(np.eye(6)[3] * baseline_m), "gyro": T_COLOUR_IMU, "accel": T_COLOUR_IMU}
        for name, pose in poses.items():
            extrinsics, T_other_colour = rs.extrinsics(), invert(pose)
            extrinsics.rotation, extrinsics.translation = (
                T_other_colour[:3, :3].T.ravel().tolist(),
                T_other_colour[:3, 3].tolist(),
            )
            self.streams["colour"][1].register_extrinsics_to(self.streams[name][1], extrinsics)

    def feed(self, frame, skip=None):
        for row in frame.imu.samples if frame.imu else ():
            for name, values in (("gyro", row[1:4]), ("accel", row[4:])):
                reading, vector = self._stamped(rs.software_motion_frame(), row[0] * 1e3), rs.vector()
                vector.x, vector.y, vector.z = values @ T_COLOUR_IMU[:3, :3]
                reading.data, reading.profile = vector, self.streams[name][1].as_motion_stream_profile()
                self.streams[name][0].on_motion_frame(reading)
        if frame.right:
            images = {"left": frame.image[..., 1], "right": frame.right.image[..., 1]}
        else:
            images = {"colour": frame.image, "depth": (1000 * frame.depth_m).round().astype(np.uint16)}
        images.pop(skip, None)
        for name, image in images.items():
            stamp_ns = frame.depth_stamp_ns if name == "depth" and frame.depth_stamp_ns else frame.stamp_ns
            picture, pixels = self._stamped(rs.software_video_frame(), stamp_ns * 1e-6), np.ascontiguousarray(image)
            picture.stride, picture.bpp, picture.depth_units = pixels.strides[0], pixels.strides[1], 0.001
            picture.profile, picture.pixels = self.streams[name][1].as_video_stream_profile(), pixels
            self.streams[name][0].on_video_frame(picture)

    def record(self, path, frames, names=("colour", "depth", "gyro", "accel")):
        recorder, running = rs.recorder(str(path), self.device), []
        for sensor in recorder.query_sensors():
            wanted = [self.streams[name][1].unique_id() for name in names]
            if profiles := [each for each in sensor.get_stream_profiles() if each.unique_id() in wanted]:
                sensor.open(profiles)
                sensor.start(lambda _: None)
                running.append(sensor)
        for frame in frames:
            self.feed(frame)
            time.sleep(0.02)  # the recorder writes on a thread of its own, and drops what it cannot hold
        time.sleep(0.3)
        for sensor in running:
            sensor.stop()
            sensor.close()
        return path

    def _stamped(self, frame, time_ms):
        self.count += 1
        frame.timestamp, frame.domain, frame.frame_number = time_ms, rs.timestamp_domain.global_time, self.count
        return frame
