#!/usr/bin/env python3
"""Usage: manual.py SOURCE_DIR BUILD_DIR COMPILER [FLAG...]

Compiles and runs each C block of README.md and docs/*.md that has a main. It must exit with 0, and
print just what the next block says, if that is marked "output", and otherwise nothing. There "..."
matches any part of a line, or alone on its line any lines. A comment on the line before a block
changes that, with ";" between several:

    <!-- example: env HAFT_TRACE=1; status 1 -->
    <!-- example: mpi -->       only compile it, with MPICH's wrapper
    <!-- example: skip -->
"""
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

BLOCK = re.compile(r"(?ms)^(?:<!-- example: ([^\n]*?) -->\n+)?```(\w*)\n(.*?)^```$")
STRICT = ["-g", "-Wall", "-Wextra", "-Werror", "-pthread"]


def examples(page):
    text = page.read_text()
    blocks = list(BLOCK.finditer(text))
    for block, after in zip(blocks, [*blocks[1:], None]):
        if block[2] == "c" and "int main(" in block[3]:
            notes = dict((note.strip() + " ").split(" ", 1) for note in (block[1] or "").split(";"))
            yield (text.count("\n", 0, block.start()) + 1, block[3], notes,
                   after[3] if after and after[2] == "output" else "")


def is_as_expected(expected, output):
    def lines(text):
        return filter(None, map(str.strip, text.splitlines()))

    pattern = "".join(r"(.*\n)*" if line == "..." else
                      ".*".join(map(re.escape, line.split("..."))) + r"\n"
                      for line in lines(expected))
    return re.fullmatch(pattern, "".join(line + "\n" for line in lines(output)))


def fault_of(code, notes, expected, folder):
    def run(*command, **settings):
        return subprocess.run(command, cwd=folder, text=True, stdout=subprocess.PIPE, timeout=120,
                              stderr=subprocess.STDOUT, env={**os.environ, **settings})

    if unknown := notes.keys() - {"", "env", "status", "mpi"}:
        return f"unknown note: {', '.join(unknown)}"
    Path(folder, "example.c").write_text(code)
    if "mpi" in notes:
        built = run("mpicc.mpich", *STRICT, f"-I{source}/include", "-c", "example.c")
    else:
        packages = ["haft-mpir", "haft-mpit"] if "<mpi.h>" in code else ["haft-mpir"]
        flags = run("pkg-config", "--cflags", "--libs", *packages,
                    PKG_CONFIG_PATH=f"{build}/meson-uninstalled")
        built = run(*compiler, *STRICT, "-o", "example", "example.c",
                    *shlex.split(flags.stdout))
    if built.returncode != 0 or "mpi" in notes:
        return built.stdout if built.returncode != 0 else None

    ran = run("./example", LD_LIBRARY_PATH=f"{build}:{build}/mpit/mpi",
              **dict(pair.split("=", 1) for pair in notes.get("env", "").split()))
    status = ran.returncode if ran.returncode >= 0 else 128 - ran.returncode
    if status != int(notes.get("status", 0)):
        return f"exit status {status}\n{ran.stdout}"
    return None if is_as_expected(expected, ran.stdout) else f"it printed\n{ran.stdout}"


source, build = (Path(name).resolve() for name in sys.argv[1:3])
compiler = sys.argv[3:]
faults = []
for page in [*source.glob("README.md"), *sorted(source.glob("docs/*.md"))]:
    for line, code, notes, expected in examples(page):
        if "skip" in notes or ("mpi" in notes and not shutil.which("mpicc.mpich")):
            continue
        with tempfile.TemporaryDirectory() as folder:
            faults.append(fault_of(code, notes, expected, folder))
        print(f"{page.relative_to(source)}:{line}: {faults[-1] or 'ok'}")
sys.exit(any(faults) if faults else "the manual has no example")
