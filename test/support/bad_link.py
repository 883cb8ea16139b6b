"""Two network namespaces, joined by a link that loses packets and can be cut."""

import fcntl
import os
import random
import select
import struct
import subprocess
import sys
import threading

_TUNSETIFF, _TUN_WITHOUT_HEADER = 0x400454CA, 0x1001


class BadLink:
    """One end is in our namespace, which must hold only loopback. `far` runs a command at the other."""

    def __init__(self):
        self.loss, self.carried_bytes, self._open = 0.0, 0, True
        script = "print(flush=True); input()"
        self._holder = subprocess.Popen(["unshare", "--net", sys.executable, "-c", script], stdin=-1, stdout=-1)
        self._holder.stdout.readline()
        self.far = ["nsenter", f"--net=/proc/{self._holder.pid}/ns/net"]
        self._ends = [os.open("/dev/net/tun", os.O_RDWR) for _ in range(2)]
        for end, name in zip(self._ends, (b"near", b"far"), strict=True):
            fcntl.ioctl(end, _TUNSETIFF, struct.pack("16sH", name, _TUN_WITHOUT_HEADER))
        subprocess.run(["ip", "link", "set", "far", "netns", str(self._holder.pid)], check=True)
        for prefix, name, address in (([], "near", "192.0.2.1/24"), (self.far, "far", "192.0.2.2/24")):
            commands = f"link set lo up\naddress add {address} dev {name}\n"
            commands += f"link set {name} up txqueuelen 5000\nroute add default dev {name}"
            subprocess.run([*prefix, "ip", "-batch", "-"], input=commands, text=True, check=True)
        self._carrier = threading.Thread(target=self._carry)
        self._carrier.start()

    def _carry(self):
        rng = random.Random(0)
        while self._open:
            for end in select.select(self._ends, [], [], 0.1)[0]:
                packet = os.read(end, 2000)
                if rng.random() >= self.loss:
                    self.carried_bytes += os.write(sum(self._ends) - end, packet)

    def close(self):
        self._open = False
        self._carrier.join()
        for end in self._ends:
            os.close(end)
        self._holder.communicate(b"\n")
