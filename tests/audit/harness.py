"""Builds MPI programs, runs them under haft on this machine's loopback, and reads the report."""
import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Optional, Sequence

import mpis

HERE = Path(__file__).resolve().parent
FINDINGS_STATUS = 23
NOT_AUDITED_STATUS = 125

Finished = subprocess.CompletedProcess[str]
Place = tuple[str, str, str, int]  # problem, kind, file name, line


def run(command: Sequence[object], folder: Path, settings: Optional[dict[str, str]] = None,
        seconds: int = 200) -> Finished:
    """Ranks busy-wait, so the launcher is asked to end them before it is killed."""
    return subprocess.run(["timeout", "-k", "5", str(seconds), *map(str, command)], cwd=folder,
                          env=os.environ | mpis.SETTINGS | (settings or {}), text=True,
                          errors="replace", stdin=subprocess.DEVNULL, capture_output=True)


def launcher(mpi: str, ranks: int) -> list[str]:
    known = mpis.KNOWN[mpi]
    return [*(["env", *known.settings] if known.settings else []),
            *([*known.launcher, "-n", str(ranks)] if ranks else [])]


def build(mpi: str, source: Path, folder: Path, *flags: object, name: str = "program") -> Path:
    known = mpis.KNOWN[mpi]
    done = run([*known.compilers[source.suffix], "-g", "-O1", "-pthread", f"-I{HERE}", "-o", name,
                source, *flags, *known.link], folder)
    if done.returncode:
        raise AssertionError(f"{source.name} does not compile:\n{done.stderr}")
    return folder / name


def place_of(problem: str, entry: dict[str, Any]) -> Place:
    site = entry.get("site") or {}
    return (problem, entry.get("kind", "memory"), Path(site.get("file") or "?").name,
            site.get("line") or 0)


@dataclass
class Audit:
    job: Finished
    report: dict[str, Any]

    def places(self, key: str = "findings") -> dict[Place, int]:
        """The count for each problem, kind, file name and line."""
        counts: dict[Place, int] = {}
        for each in self.report.get(key, []):
            place = place_of(each["problem"] if key == "findings" else key, each)
            counts[place] = counts.get(place, 0) + each["count"]
        return counts

    def output(self) -> str:
        return f"status {self.job.returncode}\n{self.job.stdout}{self.job.stderr}"


def audit(haft: Path, mpi: str, command: Sequence[object], folder: Path, ranks: int = 2,
          options: Sequence[str] = (), settings: Optional[dict[str, str]] = None,
          seconds: int = 200) -> Audit:
    """Runs `haft run` around the launcher."""
    job = run([haft, "run", "--out", "out", *options, "--", *launcher(mpi, ranks), *command],
              folder, settings, seconds)
    report = run([haft, "report", "--format", "json", "out"], folder)
    return Audit(job, json.loads(report.stdout or "{}"))


def marks(source: Path) -> dict[Place, Optional[int]]:
    """Lines marked `EXPECT: problem kind`, and the job's count where ` x COUNT` follows."""
    return {(mark[1], mark[2], source.name, number): int(mark[3]) if mark[3] else None
            for number, line in enumerate(source.read_text().splitlines(), 1)
            for mark in re.finditer(r"EXPECT: ([a-z-]+) ([a-z-]+)(?: x (\d+))?", line)}


def differences(wanted: dict[Place, Optional[int]], found: dict[Place, int]) -> list[str]:
    def name(place: Place) -> str:
        return "{} {} at {}:{}".format(*place)

    return ([f"missed {name(place)}" for place in wanted if place not in found]
            + [f"false {name(place)}" for place in found if place not in wanted]
            + [f"{found[place]} in place of {count} {name(place)}"
               for place, count in wanted.items()
               if place in found and count not in (None, found[place])])


def xdlu(mpi: str) -> Optional[Path]:
    """ScaLAPACK's LU test, from Debian's scalapack-mpi-test."""
    return next(Path("/usr/lib").glob(f"*/scalapack/{mpi}-tests/xdlu"), None)


def write_lu_input(folder: Path, rows: list[int], columns: list[int], blocks: list[int],
                   right_sides: list[int], right_side_blocks: list[int], refine: bool) -> None:
    """Each combination is solved on two grids of two processes.

    ScaLAPACK 2.2.1's refinement branches on an uninitialised value, in pdlacon, and with large
    matrices sometimes deadlocks, audited or not.
    """
    def counted(*lists: list[int]) -> list[str]:
        return [str(len(lists[0])), *(" ".join(map(str, each)) for each in lists)]

    lines = ["'LU'", "'MPI'", "'LU.out'", "6", *counted(rows, columns), *counted(blocks),
             *counted(right_sides), *counted(right_side_blocks), *counted([1, 2], [2, 1]), "1.0",
             "T" if refine else "F"]
    (folder / "LU.dat").write_text("\n".join(lines) + "\n")


def lu_results(output: str) -> list[list[str]]:
    """xdlu's lines of results, without their times."""
    return [line.split()[:8] + line.split()[-1:] for line in output.splitlines()
            if line.startswith("WALL")]
