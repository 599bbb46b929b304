"""Joins the network namespace that it starts in to a new one, by a link that delays every packet.

It needs only TUN devices, which more kernels have than netem. Each line of its input is a new
round trip in seconds, and it ends when that input does.
"""

import ctypes
import fcntl
import os
import select
import struct
import subprocess
import sys
import time
from collections import deque

NEAR, FAR = "10.0.0.1", "10.0.0.2"
_TUNSETIFF, _TUN_WITHOUT_HEADER, _CLONE_NEWNET = 0x400454CA, 0x1001, 0x40000000
_PACKET_BYTES = 65_000  # as large as they come, so that there are few to relay


def open_end(address: str) -> int:
    end = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(end, _TUNSETIFF, struct.pack("16sH22x", b"far0", _TUN_WITHOUT_HEADER))
    commands = f"link set lo up\nlink set far0 mtu {_PACKET_BYTES} up\n"
    commands += f"address add {address}/30 dev far0\n"
    subprocess.run(["ip", "-batch", "-"], input=commands, text=True, check=True)
    return end


def main() -> None:
    near = open_end(NEAR)
    if ctypes.CDLL(None).unshare(_CLONE_NEWNET):
        sys.exit("No network namespace can be made.")
    far = open_end(FAR)
    print("up", flush=True)
    one_way, under_way = 0.0, deque()
    while True:
        wait = max(under_way[0][0] - time.monotonic(), 0) if under_way else None
        for source in select.select([near, far, sys.stdin], [], [], wait)[0]:
            if source is not sys.stdin:
                packet, target = os.read(source, _PACKET_BYTES), far if source == near else near
                under_way.append((time.monotonic() + one_way, target, packet))
            elif line := sys.stdin.readline():
                one_way = float(line) / 2
            else:
                return
        while under_way and under_way[0][0] <= time.monotonic():
            os.write(*under_way.popleft()[1:])


if __name__ == "__main__":
    main()
