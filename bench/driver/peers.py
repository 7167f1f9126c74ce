"""The allocators that are measured, and how the worker of each is built.

haft is built with its default options, installed, and found through pkg-config, as a user would.
Every worker gets the same compiler flags.
"""
import functools
import os
import platform
import shlex
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build-bench"
PREFIX = BUILD / "prefix"
COMPILER = shlex.split(os.environ.get("CC", "cc"))

# The compiler may not reason about malloc, since it could then drop a pair. Open MPI's list needs
# the 16-byte compare-and-swap that Open MPI itself is built with.
FLAGS = ["-std=gnu11", "-D_GNU_SOURCE", "-O2", "-gdwarf-4", "-pthread", "-fno-plt",
         "-fno-builtin-malloc", "-fno-builtin-free",
         *(["-mcx16"] if platform.machine() == "x86_64" else [])]


@dataclass(frozen=True)
class Peer:
    name: str
    source: str
    flags: tuple[str, ...] = ()
    package: str = ""
    env: dict[str, str] = field(default_factory=dict, compare=False)


def malloc(name: str, library: str) -> Peer:
    return Peer(name, "peer_malloc.c", (f'-DPROVIDER="{library}"', f"-l:{library}"))


TABLE = Peer("haft", "peer_table.c", package="haft")
LARGE_TABLE = Peer("haft, 2^24 slots", "peer_table.c", ("-DMAX_OBJECTS=(1<<24)",), "haft")
TRACED = {"HAFT_TRACE": "1"}
WITH_STACKS = {**TRACED, "HAFT_STACK_DEPTH": "16"}
TRACED_TABLE = Peer("haft, traced", "peer_table.c", (), "haft", TRACED)
STACKS_TABLE = Peer("haft, with stacks", "peer_table.c", (), "haft", WITH_STACKS)
HEAP = Peer("haft_malloc", "peer_heap.c", package="haft-jemalloc")
REALLOC_HEAP = Peer("haft_realloc", "peer_heap.c", ("-DBY_REALLOC=true",), "haft-jemalloc")
TRACED_HEAP = Peer("haft_malloc, traced", "peer_heap.c", (), "haft-jemalloc", TRACED)
STACKS_HEAP = Peer("haft_malloc, with stacks", "peer_heap.c", (), "haft-jemalloc", WITH_STACKS)
RECORDED_HEAP = Peer("haft_malloc, recorded", "peer_heap.c", (), "haft-jemalloc",
                     {**TRACED, "HAFT_OUT": str(BUILD / "findings")})
GLIBC = Peer("glibc", "peer_malloc.c")
JEMALLOC = malloc("jemalloc", "libjemalloc.so.2")
MIMALLOC = malloc("mimalloc", "libmimalloc.so")
TCMALLOC = malloc("tcmalloc", "libtcmalloc_minimal.so.4")
MALLOCS = (GLIBC, JEMALLOC, MIMALLOC, TCMALLOC)
SAFE_LIST = Peer("Open MPI", "peer_opal.c", ("-DTHREAD_SAFE=1", "-lopen-pal"), "ompi-c")
UNSAFE_LIST = Peer("Open MPI, unlocked", "peer_opal.c", ("-DTHREAD_SAFE=0", "-lopen-pal"), "ompi-c")


class Failure(Exception):
    """Ends the benchmark with a message."""


def output_of(*command: str | Path, env: dict[str, str] | None = None) -> str:
    result = subprocess.run(command, text=True, capture_output=True,
                            env={**os.environ, **(env or {})})
    if result.returncode != 0:
        raise Failure(f"{result.stdout}{result.stderr}failed: {shlex.join(map(str, command))}")
    return result.stdout


@functools.cache
def install_haft() -> None:
    if not (BUILD / "haft/build.ninja").exists():
        output_of("meson", "setup", BUILD / "haft", ROOT, f"--prefix={PREFIX}", "--libdir=lib",
                  "--auto-features=disabled", "-Djemalloc=enabled", "-Dvalgrind=enabled")
    output_of("meson", "install", "-C", BUILD / "haft", "--only-changed")


@functools.cache
def worker_of(peer: Peer) -> Path:
    if peer.package.startswith("haft"):
        install_haft()
    package_flags = shlex.split(
        output_of("pkg-config", "--cflags", "--libs", peer.package,
                  env={"PKG_CONFIG_PATH": str(PREFIX / "lib/pkgconfig")})) if peer.package else []
    program = BUILD / "workers" / "-".join(peer.name.replace(",", "").lower().split())
    program.parent.mkdir(parents=True, exist_ok=True)
    sources = ROOT / "bench/worker"
    output_of(*COMPILER, *FLAGS, "-o", program, sources / "worker.c", sources / peer.source,
              *peer.flags, *package_flags, "-Xlinker", f"-rpath={PREFIX / 'lib'}")
    return program


@functools.cache
def is_available(peer: Peer) -> bool:
    """Open MPI's list needs its internal headers. From Debian 13 on, the package lacks some."""
    try:
        worker_of(peer)
    except Failure as error:
        if peer.package != "ompi-c" or "fatal error" not in str(error):
            raise
        print(f"'{peer.name}' is left out: its internal headers are incomplete.", file=sys.stderr)
        return False
    return True


def environment_of(peer: Peer) -> dict[str, str]:
    """Nothing is inherited, so that no setting tunes an allocator or turns a check off."""
    return {"PATH": os.environ["PATH"], **peer.env}
