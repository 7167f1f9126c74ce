"""Instruction counts of the fast paths, from callgrind, beside the recorded ones.

Unlike a time, a count is the same on a busy machine. Each is the difference between a long run and
a short one, so start-up cancels; the loop and the write to the object are part of it.
"""
import json
import os
import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .measure import Job
from .peers import (HEAP, JEMALLOC, LARGE_TABLE, MIMALLOC, REALLOC_HEAP, RECORDED_HEAP, ROOT,
                    STACKS_HEAP, STACKS_TABLE, TABLE, TRACED_HEAP, TRACED_TABLE, UNSAFE_LIST,
                    Failure, Peer, environment_of, is_available)
from .results import Record, toolchain

RECORDED = ROOT / "bench/instructions.json"
# A slice runs a quarter of its count again, to warm up.
COUNT = 4 * 64 * 1024
OPERATIONS = COUNT * 5 / 4
# Less than one instruction more on the common path.
TOLERANCE = 0.5

PATHS = [
    ("allocate one, free it", Job("pair"), TABLE),
    ("window of 64", Job("window"), TABLE),
    ("window of 64, table of 2^24 slots", Job("window"), LARGE_TABLE),
    ("hand-over", Job("turns"), TABLE),
    ("batches of 64", Job("batch"), TABLE),
    ("batches of 64, hand-over", Job("batch-turns"), TABLE),
    ("lookup", Job("lookup", live=1000), TABLE),
    ("lookup, builtin handle", Job("lookup-builtin", live=1000), TABLE),
    ("lookup, and back to the handle", Job("handle-of", live=1000), TABLE),
    ("traced table", Job("window"), TRACED_TABLE),
    ("traced table, stacks of 16", Job("window"), STACKS_TABLE),
    ("untraced heap", Job("window"), HEAP),
    ("untraced heap, by realloc", Job("window"), REALLOC_HEAP),
    ("traced heap", Job("window"), TRACED_HEAP),
    ("traced heap, with a findings file", Job("window"), RECORDED_HEAP),
    ("traced heap, stacks of 16", Job("window"), STACKS_HEAP),
]
FOR_COMPARISON = [
    ("window of 64, mimalloc", Job("window"), MIMALLOC),
    ("window of 64, jemalloc", Job("window"), JEMALLOC),
    ("window of 64, Open MPI, unlocked", Job("window"), UNSAFE_LIST),
    ("lookup, raw pointer", Job("lookup", live=1000), MIMALLOC),
]


def total(job: Job, peer: Peer, count: int) -> int:
    with tempfile.TemporaryDirectory() as folder:
        profile = Path(folder, "profile")
        result = subprocess.run(
            ["valgrind", "--quiet", "--tool=callgrind", f"--callgrind-out-file={profile}",
             *job.command(peer)],
            input=f"{count}\n", text=True, capture_output=True, env=environment_of(peer))
        match = result.returncode == 0 and re.search(r"(?m)^summary: (\d+)", profile.read_text())
        if not match:
            raise Failure(f"{result.stderr}callgrind failed on {peer.name}")
        return int(match[1])


def count_of(path: tuple[str, Job, Peer]) -> float:
    _, job, peer = path
    return round((total(job, peer, 2 * COUNT) - total(job, peer, COUNT)) / OPERATIONS, 1)


def instruction_records() -> list[Record]:
    stored = json.loads(RECORDED.read_text()) if RECORDED.exists() else {}
    # Another compiler's counts say nothing about a change to the code.
    recorded = stored.get(toolchain(), {})
    # This also builds each worker, before the threads need it.
    paths = [path for path in PATHS + FOR_COMPARISON if is_available(path[2])]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        counts = list(pool.map(count_of, paths))
    records = []
    for (title, _, _), count in zip(paths, counts):
        before = recorded.get(title)
        records.append({"title": title, "count": count, "recorded": before,
                        "longer": before is not None and count > before + TOLERANCE})
    return records


def record(records: list[Record]) -> None:
    stored = json.loads(RECORDED.read_text()) if RECORDED.exists() else {}
    for path in records[:len(PATHS)]:
        path.update(recorded=path["count"], longer=False)
    stored[toolchain()] = {path["title"]: path["count"] for path in records[:len(PATHS)]}
    RECORDED.write_text(json.dumps(stored, indent=1) + "\n")
