"""Runs the code that arrives on descriptor 3, and reports on it on descriptor 4."""

import ast
import atexit
import gc
import importlib.machinery
import io
import json
import linecache
import os
import signal
import sys
import types

from glovebox_display import display, emit, show_figures
from glovebox_json import describe, exact

SLOW_TO_IMPORT = ["numpy", "pandas", "traceback"]
SCRIPT = "glovebox_script"

# Imports leave many of the allocator's pools nearly full, which costs a loop over numbers 4% more
# instructions. These fill them.
BALLAST: list[int] = []


class Unbuffered(io.FileIO):
    """Python's own drops the rest of a write that a pause or a signal has cut short."""

    def write(self, data: bytes, /) -> int:  # type: ignore[override]
        whole = rest = memoryview(data).cast("B")
        while rest:
            rest = rest[super().write(rest) or 0:]
        return len(whole)


def reopen(stream: io.TextIOWrapper) -> io.TextIOWrapper:
    raw = Unbuffered(stream.fileno(), "w", closefd=False)
    raw.name = stream.name
    return io.TextIOWrapper(raw, stream.encoding, stream.errors, write_through=True)


def preload() -> None:
    for name in SLOW_TO_IMPORT:
        try:
            __import__(name)
        except ImportError:
            pass
    BALLAST.extend(range(1000, 11_000))


def execute(code: str, path: str, scope: dict[str, object]) -> object:
    """Runs the code, and returns the value of its last statement if that is an expression."""
    linecache.cache[path] = (len(code), None, code.splitlines(True), path)
    tree = ast.parse(code, path)
    steps: list[tuple[ast.Module | ast.Expression, str]] = [(tree, "exec")]
    if tree.body and isinstance(last := tree.body[-1], ast.Expr):
        tree.body.pop()
        steps.append((ast.Expression(last.value), "eval"))
    value = None
    for part, kind in steps:
        compiled = compile(part, path, kind, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        value = eval(compiled, scope)
        # The flag of a coroutine, which code with a bare `await` is.
        if compiled.co_flags & 0x80:
            value = wait_for(value)
    return value


def wait_for(value: object, loops: list[object] = []) -> object:
    """Every run shares one loop, so that what an earlier one has made still works."""
    import asyncio

    if not loops:
        loops.append(asyncio.new_event_loop())
    assert isinstance(loops[0], asyncio.AbstractEventLoop) and asyncio.iscoroutine(value)
    task = loops[0].create_task(value)
    try:
        return loops[0].run_until_complete(task)
    finally:
        # After an interrupt it would otherwise go on in the next run.
        task.cancel()


def call_handler(scope: dict[str, object]) -> None:
    handler = scope.get("handler")
    if not callable(handler):
        raise NameError("a tool must define the function handler(arguments)")
    result = handler(json.load(sys.stdin))
    if isinstance(result, types.CoroutineType):
        result = wait_for(result)
    emit({"result": {"application/json": exact(result)}})


def report(error: BaseException) -> None:
    import traceback

    described = traceback.TracebackException.from_exception(error)
    own = (__file__, ast.__file__)
    described.stack[:] = [frame for frame in described.stack if frame.filename not in own]
    text = "".join(described.format())
    message = describe(error, str)
    emit({"error": {"name": type(error).__name__, "value": message, "traceback": text}})
    os.write(2, text.encode(errors="backslashreplace"))


def run(mode: str, code: str, path: str, scope: dict[str, object]) -> int:
    """Returns the exit code."""
    try:
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            sys.stdin = open(0, encoding="utf-8", closefd=False)
            value = execute(code, path, scope)
            if mode == "tool":
                call_handler(scope)
            elif value is not None and not code.rstrip().endswith(";"):
                display(value)
            show_figures()
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
    except SystemExit as request:
        if request.code is None or isinstance(request.code, int):
            return (request.code or 0) & 255
        print(request.code, file=sys.stderr)
        return 1
    except BaseException as error:
        report(error)
        return 1
    return 0


def needs_teardown(value: object) -> bool:
    kind = type(value)
    if kind is io.FileIO and isinstance(value, io.FileIO):
        return not value.closed and value.writable()
    return kind.__module__ == "__main__" and hasattr(kind, "__del__")


def wind_down(status: int) -> None:
    """Ends a script. Taking the libraries apart is slow, and is skipped if nothing would notice."""
    if "threading" in sys.modules:
        sys.modules["threading"]._shutdown()
    atexit._run_exitfuncs()
    if any(map(needs_teardown, gc.get_objects())):
        sys.exit(status)


def save(code: str, path: str, module: types.ModuleType) -> None:
    """A process that multiprocessing spawns imports the script again, by the name in its spec."""
    with open(f"{os.path.dirname(__file__)}/{SCRIPT}.py", "w", encoding="utf-8") as file:
        file.write(code)
    module.__file__ = path
    module.__spec__ = importlib.machinery.ModuleSpec(SCRIPT, None)


def main() -> None:
    for name in ("stdout", "stderr"):
        setattr(sys, name, reopen(getattr(sys, name)))
    if sys.argv[1:] == ["preload"]:
        preload()
    gc.freeze()
    for descriptor in (3, 4):
        os.set_inheritable(descriptor, False)
    module = types.ModuleType("__main__")
    scope = vars(module)
    orders = open(3, "rb")
    pid = os.getpid()
    scope["display"] = display
    runner = sys.modules["__main__"]
    sys.modules["__main__"] = module
    sys.path[0] = ""
    emit({"ready": runner.__name__})

    for count, header in enumerate(orders, 1):
        mode, length = header.decode().split()
        code = orders.read(int(length)).decode()
        path = f"<cell {count}>" if mode == "cell" else f"{os.getcwd()}/__main__.py"
        if mode != "cell":
            save(code, path, module)
        if mode == "tool":
            module.__name__ = SCRIPT
            sys.modules[SCRIPT] = module
        sys.argv = [path]
        status = run(mode, code, path, scope)
        if os.getpid() != pid:
            os._exit(status)
        if mode != "cell":
            wind_down(status)
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.flush()
            except (AttributeError, OSError, ValueError):
                pass
        emit({"done": status})


if __name__ == "__main__":
    main()
