#!/usr/bin/env python3
"""Runs real programs under haft record and both modes of --heap. Each must print what it prints
without haft, and have no finding but those listed here as true. Where Memcheck takes less than a
minute, it must have lost at least the bytes that haft calls lost. Takes several minutes.

usage: applications.py HAFT [NAME...]
"""
import re
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Optional, Sequence

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))
import harness  # noqa: E402
import mpis  # noqa: E402

INPUTS = HERE / "inputs"
CACHE = Path(mpis.KNOWN["mpich5-apps"].python).parents[2]
NUMPY = """import numpy as np
a = np.random.default_rng(1).random((300, 300))
print(np.linalg.solve(a, a[0]).round(6)[:3], np.fft.fft(a).sum().round(3), np.zeros(10**9)[-1])"""
GIT = ("git init -q r && cd r && cp -r {0} . && git add . && git -c user.name=a -c user.email=a@b "
       "commit -qm a && git gc -q && git ls-tree -r HEAD; rm -rf ../r")
SETTINGS = {"OMP_NUM_THREADS": "1", "GMX_MAXBACKUP": "-1"}
MEMCHECK = ["valgrind", "--undef-value-errors=no", "--smc-check=all-non-file",
            "--trace-children=yes"]


@dataclass
class Job:
    name: str
    command: Sequence[object]
    mpi: str = "mpich"
    ranks: int = 0
    leaks: Optional[dict[str, int]] = None  # findings by kind under --heap; None for any number
    results: str = r".+"  # the lines of its output that must not change
    log: str = ""  # a file that has those lines, if the standard output has not
    prepare: str = ""
    memcheck: bool = False


JOBS = [
    Job("gcc", ["g++", "-O1", "-w", "-S", "-o", "-", HERE / "programs/faulty.cpp"]),
    Job("git", ["sh", "-c", GIT.format(HERE / "programs")], leaks={}),
    Job("git log", ["git", "-C", HERE, "log", "-3", "--stat"]),
    Job("NumPy", ["/usr/bin/python3", "-c", NUMPY], leaks={}),
    Job("LAMMPS", ["lmp", "-log", "none", "-in", HERE.parents[2] / "bench/melt.lammps"], "openmpi",
        2, {}, r"^[ \d.e+-]+$"),
    *(Job(f"petsc4py on {mpi}",
          [mpis.KNOWN[mpi].python, HERE.parent / "applications/petsc_solve.py"], mpi, 2, {})
      for mpi in ("mpich5-apps", "openmpi5-apps")),
    # It loses its domain decomposition, which holds the blocks of 40 lines, and three small arrays.
    Job("GROMACS", ["gmx", "-quiet", "mdrun", "-nt", "1", "-reprod"], log="md.log",
        leaks={"memory": 2}, results=r"^(?: +-?\d\.\d{5}e[+-]\d\d)+$", memcheck=True,
        prepare=f"""set -e; gmx solvate -cs spc216 -box 1.9 -o conf.gro
                    (cat {INPUTS}/water.top; echo SOL $(grep -c OW conf.gro)) > topol.top
                    gmx grompp -f {INPUTS}/water.mdp"""),
    # It leaves its own communicators, and those of four calls in BLACS.
    Job("Quantum ESPRESSO", ["pw.x", "-in", INPUTS / "silicon.in"], "openmpi", 1, {"comm": 5},
        r"^!.*", memcheck=True),
    Job("PyTorch", [CACHE / "torch/bin/python", INPUTS / "train.py"], leaks={}),
    Job("Julia", [CACHE / "julia/bin/julia", "--startup-file=no", INPUTS / "solve.jl"], leaks={},
        memcheck=True),
    Job("Java", ["java", "-Xmx64m", "Primes"], leaks={}, memcheck=True,
        prepare=f"javac -d . {INPUTS}/Primes.java"),
]


def lost_under_memcheck(job: Job, folder: Path) -> int:
    done = harness.run([*harness.launcher(job.mpi, job.ranks), *MEMCHECK, *job.command], folder,
                       SETTINGS, 600)
    return sum(int(number.replace(",", "")) for number in
               re.findall(r"(?:definitely|indirectly) lost: (\S+) bytes", done.stderr))


def lost_under_haft(result: harness.Audit) -> int:
    return int(result.report["heap"]["lost_by_runtimes_bytes"] + sum(
        part.get("bytes", 0) for each in result.report["findings"] if each["kind"] == "memory"
        for part in [each, *each["clues"]]))


def read_log(job: Job, folder: Path, done: harness.Finished) -> None:
    if job.log:
        done.stdout = (folder / job.log).read_text()


def objections(job: Job, mode: str, plain: harness.Finished, result: harness.Audit) -> list[str]:
    findings = result.report["findings"]
    kinds = [each["kind"] for each in findings]
    counts = {kind: kinds.count(kind) for kind in kinds}
    printed = [re.findall(job.results, each.stdout, re.MULTILINE) for each in (plain, result.job)]
    # A sample may miss leaks of memory, but must invent none.
    as_known = job.leaks is None or (counts == job.leaks if mode == "--heap" else all(
        count <= job.leaks.get(kind, 0) for kind, count in counts.items()))
    return [words for words, holds in (
        ("it fails by itself", plain.returncode == 0 and printed[0]),
        ("its results differ", printed[0] == printed[1]),
        ("a misuse is reported", all(each["problem"] == "leak" for each in findings)),
        (f"its leaks are not {job.leaks}", as_known),
        ("the status is wrong",
         result.job.returncode == (harness.FINDINGS_STATUS if findings else 0))) if not holds]


def is_only_observed(haft: Path, job: Job, folder: Path, plain: harness.Finished) -> bool:
    done = harness.run([haft, "record", "--out", "recorded", *harness.launcher(job.mpi, job.ranks),
                        *job.command], folder, SETTINGS)
    read_log(job, folder, done)
    printed = [re.findall(job.results, each.stdout, re.MULTILINE) for each in (plain, done)]
    said = [line for line in done.stderr.splitlines() if line.startswith("haft")]
    report = harness.run([haft, "report", "recorded"], folder)
    is_left_out = job.command[0] == "sh"  # a script of the system's small programs
    wrong = [words for words, holds in (
        ("its results differ", printed[0] == printed[1]),
        ("its status differs", done.returncode == plain.returncode),
        ("haft does not say two or three lines", len(said) in (2, 3) or is_left_out),
        ("the report fails", report.returncode == 0 or is_left_out)) if not holds]
    print(f"{job.name}, record: " + (f"FAILED: {'; '.join(wrong)}" if wrong else "ok"),
          *([done.stderr, report.stdout, report.stderr] if wrong else said), sep="\n", flush=True)
    return not wrong


def passes(haft: Path, job: Job, folder: Path) -> bool:
    prepared = harness.run(["sh", "-c", job.prepare], folder, SETTINGS)
    assert prepared.returncode == 0, prepared.stderr
    plain = harness.run([*harness.launcher(job.mpi, job.ranks), *job.command], folder, SETTINGS)
    read_log(job, folder, plain)
    good = is_only_observed(haft, job, folder, plain)
    for mode in ("--heap", "--heap=sample"):
        result = harness.audit(haft, job.mpi, job.command, folder, job.ranks, [mode], SETTINGS)
        read_log(job, folder, result.job)
        wrong = objections(job, mode, plain, result)
        said = f"{len(result.report['findings'])} findings"
        if job.memcheck and mode == "--heap":
            ours, memchecks = lost_under_haft(result), lost_under_memcheck(job, folder)
            said += f", {ours} bytes lost, {memchecks} under Memcheck"
            # What a virtual machine loses varies a little with the timing of its threads.
            wrong += ["Memcheck finds less"] if ours > 1.05 * memchecks else []
        print(f"{job.name}, {mode}: {said}: "
              + (f"FAILED: {'; '.join(wrong)}\n{result.output()}" if wrong else "ok"), flush=True)
        good = good and not wrong
    return good


def main(haft: Path, names: list[str]) -> int:
    unknown = set(names) - {job.name for job in JOBS}
    if unknown:
        sys.exit(f"There is no job {min(unknown)}. They are: {', '.join(j.name for j in JOBS)}")
    failed = 0
    for job in (job for job in JOBS if job.name in names or not names):
        if not shutil.which(str(job.command[0])):
            print(f"{job.name}: skipped, since {job.command[0]} is not installed")
            continue
        with tempfile.TemporaryDirectory() as folder:
            failed += not passes(haft, job, Path(folder))
    return int(failed > 0)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]).resolve(), sys.argv[2:]))
