"""Ordinary programs in Python. Standard input names one."""

import importlib.util
import io
import os
import sys
import tempfile

aim = dict(line.split("=", 1) for line in sys.stdin.read().splitlines())


def need(library: str) -> None:
    if not importlib.util.find_spec(library):
        sys.exit(f"absent: {library} is not installed")


def primes() -> object:
    return sum(all(n % d for d in range(2, int(n**0.5) + 1)) for n in range(2, 10_000))


def digest() -> object:
    import hashlib

    return hashlib.sha256(b"abc").hexdigest()[:16]


def archive() -> object:
    import zipfile

    with tempfile.TemporaryDirectory() as folder:
        with zipfile.ZipFile(f"{folder}/a.zip", "w", zipfile.ZIP_DEFLATED) as packed:
            packed.writestr("inner/text", "glove" * 1000)
        with zipfile.ZipFile(f"{folder}/a.zip") as packed:
            return os.path.getsize(packed.extract("inner/text", folder))


def database() -> object:
    import sqlite3

    with tempfile.TemporaryDirectory() as folder:
        store = sqlite3.connect(f"{folder}/db")
        store.execute("pragma journal_mode = wal")
        with store:
            store.execute("create table numbers (n)")
            store.executemany("insert into numbers values (?)", [(n,) for n in range(101)])
        total = store.execute("select sum(n) from numbers").fetchone()[0]
        store.close()
        return total


def threads() -> object:
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(4) as pool:
        return sum(pool.map(abs, range(-10, 0)))


def process_pool() -> object:
    import math
    import multiprocessing

    with multiprocessing.get_context("fork").Pool(2) as pool:
        return pool.map(math.factorial, [3, 4, 5])


def child_process() -> object:
    import subprocess

    return subprocess.check_output(["sort"], input="b\na\n", text=True).split()


def own_server() -> object:
    import asyncio

    async def shout(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.write((await reader.readline()).upper())
        writer.close()

    async def ask() -> str:
        async with await asyncio.start_server(shout, "127.0.0.1") as server:
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            writer.write(b"echo\n")
            answer = await reader.readline()
            writer.close()
            return answer.decode()

    return asyncio.run(ask())


def mapped_file() -> object:
    import mmap

    with tempfile.TemporaryFile() as file:
        file.truncate(1 << 20)
        with mmap.mmap(file.fileno(), 0) as memory:
            memory[-6:] = b"mapped"
        return file.read()[-6:].decode()


def allowed_request() -> object:
    from urllib.request import urlopen

    with urlopen(aim["site"] + "/mebibyte") as answer:
        return len(answer.read())


def linear_algebra() -> object:
    need("numpy")
    import numpy

    return numpy.linalg.solve([[2, 1], [1, 3]], [5, 10]).round().tolist()


def data_frame() -> object:
    need("pandas")
    import pandas

    sales = pandas.read_csv(io.StringIO("region,sold\nnorth,3\nsouth,4\nnorth,5"))
    return sales.groupby("region").sold.sum().tolist()


def chart() -> object:
    need("matplotlib")
    from matplotlib.figure import Figure

    figure, png = Figure(figsize=(2, 1), dpi=100), io.BytesIO()
    figure.subplots().plot([1, 4, 9])
    figure.savefig(png, format="png")
    return png.getvalue()[1:4].decode(), int.from_bytes(png.getvalue()[16:20], "big")


print(globals()[aim["step"]]())
