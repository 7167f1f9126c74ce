#!/usr/bin/env python3
"""Runs one program of cases/ under haft, and compares the report with the program's own marks.

usage: case.py HAFT MPI CASE [COMPILER FLAG...]

A guilty line is marked `EXPECT: problem kind`. The opening comment may also say:
  RANKS: N          the default is 2; 0 is one process and no launcher
  FLAGS: ...        for the compiler
  SETTING: NAME=V   for the environment
  ENDS BADLY        MPI aborts the job; else it must run to its end, its own checks passed
A case with no mark must be silent, and print what it prints without haft.
"""
import re
import sys
import tempfile
from pathlib import Path

import harness


def faults(haft: Path, mpi: str, case: Path, folder: Path) -> list[str]:
    text = case.read_text()
    ranks = int((re.findall(r"RANKS: (\d+)", text) or [2])[0])
    flags = " ".join(re.findall(r"FLAGS: ([^*\n]*)", text)).split() + sys.argv[4:]
    settings = dict(re.findall(r"SETTING: (\w+)=(\S+)", text))
    # Debian's mpi4py is for Debian's interpreter.
    command = (["/usr/bin/python3", case] if case.suffix == ".py"
               else [harness.build(mpi, case, folder, *flags)])

    result = harness.audit(haft, mpi, command, folder, ranks, settings=settings)
    wanted = harness.marks(case)
    wrong = harness.differences(wanted, result.places())
    status = result.job.returncode
    if "ENDS BADLY" in text:
        if status in (0, harness.FINDINGS_STATUS, 124):
            wrong.append("the job should have been aborted")
    elif status != (harness.FINDINGS_STATUS if wanted else 0):
        wrong.append("wrong status")
    if not wanted:
        plain = harness.run([*harness.launcher(mpi, ranks), *command], folder, settings)
        if plain.returncode or plain.stdout != result.job.stdout:
            wrong.append(f"without haft: status {plain.returncode}\n{plain.stdout}{plain.stderr}")
        if re.search(r"^haft", result.job.stderr, re.MULTILINE):
            wrong.append("a clean run was not silent")
    return wrong + [result.output()] if wrong else []


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit("\n".join(faults(Path(sys.argv[1]).resolve(), sys.argv[2],
                                  Path(sys.argv[3]).resolve(), Path(scratch))) or None)
