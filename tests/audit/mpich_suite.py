#!/usr/bin/env python3
"""Runs MPICH's own test programs under the auditor, on Debian's unchanged MPICH.

SOURCE is test/mpi in MPICH's source, and WORK a folder to build in. A program that fails under the
auditor is run again without. It is a fault if only that run passes, or if a finding is not among
those judged in mpich_suite.txt. Closes with a count of each outcome.
"""
import argparse
import collections
import os
import re
import shlex
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterator

import harness

FOLDERS = ("attr comm datatype errhan group info init mpi_t part pt2pt topo io rma coll spawn"
           " errors threads cxx f77 f90 f08").split()
# After these findings the program must still pass.
HARMLESS = ["leak", "overlap", "freed-while-pending", "changed-while-pending",
            "used-while-pending"]
# Without the auditor too, its first result is uninitialised, and so it passes only by chance.
UNRELIABLE = ["rma/get_acc_local"]


@dataclass
class Test:
    name: str  # folder/program
    ranks: int
    arguments: list[str] = field(default_factory=list)
    settings: dict[str, str] = field(default_factory=dict)


def configure(source: Path, work: Path) -> None:
    compilers = {"CC": "mpicc", "CXX": "mpicxx", "F77": "mpif77", "FC": "mpif90"}
    work.mkdir(parents=True, exist_ok=True)
    if not (work / "Makefile").exists():
        done = harness.run([source / "configure", "--disable-dependency-tracking",
                            "--disable-maintainer-mode", "MPIEXEC=mpiexec.mpich",
                            *(f"{prefix}{name}={compiler}.mpich" for prefix in ("", "MPI")
                              for name, compiler in compilers.items()),
                            *(f"{name}FLAGS=-g" for name in ("C", "CXX", "F", "FC"))],
                           work, seconds=1800)
        if done.returncode:
            sys.exit(done.stdout[-2000:] + done.stderr)
    # Outside MPICH's own build, configure leaves the f08 tests' helpers empty.
    harness.run(["make", "libmtest_f08.la", "am_libmtest_f08_la_OBJECTS=mtest_f08.lo"],
                work / "util")
    harness.build("mpich", harness.HERE / "mpi/programs/yield.c", work, "-shared", "-fPIC",
                  "-D_GNU_SOURCE", "-Wl,--as-needed", name="yield.so")


def listed(source: Path, work: Path, folder: str) -> Iterator[Test]:
    """The first line for each program, but for those that are meant to abort or known to fail."""
    lists = [base / folder / "testlist" for base in (work, source)]
    seen = set()
    for line in next((each for each in lists if each.exists()), Path(os.devnull)).open():
        program, *words = shlex.split(line.partition("#")[0]) or [""]
        if not program or program in seen or f"{folder}/{program}" in UNRELIABLE:
            continue
        seen.add(program)
        if (source / folder / program).is_dir():
            yield from listed(source, work, f"{folder}/{program}")
        elif not any(word.startswith(("xfail=", "resultTest=", "mem=")) for word in words):
            yield Test(f"{folder}/{program}", int(words[0]) if words else 2,
                       [word[4:] for word in words if word.startswith("arg=")],
                       dict(word[4:].split("=", 1) for word in words if word.startswith("env=")))


def judged() -> list[tuple[re.Pattern[str], str]]:
    rows = [line.split(None, 2) for line in (harness.HERE / "mpich_suite.txt").open()
            if line.strip() and not line.startswith("#")]
    return [(re.compile(place), problem) for place, problem, _ in rows]


def outcome(asked: argparse.Namespace, test: Test, patience: int = 1) -> str:
    work = asked.work
    folder, program = (work / test.name).parent, Path(test.name).name
    if harness.run(["make", program], folder).returncode:
        return "did not build"
    command = [f"./{program}", *test.arguments]
    settings = test.settings | {"LD_PRELOAD": str(work / "yield.so")}
    shutil.rmtree(folder / "out", ignore_errors=True)
    options = ["--buffers", "--heap"] if asked.buffers else []
    result = harness.audit(asked.haft, "mpich", command, folder, test.ranks, options, settings,
                           patience * asked.seconds)
    # --heap is there for the sizes of blocks; the tests do not mean to free them all.
    places = [place for place in result.places()
              if not (asked.buffers and place[:2] == ("leak", "memory"))]

    unjudged = False
    for problem, kind, file, line in sorted(places):
        place = f"{Path(test.name).parent}/{file}:{line}"
        known = any(pattern.fullmatch(place) and word == f"{problem}/{kind}"
                    for pattern, word in judged())
        print(f"  {test.name}: {place} {problem}/{kind}{'' if known else ' IS NOT JUDGED'}")
        unjudged |= not known
    if unjudged:
        return "FAULT: a finding that is not judged"
    if "no errors" in result.job.stdout.lower():
        return "passed, with findings" if places else "passed, silent"
    if any(problem not in HARMLESS for problem, *_ in places):
        return "stopped at a misuse"
    plain = harness.run([*harness.launcher("mpich", test.ranks), *command], folder, settings,
                        asked.seconds)
    if result.job.returncode == 124 and plain.returncode == 0 and patience == 1:
        # On a busy machine the limit may have fallen between the two.
        return outcome(asked, test, 4)
    if "no errors" in plain.stdout.lower():
        print(result.output()[:1500])
        return "FAULT: passes only without the auditor"
    return "too slow here" if plain.returncode == 124 else "fails without the auditor too"


def main(asked: argparse.Namespace) -> int:
    source, work = asked.source, asked.work
    configure(source, work)
    outcomes: collections.Counter[str] = collections.Counter()
    for name in asked.names or FOLDERS:
        folder = name if (source / name).is_dir() else str(Path(name).parent)
        for test in listed(source, work, folder):
            if name in (folder, test.name) and test.ranks <= asked.ranks:
                word = outcome(asked, test)
                outcomes[word] += 1
                if word != "passed, silent":
                    print(f"{test.name}: {word}", flush=True)
    print("; ".join(f"{count} {word}" for word, count in outcomes.most_common()))
    return int(not outcomes or any(word.startswith("FAULT") for word in outcomes))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for each in ("haft", "source", "work"):
        parser.add_argument(each, metavar=each.upper(), type=lambda text: Path(text).resolve())
    parser.add_argument("names", nargs="*", metavar="FOLDER[/PROGRAM]")
    parser.add_argument("--buffers", action="store_true", help="run with --buffers --heap")
    parser.add_argument("--ranks", type=int, default=sys.maxsize, help="leave out larger tests")
    parser.add_argument("--seconds", type=int, default=15, help="the limit for each test")
    sys.exit(main(parser.parse_intermixed_args()))
