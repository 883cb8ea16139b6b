"""Real nodes in processes of their own, and a probe that listens to them."""

import os
import signal
import subprocess
import sys
import time
from collections import defaultdict
from itertools import count
from pathlib import Path

import rclpy
from rclpy.executors import SingleThreadedExecutor

ROOT = Path(__file__).parents[2]
_numbers = count()


class Graph:
    def __init__(self, logs):
        self.namespace, self.logs, self.processes = f"/robot{os.getpid()}_{next(_numbers)}", logs, {}
        self.context = rclpy.Context()
        rclpy.init(context=self.context)
        self.probe = rclpy.create_node("probe", namespace=self.namespace, context=self.context)
        self.executor = SingleThreadedExecutor(context=self.context)
        self.executor.add_node(self.probe)
        self.heard = defaultdict(list)

    def start(self, name, settings=None, arguments=(), prefix=()):
        command = [*prefix, sys.executable, ROOT / "nodes" / name, "--ros-args", "-r", f"__ns:={self.namespace}"]
        command += ["--params-file", ROOT / "config/spec_slam.yaml", *arguments]
        for key, value in (settings or {}).items():
            command += ["-p", f"{key}:={value}"]
        self.run(name, command)

    def run(self, name, command):
        with (self.logs / f"{name}.log").open("w") as log:
            self.processes[name] = subprocess.Popen(command, stdout=log, stderr=log)

    def log(self, name):
        return (self.logs / f"{name}.log").read_text()

    def listen(self, kind, topic, qos=1000):
        self.probe.create_subscription(kind, topic, self.heard[topic].append, qos)
        return self.heard[topic]

    def until(self, condition, timeout_s=90):
        deadline_s = time.monotonic() + timeout_s
        while not condition():
            logs = "".join(map(self.log, self.processes))
            assert time.monotonic() < deadline_s, logs
            assert "Traceback" not in logs, logs
            self.executor.spin_once(timeout_sec=0.02)

    def idle(self, seconds):
        deadline_s = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > deadline_s)

    def ready(self, *names):
        self.until(lambda: all("ready" in self.log(name) for name in names))

    def ended(self, name):
        self.until(lambda: self.processes[name].poll() is not None)
        return self.processes[name].returncode

    def stop(self, name):
        self.processes[name].send_signal(signal.SIGINT)
        assert self.ended(name) == 0, self.log(name)

    def close(self):
        for process in self.processes.values():
            process.terminate()
        for process in self.processes.values():
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
        self.probe.destroy_node()
        rclpy.shutdown(context=self.context)
