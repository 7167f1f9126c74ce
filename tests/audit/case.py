#!/usr/bin/env python3
"""Runs MPI programs under haft, and compares each report with the program's own marks.

usage: case.py HAFT MPI CASE... [-k WORD]

A folder stands for every case in it, or with -k for those with WORD in their name. mpis.py names
the MPIs.

A guilty line is marked `EXPECT: problem kind`, perhaps followed by ` x COUNT`. The problem `growth`
asks for the line under "growth" and `peak` for the first of the heap's peak; neither is a finding.
Nor are `read` and `written`, which ask for a clue of that role in a finding of that kind.
The opening comment may also say:
  RANKS: N          the default is 2; 0 is one process and no launcher
  RUN: ...          flags for haft run
  FLAGS: ...        for the compiler
  VARIANTS: A B     the case is built and run with each of these macros
  SETTING: NAME=V   for the environment
  ONLY: A B         for these MPIs, or those with these ABIs (abi-mpich, abi-openmpi, abi-standard)
  NOT: A B          for all but these
  NEEDS: NAME       left out on an MPI that lacks this function
  NEEDS WATCHPOINTS left out where the report says that the system has none
  ENDS BADLY        the job is aborted or killed; else it must run to its end, its own checks passed
A case with no mark must print what it prints without haft, and without RUN must be silent.
"""
import argparse
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import Optional

import harness
import mpis

HINTS = ("growth", "peak", "read", "written")


def words(text: str, name: str) -> list[str]:
    return " ".join(re.findall(rf"\b{name}: ((?:(?!\b[A-Z]+: )[^*\n\"])*)", text)).split()


def applies(mpi: str, case: Path) -> bool:
    known, text = mpis.KNOWN[mpi], case.read_text()
    names = {mpi, f"abi-{known.abi}"}
    has_language = known.python if case.suffix == ".py" else case.suffix in known.compilers
    return bool(has_language and names & set(words(text, "ONLY") or names)
                and not names & set(words(text, "NOT")))


def hints(result: harness.Audit) -> set[harness.Place]:
    first_at_peak = result.report.get("heap", {}).get("at_peak", [])[:1]
    return ({harness.place_of("growth", each) for each in result.report.get("growth", [])}
            | {harness.place_of("peak", each) for each in first_at_peak}
            | {harness.place_of(clue["role"], clue | {"kind": each["kind"]})
               for each in result.report.get("findings", []) for clue in each["clues"]})


def faults(haft: Path, mpi: str, case: Path, macro: str, folder: Path) -> Optional[list[str]]:
    """What is wrong with haft's result; None if this MPI lacks what the case needs."""
    text = case.read_text()
    ranks = int((words(text, "RANKS") or [2])[0])
    options = words(text, "RUN")
    settings = dict(re.findall(r"SETTING: (\w+)=(\S+)", text))
    flags = words(text, "FLAGS") + ([f"-D{macro}"] if macro else [])
    try:
        command = ([mpis.KNOWN[mpi].python, case] if case.suffix == ".py"
                   else [harness.build(mpi, case, folder, *flags)])
    except AssertionError as error:
        return None if any(name in str(error) for name in words(text, "NEEDS")) else [str(error)]

    result = harness.audit(haft, mpi, command, folder, ranks, options, settings)
    if "NEEDS WATCHPOINTS" in text and "only watchpoints see" in result.job.stderr:
        return None
    marks = harness.marks(case)
    wanted = {place: count for place, count in marks.items() if place[0] not in HINTS}
    wrong = harness.differences(wanted, result.places())
    wrong += harness.differences(dict.fromkeys(marks.keys() - wanted - hints(result)), {})
    status = result.job.returncode
    if "ENDS BADLY" in text:
        if status in (0, harness.FINDINGS_STATUS, 124):
            wrong.append("the job should have been aborted")
    elif status != (harness.FINDINGS_STATUS if wanted else 0):
        wrong.append("wrong status")
    if not marks:
        plain = harness.run([*harness.launcher(mpi, ranks), *command], folder, settings)
        if plain.returncode or plain.stdout != result.job.stdout:
            wrong.append(f"without haft: status {plain.returncode}\n{plain.stdout}{plain.stderr}")
        if not options and re.search(r"^haft", result.job.stderr, re.MULTILINE):
            wrong.append("a clean run was not silent")
    return wrong + [result.output()] if wrong else []


def main(haft: Path, mpi: str, paths: list[Path], word: str) -> int:
    mpis.require(mpi)
    cases = [case for path in paths
             for case in (sorted(path.iterdir()) if path.is_dir() else [path])
             if word in case.name and case.suffix in (*mpis.WRAPPERS, ".py") and applies(mpi, case)]
    passed = failed = 0
    for case in cases:
        for macro in words(case.read_text(), "VARIANTS") or [""]:
            started = time.monotonic()
            with tempfile.TemporaryDirectory() as scratch:
                wrong = faults(haft, mpi, case, macro, Path(scratch))
            passed += wrong == []
            failed += bool(wrong)
            verdict = "left out" if wrong is None else "FAILED" if wrong else "ok"
            seconds = time.monotonic() - started
            print(f"{case.name} {macro}".strip() + f" ({seconds:.1f} s): {verdict}", *wrong or [],
                  sep="\n", flush=True)
    print(f"{mpi}: {passed} passed, {failed} failed")
    return int(failed > 0 or not passed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("haft", type=Path)
    parser.add_argument("mpi")
    parser.add_argument("cases", type=Path, nargs="+")
    parser.add_argument("-k", default="")
    given = parser.parse_args()
    sys.exit(main(given.haft.resolve(), given.mpi, [each.resolve() for each in given.cases],
                  given.k))
