#!/usr/bin/env python3
"""Runs real programs under both modes of --heap: each must print what it prints without haft, and
have no finding but those listed here as true. Takes a few minutes.

usage: applications.py HAFT
"""
import re
import shutil
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))
import harness  # noqa: E402
import mpis  # noqa: E402

NUMPY = """import numpy as np
a = np.random.default_rng(1).random((300, 300))
print(np.linalg.solve(a, a[0]).round(6)[:3], np.fft.fft(a).sum().round(3), np.zeros(10**9)[-1])"""
GIT = ("git init -q r && cd r && cp -r {0} . && git add . && git -c user.name=a -c user.email=a@b "
       "commit -qm a && git gc -q && git ls-tree -r HEAD; rm -rf ../r")


def jobs() -> list[tuple[str, str, int, list[object], bool]]:
    """Name, MPI, ranks, command, and whether it is known to leave blocks to its exit."""
    found: list[tuple[str, str, int, list[object], bool]] = [
        ("gcc", "mpich", 0, ["g++", "-O1", "-w", "-S", "-o", "-", HERE / "programs/faulty.cpp"],
         True),
        ("git", "mpich", 0, ["sh", "-c", GIT.format(HERE / "programs")], False),
        ("git log", "mpich", 0, ["git", "-C", HERE, "log", "-3", "--stat"], True),
        ("NumPy", "mpich", 0, ["/usr/bin/python3", "-c", NUMPY], False)]
    if shutil.which("lmp"):
        found.append(("LAMMPS", "openmpi", 2,
                      ["lmp", "-log", "none", "-in", HERE.parents[2] / "bench/melt.lammps"], False))
    for mpi in ("mpich5-apps", "openmpi5-apps"):
        python = mpis.KNOWN[mpi].python
        if Path(python).exists():
            found.append((f"petsc4py on {mpi}", mpi, 2,
                          [python, HERE.parent / "applications/petsc_solve.py"], False))
    return found


def results(output: str) -> str:
    """Without LAMMPS's timings."""
    return re.split(r"Loop time", re.sub(r".*CPU =.*", "", output))[0]


def main(haft: Path, folder: Path) -> int:
    failed = 0
    for name, mpi, ranks, command, may_leak in jobs():
        plain = harness.run([*harness.launcher(mpi, ranks), *command], folder)
        for mode in ("--heap", "--heap=sample"):
            result = harness.audit(haft, mpi, command, folder, ranks, [mode])
            wrong = [place for place in result.places() if place[0] != "leak" or not may_leak]
            status = harness.FINDINGS_STATUS if result.places() else 0
            good = (plain.returncode == 0 and not wrong and result.job.returncode == status
                    and results(result.job.stdout) == results(plain.stdout))
            print(f"{name}, {mode}: {len(result.places())} findings: "
                  + ("ok" if good else f"FAILED\n{result.output()}"), flush=True)
            failed += not good
    return int(failed > 0)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(sys.argv[1]).resolve(), Path(scratch)))
