"""Turns rows and series into the records of the JSON file, from which all else is made."""
import datetime
import functools
import os
import platform
import re
import statistics
from dataclasses import replace
from pathlib import Path
from typing import Any

from .measure import Job, Samples, measure, summary
from .peers import COMPILER, GLIBC, Peer, is_available, output_of
from .rows import COMPARE_AND_SWAP, Row, Series

Record = dict[str, Any]
# Under their names in Debian 12, and in later releases.
PEER_PACKAGES = ["libc6", "libjemalloc2", "libmimalloc2.0", "libmimalloc3", "libtcmalloc-minimal4",
                 "libtcmalloc-minimal4t64", "libopenmpi3", "libopenmpi40"]


@functools.cache
def samples_of(job: Job, peers: tuple[Peer, ...], quick: bool) -> Samples:
    if quick:
        job = replace(job, launches=min(job.launches, 2), rounds=min(job.rounds, 5))
    return measure(job, tuple(filter(is_available, peers)))


def without_drift(values: dict[Peer, list[float]], subject: Peer) -> dict[Peer, list[float]]:
    """Scales the peers of each round as if haft had taken its median time in it. The ratio of two
    medians is then the median of the rounds' ratios."""
    usual = statistics.median(values[subject])
    return {peer: figures if peer == subject else
            [figure * usual / ours for figure, ours in zip(figures, values[subject])]
            for peer, figures in values.items()}


def judge(row: Row, values: dict[Peer, list[float]]) -> Record:
    higher_wins = row.kind in ("speed", "least")
    is_ratio = row.kind in ("speed", "cost")
    if is_ratio:
        values = without_drift(values, row.subject)
    rivals = sorted(row.rivals, key=lambda peer: statistics.median(values[peer]),
                    reverse=row.kind == "least")
    scores = values[row.subject]
    if is_ratio:
        ours = statistics.median(scores)
        scores = [theirs / ours if higher_wins else ours / theirs for theirs in values[rivals[0]]]
    score = summary(scores)

    def reaches(target: float | None) -> bool | None:
        if target is None:
            return None
        return score["median"] >= target if higher_wins else score["median"] <= target

    return {"name": row.name, "title": row.title, "unit": row.unit, "kind": row.kind,
            "subject": row.subject.name, "rival": rivals[0].name if rivals else None,
            "score": score, "must": row.must, "must_met": reaches(row.must),
            "aim": row.aim, "aim_met": reaches(row.aim),
            "peers": {peer.name: summary(figures) for peer, figures in values.items()}}


def row_record(row: Row, quick: bool) -> Record:
    return judge(row, {peer: [sample[row.column] - row.less for sample in samples]
                       for peer, samples in samples_of(row.job, row.peers, quick).items()})


def series_record(series: Series, quick: bool) -> Record:
    return {"name": series.name, "title": series.title, "axis": series.axis, "points": [
        {"at": at, "peers": {peer.name: summary([sample[0] for sample in samples])
                             for peer, samples in samples_of(job, series.peers, quick).items()}}
        for at, job in series.jobs.items()]}


def toolchain() -> str:
    return f"{output_of(*COMPILER, '--version').splitlines()[0]}, {platform.machine()}"


def machine_record() -> Record:
    processor = dict(re.findall(r"(?m)^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text()))
    swaps = measure(COMPARE_AND_SWAP, (GLIBC,))[GLIBC]
    versions = output_of("sh", "-c", f"dpkg-query -W {' '.join(PEER_PACKAGES)} 2>&- || true")
    return {"date": datetime.date.today().isoformat(),
            "processor": ", ".join(f"{label}{processor[key]}" for key, label in (
                ("model name", ""), ("cpu family", "family "), ("model", "model "))
                if key in processor) or platform.machine(),
            "virtual": "hypervisor" in processor.get("flags", ""),
            "cores": len(os.sched_getaffinity(0)),
            "toolchain": toolchain(),
            "packages": dict(re.findall(r"(?m)^([^:\t]+)\S*\t(.+)$", versions)),
            "compare_and_swap_ns": summary([sample[0] for sample in swaps])}
