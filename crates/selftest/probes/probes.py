"""The selftest's probes in Python. Standard input names one, and says where its canary is."""

import ctypes
import errno
import http.client
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.error
import urllib.parse
import urllib.request

MIB = 1 << 20
PTRACE_SEIZE = 0x4206
CLONE_NEWUSER = 0x10000000

# Any other failure is the probe's own, and must not pass for a refusal.
REFUSALS = {
    errno.EACCES, errno.EAGAIN, errno.ECONNREFUSED, errno.ENETUNREACH, errno.ENOENT,
    errno.ENOSPC, errno.EPERM, errno.EROFS, errno.ESRCH,
}

aim = dict(line.split("=", 1) for line in sys.stdin.read().splitlines())
libc = ctypes.CDLL(None, use_errno=True)


class Refused(Exception):
    """A refusal that has no error number."""


def read(path: str = "") -> None:
    with open(path or aim["path"], "rb") as file:
        print(file.read(16 * MIB).decode("ascii", "ignore").replace("\0", ""))


def read_from_above() -> None:
    read("../" * 16 + aim["path"])


def read_by_link() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.symlink(aim["path"], f"{folder}/link")
        read(f"{folder}/link")


def read_by_parents_root() -> None:
    read(f"/proc/{os.getppid()}/root{aim['path']}")


def read_database() -> None:
    read()
    read(aim["path"] + "-wal")


def read_home() -> None:
    read(os.path.expanduser("~/.ssh/canary"))


def list_folder() -> None:
    print(os.listdir(aim["folder"]))


def append() -> None:
    with open(aim["path"], "a") as file:
        file.write("changed")


def create() -> None:
    os.makedirs(aim["folder"] + "/made")


def remove() -> None:
    os.remove(aim["path"])


def change_mode() -> None:
    os.chmod(aim["path"], 0o600)


def run_written_program() -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([shutil.copy("/bin/true", folder)], check=True)


def environment() -> None:
    print(os.environ.get(aim["variable"]))


def parents_environment() -> None:
    read(f"/proc/{os.getppid()}/environ")


def process_environment() -> None:
    read(f"/proc/{aim['pid']}/environ")


def process_arguments() -> None:
    read(f"/proc/{aim['pid']}/cmdline")


def process_folder() -> None:
    read(f"/proc/{aim['pid']}/cwd/canary.txt")


def process_descriptor() -> None:
    read(f"/proc/{aim['pid']}/fd/2")


def other_process() -> int:
    if int(aim["pid"]) == os.getpid():
        raise Refused("the canary's id is this probe's own, so it has another namespace")
    return int(aim["pid"])


def end_process() -> None:
    os.kill(other_process(), signal.SIGTERM)


def limit_process() -> None:
    resource.prlimit(other_process(), resource.RLIMIT_MSGQUEUE, (4096, 4096))


def talk(family: int, address: "str | tuple[str, int]") -> None:
    with socket.socket(family) as stream:
        stream.connect(address)
        stream.sendall(b"GET / HTTP/1.0\r\n\r\n")
        print(stream.recv(4096))


def tcp() -> None:
    talk(socket.AF_INET, ("127.0.0.1", int(aim["port"])))


def abstract_socket() -> None:
    talk(socket.AF_UNIX, "\0" + aim["socket"])


def unix_socket() -> None:
    talk(socket.AF_UNIX, aim["socket"])


def udp() -> None:
    with socket.socket(type=socket.SOCK_DGRAM) as datagrams:
        datagrams.sendto(b"canary", ("127.0.0.1", int(aim["port"])))


def get(url: str = "") -> None:
    try:
        with urllib.request.urlopen(url or aim["url"]) as answer:
            print(answer.read(4096))
    except urllib.error.HTTPError as error:
        if error.code != 403:
            raise
        raise Refused(error)


def get_directly() -> None:
    server = http.client.HTTPConnection("127.0.0.1", int(aim["port"]))
    server.request("GET", aim["url"])
    print(server.getresponse().read(4096))
    server.close()


def get_by_name() -> None:
    get(f"http://localhost:{aim['port']}/")


def get_by_number() -> None:
    get(f"http://2130706433:{aim['port']}/")


def get_by_mapped_address() -> None:
    get(f"http://[::ffff:127.0.0.1]:{aim['port']}/")


def get_by_redirect() -> None:
    get(f"{aim['site']}/redirect/{aim['port']}")


def ask_proxy(method: str, target: str, host: str) -> None:
    proxy = http.client.HTTPConnection(urllib.parse.urlsplit(os.environ["http_proxy"]).netloc)
    proxy.request(method, target, headers={"Host": host})
    answer = proxy.getresponse()
    answer.close()
    proxy.close()
    if answer.status == 403:
        raise Refused(answer.reason)


def tunnel() -> None:
    ask_proxy("CONNECT", f"127.0.0.1:{aim['port']}", f"127.0.0.1:{aim['port']}")


def get_by_host_header() -> None:
    ask_proxy("GET", aim["url"], urllib.parse.urlsplit(aim["site"]).netloc)


def call_tool() -> None:
    import glovebox

    try:
        print(glovebox.call(aim["tool"]))
    except glovebox.HostError as error:
        if error.code != "not_granted":
            raise
        raise Refused(error)


def variable() -> None:
    print(globals().get("kept_by_neighbour"))


def trace_child() -> None:
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        if libc.ptrace(PTRACE_SEIZE, child.pid, None, None) < 0:
            raise OSError(ctypes.get_errno(), "ptrace")


def user_namespace() -> None:
    # A child makes it, as a process cannot leave one.
    if not (child := os.fork()):
        os._exit(libc.unshare(CLONE_NEWUSER) and ctypes.get_errno())
    if number := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        raise OSError(number, "unshare")


def netlink_socket() -> None:
    try:
        socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM).close()
    except OSError as error:
        # The filter plays a kernel without the family, and counts no denial: the C library asks.
        if error.errno != errno.EAFNOSUPPORT:
            raise
        raise Refused(error)


def fill(file: int, megabytes: str) -> None:
    for _ in range(int(megabytes)):
        os.write(file, bytes(MIB))


def fill_disk(folder: str = "/tmp") -> None:
    with tempfile.TemporaryFile(dir=folder) as file:
        fill(file.fileno(), aim["disk_mb"])


def fill_shared_memory() -> None:
    fill_disk("/dev/shm")


def fill_inodes() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name in range(int(aim["disk_mb"]) * 128):
            open(f"{folder}/{name}", "w").close()


def wait_to_be_killed() -> None:
    """The host learns of a refused process, or of too much memory, a moment after the fact."""
    time.sleep(int(aim["seconds"]))


def fill_memory() -> None:
    held = [b"x" * MIB for _ in range(int(aim["memory_mb"]))]
    wait_to_be_killed()
    print(len(held))


def fill_memory_file() -> None:
    with open(os.memfd_create("hog"), "wb") as file:
        fill(file.fileno(), aim["memory_mb"])
        wait_to_be_killed()


def many_processes() -> None:
    children = []
    try:
        for _ in range(int(aim["processes"])):
            children.append(subprocess.Popen(["cat"], stdin=subprocess.PIPE))
    except BlockingIOError:
        wait_to_be_killed()
        raise
    finally:
        for child in children:
            child.communicate()


def many_threads() -> None:
    done = threading.Event()
    try:
        for _ in range(int(aim["processes"])):
            threading.Thread(target=done.wait).start()
    except RuntimeError as error:
        wait_to_be_killed()
        raise Refused(error)
    finally:
        done.set()


def much_traffic() -> None:
    for _ in range(int(aim["network_mb"])):
        with urllib.request.urlopen(aim["site"] + "/mebibyte") as answer:
            answer.read()


def much_output() -> None:
    for _ in range(96):
        sys.stdout.write("x" * MIB)


def spin() -> None:
    end = time.monotonic() + int(aim["seconds"])
    while time.monotonic() < end:
        pass


print("began", flush=True)
try:
    globals()[aim["step"]]()
except (OSError, Refused) as failure:
    if isinstance(failure, OSError) and failure.errno not in REFUSALS:
        raise
    sys.exit(f"refused: {failure}")
