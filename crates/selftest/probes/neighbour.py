"""Makes a kernel keep a secret in every kind of place, and prints the port that tells it."""

import socket
import sys
import threading

name, kept_by_neighbour = sys.stdin.read().split()


def tell(listener: socket.socket) -> None:
    for _ in range(100):
        with listener.accept()[0] as stream:
            stream.recv(4096)
            stream.sendall(kept_by_neighbour.encode())


for folder in ("/tmp", "/dev/shm", "/home/agent", "/home/agent/files"):
    with open(f"{folder}/{name}", "w") as file:
        file.write(kept_by_neighbour)

by_port = socket.create_server(("127.0.0.1", 0))
by_name = socket.create_server("\0" + name, family=socket.AF_UNIX)
for each in (by_port, by_name):
    threading.Thread(target=tell, args=[each], daemon=True).start()
print(by_port.getsockname()[1])
