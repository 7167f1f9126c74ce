"""What is measured, against whom, and what it has to reach."""
from dataclasses import dataclass, replace
from typing import Literal

from .measure import Job
from .peers import (HEAP, JEMALLOC, LARGE_TABLE, MALLOCS, REALLOC_HEAP, SAFE_LIST, STACKS_HEAP,
                    STACKS_TABLE, TABLE, TRACED_HEAP, TRACED_TABLE, UNSAFE_LIST, Peer)

MILLION = 10**6
LISTS = (SAFE_LIST, UNSAFE_LIST)


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    job: Job
    subject: Peer = TABLE
    # The ratio is to the best of the rivals. The others are only shown.
    rivals: tuple[Peer, ...] = MALLOCS
    others: tuple[Peer, ...] = ()
    # "speed" is the rival's time over haft's and "cost" the reverse. "least" and "most" judge
    # haft's figure itself, as a floor or a ceiling.
    kind: Literal["speed", "cost", "least", "most"] = "speed"
    must: float | None = None
    aim: float | None = None
    unit: str = "ns"
    # Which of the worker's figures this is, and what to take off it.
    column: int = 0
    less: float = 0

    @property
    def peers(self) -> tuple[Peer, ...]:
        return (self.subject, *self.rivals, *self.others)


def in_a_million(workload: str) -> Job:
    return Job(workload, live=MILLION, launches=3, rounds=7, slice_ms=8)


def once(workload: str, live: int, launches: int = 1) -> Job:
    return Job(workload, live=live, launches=launches, rounds=0)


def beside_jemalloc(name: str, title: str, job: Job, subject: Peer, must: float, aim: float) -> Row:
    return Row(name, title, job, subject, (JEMALLOC,), kind="cost", must=must, aim=aim)


WINDOW = Job("window")
TWO_THREADS = Job("window", threads=2, slice_ms=2)
RESIDENT = once("resident", 10 * MILLION)

ROWS = [
    Row("pair", "allocate one, free it", Job("pair"), others=LISTS),
    Row("window", "window of 64, one thread", WINDOW, others=LISTS, must=1.7, aim=2.5),
    Row("window-list", "window of 64, against an unlocked list", WINDOW, rivals=(UNSAFE_LIST,),
        aim=1),
    Row("window-large", "window of 64, table of 2^24 slots", WINDOW, LARGE_TABLE, must=1.5),
    Row("window-8k", "window of 64, objects of 8 KiB", replace(WINDOW, size=8 << 10)),
    Row("window-64k", "window of 64, objects of 64 KiB", replace(WINDOW, size=64 << 10)),
    Row("window-large-1k", "window of 64, 1 KiB in 2^24 slots", replace(WINDOW, size=1 << 10),
        LARGE_TABLE),
    Row("threads", "window of 64, two threads", TWO_THREADS, others=(SAFE_LIST,), must=1.7,
        aim=2.5),
    Row("hand-over", "hand-over between two threads", Job("hand-over", threads=2, slice_ms=2),
        others=(SAFE_LIST,), must=2, aim=4),
    Row("batch", "batches of 64, one thread", Job("batch"), others=LISTS, must=3),
    Row("batch-hand-over", "batches of 64, hand-over",
        Job("batch-hand-over", threads=2, slice_ms=2), others=(SAFE_LIST,), must=4, aim=8),
    Row("churn", "churn in a million objects", in_a_million("churn"), others=LISTS, must=1,
        aim=1.5),
    Row("lookup-small", "checked random lookup in 64", Job("lookup", launches=3), kind="cost"),
    Row("lookup-builtin", "the same, builtin handles", Job("lookup-builtin", launches=3),
        kind="cost"),
    Row("lookup-100000", "checked random lookup in 100,000",
        replace(in_a_million("lookup"), live=100_000), kind="cost", must=1.3, aim=1.05),
    Row("lookup", "checked random lookup in a million", in_a_million("lookup"), kind="cost",
        must=1.3, aim=1.05),
    Row("lookup-listed", "the same, handles read in order", in_a_million("lookup-listed"),
        kind="cost"),
    beside_jemalloc("heap", "untraced heap", WINDOW, HEAP, 1.2, 1.05),
    beside_jemalloc("realloc", "untraced heap, realloc of NULL and to 0", WINDOW, REALLOC_HEAP,
                    1.2, 1.05),
    beside_jemalloc("traced", "traced heap, one thread", WINDOW, TRACED_HEAP, 2.5, 1),
    beside_jemalloc("traced-threads", "traced heap, two threads", TWO_THREADS, TRACED_HEAP, 2.5, 1),
    beside_jemalloc("traced-stacks", "traced heap, stacks of 16", WINDOW, STACKS_HEAP, 4, 2.5),
    beside_jemalloc("traced-table", "traced table, one thread", WINDOW, TRACED_TABLE, 3, 1.5),
    beside_jemalloc("traced-table-threads", "traced table, two threads", TWO_THREADS, TRACED_TABLE,
                    3, 1.5),
    beside_jemalloc("traced-table-stacks", "traced table, stacks of 16", WINDOW, STACKS_TABLE,
                    4, 2.5),
    Row("traced-bytes", "traced heap, extra for each block", once("resident", MILLION),
        TRACED_HEAP, (JEMALLOC,), kind="most", must=48, unit="bytes", less=WINDOW.size),
    Row("resident", "resident for each of ten million", RESIDENT, others=(SAFE_LIST,),
        kind="most", must=64 * 1.03, unit="bytes"),
    Row("trim", "returned by a trim", RESIDENT, others=(SAFE_LIST,), kind="least", must=90,
        unit="%", column=1),
    Row("audit", "leak audit of a million objects", once("audit", MILLION, 7), rivals=(),
        kind="most", must=10, unit="ms"),
    Row("audit-traced", "the same, traced, with sites", once("audit", MILLION, 3), TRACED_TABLE,
        rivals=(), kind="most", must=100, aim=30, unit="ms"),
    Row("slowest", "slowest allocation, growing to a million", once("slowest", MILLION),
        others=(SAFE_LIST,), kind="most", unit="us"),
]

COMPARE_AND_SWAP = Job("compare-and-swap", launches=1)


@dataclass(frozen=True)
class Series:
    """How a cost grows with one of a job's numbers."""
    name: str
    title: str
    axis: str
    jobs: dict[int, Job]
    peers: tuple[Peer, ...] = (TABLE, *MALLOCS)


def by_live_objects(workload: str) -> dict[int, Job]:
    return {10**power: replace(in_a_million(workload), live=10**power, launches=1, rounds=5)
            for power in range(3, 8)}


SERIES = [
    Series("grow-churn", "Churn by live objects, ns", "objects", by_live_objects("churn")),
    Series("grow-lookup", "Lookup by live objects, ns", "objects", by_live_objects("lookup")),
    # A slice is long enough for each thread to be preempted in it.
    Series("grow-threads", "Window of 64 by threads, ns of one core", "threads",
           {count: replace(WINDOW, threads=count, launches=1, rounds=3, slice_ms=3 * count)
            for count in (1, 2, 4, 8, 16, 32, 64)}, (TABLE, *MALLOCS, SAFE_LIST)),
    Series("grow-size", "Window of 64 by object size, ns", "bytes",
           {size: replace(WINDOW, size=size, launches=3, rounds=7)
            for size in (16, 64, 256, 1024, 4096)}, (TABLE, *MALLOCS, SAFE_LIST)),
]
