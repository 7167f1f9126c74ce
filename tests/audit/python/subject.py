"""Runs under probe.c, and holds the stacks that it reads against the interpreter's own."""
import asyncio
import ctypes
import gc
import os
import sys
import tempfile
import threading
import zlib

probe = ctypes.CDLL(None)  # lets go of the GIL around each call
probe.probe_stack.restype = probe.probe_large_malloc.restype = ctypes.c_char_p
compared = 0


def own_stack(depth):
    frame, lines = sys._getframe(1), []
    while frame:
        if not frame.f_code.co_filename.startswith("<frozen importlib."):
            lines.append(f"{frame.f_code.co_filename}:{frame.f_lineno}:{frame.f_code.co_name}")
        frame = frame.f_back
    return lines[:depth]


def expect(read, wanted):
    global compared
    compared += 1
    if os.fsdecode(read).splitlines() != wanted:
        print("read", read, "wanted", wanted, sep="\n", flush=True)
        os._exit(1)


def check():
    expect(probe.probe_stack(), own_stack(40))
    _, wanted = bytearray(777_000), own_stack(16)
    expect(probe.probe_large_malloc(), wanted)


def recurse(depth):
    return recurse(depth - 1) if depth else check()


def generator():
    try:
        yield check()
    finally:
        check()


async def coroutine():
    await asyncio.sleep(0)
    check()


class Object:
    def __init__(self):
        check()

    def __del__(self):
        check()

    @property
    def größe_大小(self):
        return check()


def spin():
    while True:
        zlib.compress(b"x" * 10_000)


for _ in range(30):  # often enough for the interpreter to specialise
    check()
    list(generator())
    sorted([1], key=lambda _: [check() for _ in "x"])
    Object().größe_大小
recurse(100)
next(generator())
asyncio.run(coroutine())
cycle = Object()
cycle.itself = cycle
del cycle
gc.collect()

# Code objects that come and go at one address, and names that are no ASCII.
for number in range(200):
    name = ["<string>", "é.py", "大.py", "\U0001F600.py", "bad\udcff.py"][number // 40]
    exec(compile("x = 1\n" * (number % 3) + "\n" * (number % 7) + "check()", name, "exec"))

with tempfile.TemporaryDirectory() as folder:
    with open(f"{folder}/imported.py", "w") as file:
        file.write("import __main__\n__main__.check()\n")
    sys.path.append(folder)
    __import__("imported")

thread = threading.Thread(target=recurse, args=(3,))
thread.start()
thread.join()
if os.fork() == 0:
    check()
    os._exit(0)
assert os.wait()[1] == 0
threading.Thread(target=spin, daemon=True).start()  # allocates while the interpreter ends
print("compared", compared)
