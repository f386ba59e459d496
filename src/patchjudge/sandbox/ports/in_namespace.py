"""A program that opens a loopback port in another process's network namespace, and sends the socket to its input.

It runs on the host, and nothing of the sandbox's runs in it. A socket stays in the namespace in which it was made.
"""

import ctypes
import fcntl
import os
import socket
import sys

_NS_GET_USERNS = 0xB701


def is_ours(namespace: int, kind: str) -> bool:
    return os.path.sameopenfile(namespace, os.open(f"/proc/self/ns/{kind}", os.O_RDONLY))


def enter(namespace: int, kind: str) -> None:
    if not is_ours(namespace, kind) and ctypes.CDLL(None, use_errno=True).setns(namespace, 0):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def main(process: str) -> None:
    network = os.open(f"/proc/{process}/ns/net", os.O_RDONLY)
    if not is_ours(network, "net"):
        # The right to enter comes from the user namespace that owns it, which need not be the process's own.
        enter(fcntl.ioctl(network, _NS_GET_USERNS), "user")
        enter(network, "net")
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket(fileno=0) as parent:
        socket.send_fds(parent, [b"."], [listener.fileno()])


if __name__ == "__main__":
    main(sys.argv[1])
