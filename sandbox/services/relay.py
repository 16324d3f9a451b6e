"""Both ends of the way to the services. It runs in a container, from its source, with the standard library only.

Usage: inner|outer PORT... It ends when its stdin closes.
"""

import _thread
import contextlib
import os
import signal
import socket
import sys
import time
from collections.abc import Callable


def in_network(port: int) -> socket.socket:
    return socket.create_connection(("127.0.0.1", port))


def in_volume(port: int) -> socket.socket:
    end = socket.socket(socket.AF_UNIX)
    end.connect(f"/tmp/{port}")
    return end


def copy(source: socket.socket, target: socket.socket) -> None:
    if target.family != socket.AF_UNIX:
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def serve(listener: socket.socket, connect: Callable[[int], socket.socket], port: int) -> None:
    """A socket closes once both its threads have let go of it."""
    while True:
        near = far = None
        with contextlib.suppress(OSError, RuntimeError):
            near = listener.accept()[0]
            far = connect(port)
            _thread.start_new_thread(copy, (near, far))
            _thread.start_new_thread(copy, (far, near))


def report(port: int) -> None:
    while True:
        with contextlib.suppress(OSError), in_network(port):
            os.write(1, b"%d\n" % port)
            return
        time.sleep(0.01)


def main(side: str, ports: list[int]) -> None:
    _thread.stack_size(256 * 1024)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for port in ports:
        if side == "inner":
            listener = socket.create_server(f"/tmp/{port}", family=socket.AF_UNIX, backlog=512)
            _thread.start_new_thread(serve, (listener, in_network, port))
            _thread.start_new_thread(report, (port,))
            continue
        for address, family in (("127.0.0.1", socket.AF_INET), ("::1", socket.AF_INET6)):
            with contextlib.suppress(OSError) if family == socket.AF_INET6 else contextlib.nullcontext():
                listener = socket.create_server((address, port), family=family, backlog=512)
                _thread.start_new_thread(serve, (listener, in_volume, port))
    os.write(1, b"0\n")
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1], [int(port) for port in sys.argv[2:]])
