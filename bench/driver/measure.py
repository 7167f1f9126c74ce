"""Runs one job on several peers, interleaved, and summarises the samples.

Sample n of every peer comes from the same few milliseconds. A ratio is therefore taken round by
round, where the machine's drift cancels, and only then summarised.
"""
import contextlib
import os
import random
import statistics
import subprocess
from dataclasses import dataclass

from .peers import Failure, Peer, environment_of, worker_of

WINDOW = 64
Samples = dict[Peer, list[list[float]]]


@dataclass(frozen=True)
class Job:
    workload: str
    live: int = WINDOW
    size: int = 56
    threads: int = 1
    # Fresh processes for each peer: addresses and physical pages differ from one to the next.
    launches: int = 7
    # Slices in each launch; 0 for a workload that measures once in a process.
    rounds: int = 15
    slice_ms: float = 3

    def command(self, peer: Peer) -> list[str]:
        return [str(worker_of(peer)), self.workload,
                *map(str, (self.live, self.size, self.threads))]


class Worker:
    def __init__(self, peer: Peer, job: Job):
        self.peer, self.job = peer, job
        self.process = subprocess.Popen(job.command(peer), env=environment_of(peer), text=True,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=1)
        self.count = 100 * WINDOW
        self.answer()

    def answer(self) -> str:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            raise Failure(f"{self.peer.name} ended with status {self.process.wait()} in "
                          f"{' '.join(self.job.command(self.peer))}")
        return line

    def sample(self) -> list[float]:
        print(self.count, file=self.process.stdin)
        return [float(word) for word in self.answer().split()]

    def fit_slice(self) -> None:
        threads_a_core = max(1, self.job.threads / len(os.sched_getaffinity(0)))
        for _ in range(2):
            count = self.job.slice_ms * 1e6 / threads_a_core / self.sample()[0]
            self.count = WINDOW * max(1, round(count / WINDOW))

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()


def measure(job: Job, peers: tuple[Peer, ...]) -> Samples:
    samples: Samples = {peer: [] for peer in peers}
    order = random.Random(1)
    for _ in range(job.launches):
        if job.rounds == 0:
            for peer in order.sample(peers, len(peers)):
                with contextlib.closing(Worker(peer, job)) as worker:
                    samples[peer].append(worker.sample())
            continue
        with contextlib.ExitStack() as stack:
            workers = [stack.enter_context(contextlib.closing(Worker(peer, job))) for peer in peers]
            for worker in workers:
                worker.fit_slice()
            for _ in range(job.rounds):
                for worker in order.sample(workers, len(workers)):
                    samples[worker.peer].append(worker.sample())
    return samples


def summary(values: list[float]) -> dict[str, float]:
    quartiles = statistics.quantiles(values, method="inclusive") if values[1:] else values * 3
    return {key: round(value, 4) for key, value in zip(("low", "median", "high"), quartiles)}
