#!/usr/bin/env python3
"""Holds the host's peak of real programs against the sum of their processes' Pss, sampled from
here, and checks that little of each rank's peak is left unexplained.

usage: hosts.py HAFT [NAME...]      (SHOW in the environment prints the reports)
"""
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))
import harness  # noqa: E402
import mpis  # noqa: E402

INPUTS = HERE / "inputs"
CACHE = Path(mpis.KNOWN["mpich5-apps"].python).parents[2]
SETTINGS = {"OMP_NUM_THREADS": "1"}
# Each has its MPI, its ranks and its command.
JOBS: dict[str, tuple[str, int, list[object]]] = {
    "LAMMPS": ("openmpi", 2, ["lmp", "-log", "none", "-in", INPUTS / "large_melt.lammps"]),
    "petsc4py": ("mpich5-apps", 2, [mpis.KNOWN["mpich5-apps"].python, INPUTS / "poisson.py"]),
    "PyTorch": ("mpich", 0, [CACHE / "torch/bin/python", INPUTS / "train_wide.py"]),
    "Quantum ESPRESSO": ("openmpi", 2, ["pw.x", "-in", INPUTS / "silicon_fine.in"]),
}


def text_of(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def descendants(pid: int) -> list[int]:
    try:
        threads = list(Path(f"/proc/{pid}/task").iterdir())
    except OSError:
        return []
    children = [int(word) for each in threads for word in text_of(each / "children").split()]
    return children + [each for child in children for each in descendants(child)]


def share_of(pid: int) -> int:
    return sum(1024 * int(line.split()[1]) for line in
               text_of(Path(f"/proc/{pid}/smaps_rollup")).splitlines() if line.startswith("Pss:"))


def processes_of(root: int, inside: bool) -> list[int]:
    """Inside a launcher, the job is what each haft has started."""
    pids = descendants(root)
    hafts = [pid for pid in pids if text_of(Path(f"/proc/{pid}/comm")) == "haft\n"]
    if inside:
        pids = [each for pid in hafts for each in descendants(pid)]
    return sorted(set(pids) - set(hafts))


def most_held(command: list[object], inside: bool, folder: Path) -> int:
    most = 0
    with subprocess.Popen(["timeout", "-k", "5", "300", *map(str, command)], cwd=folder,
                          env=os.environ | mpis.SETTINGS | SETTINGS, stdin=subprocess.DEVNULL,
                          stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
        while job.poll() is None:
            pids = processes_of(job.pid, inside)
            held = sum(map(share_of, pids))
            # The shares add up only while the same processes share.
            most = max(most, held if pids == processes_of(job.pid, inside) else 0)
            time.sleep(0.02)
    return most


def passes(haft: Path, name: str, way: str, folder: Path) -> bool:
    mpi, ranks, command = JOBS[name]
    launcher = harness.launcher(mpi, ranks)
    tool = [haft, *way.removesuffix(" inside").split(), "--out", "out", "--"]
    inside = way.endswith("inside")
    outside = most_held([*launcher, *tool, *command] if inside else [*tool, *launcher, *command],
                        inside, folder)
    report = json.loads(harness.run([haft, "report", "--format", "json", "out"], folder).stdout)
    [host] = report["hosts"]
    other = max(each["resident_at_peak"]["other"] / each["peak_resident_bytes"]
                for each in report["ranks"])
    error = host["peak_bytes"] / outside - 1
    good = abs(error) < 0.05 and other < 0.1 and not report["cut_short"]
    print(f"{name}, {way}: {host['peak_bytes'] >> 20} MiB, {error:+.1%} from the outside sum, "
          f"other {other:.1%}: {'ok' if good else 'FAILED'}", flush=True)
    if not good or "SHOW" in os.environ:
        print(harness.run([haft, "report", "out"], folder).stdout)
    return bool(good)


def main(haft: Path, names: list[str]) -> int:
    failed = 0
    for name in names or JOBS:
        if not shutil.which(str(JOBS[name][2][0])):
            print(f"{name}: skipped, since {JOBS[name][2][0]} is not installed")
            continue
        for way in "run --heap=sample", "run --heap inside", "record":
            with tempfile.TemporaryDirectory() as folder:
                failed += not passes(haft, name, way, Path(folder))
    return int(failed > 0)


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(JOBS):
        sys.exit(f"{__doc__}The names are: {', '.join(JOBS)}")
    sys.exit(main(Path(sys.argv[1]).resolve(), sys.argv[2:]))
