#!/usr/bin/env python3
"""Usage: tests/host/branches.py BUILD

Counts the branches that the tests took in a coverage build, and lists the lines with one that none
took. Fails if the library, the auditor or the command is below its floor.

gcov counts a branch again in each place that it is inlined. Here it counts once, and is taken if
any copy is. The branches inside uthash's macros are not the project's, and are left out.
"""
import collections
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# part: its folders, and the least percentage of its branches that must be taken
PARTS = {
    "library": ("valgrind base finding finalize trmem handlemem mpit procinfo runtime", 90),
    "auditor": ("audit", 75),
    "command": ("cli", 75),
}
PART_OF = {folder: part for part, (folders, _) in PARTS.items() for folder in folders.split()}
UTHASH = re.compile(r"\b(HASH|DL|LL)_[A-Z_]+\(")


def part_of(name):
    """None for a test, and for a file that the build made."""
    return PART_OF.get(name.split("/")[0])


def branches(build, data):
    """For each line of the project in one object, its place and its branches' counts."""
    report = subprocess.run(["gcov", "--stdout", "--json-format", "--branch-probabilities", data],
                            capture_output=True, check=True).stdout
    for file in json.loads(report)["files"]:
        name = os.path.relpath(build / file["file"], ROOT)
        for line in file["lines"]:
            if line["branches"] and part_of(name):
                yield (name, line["line_number"]), [each["count"] for each in line["branches"]]


def widths(build):
    """How many branches each line has when nothing is inlined."""
    commands = {}
    for each in json.loads((build / "compile_commands.json").read_text()):
        commands.setdefault(os.path.relpath(build / each["file"], ROOT), each["command"])
    found = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in filter(part_of, commands):
            words = shlex.split(commands[name])
            words[words.index("-o") + 1] = words[words.index("-MF") + 1] = f"{scratch}/plain.s"
            subprocess.run([*words, "-S", "-w", "-fno-inline", "-Dalways_inline="], cwd=build,
                           check=True)
            found.update((place, len(counts))
                         for place, counts in branches(build, f"{scratch}/plain.gcno"))
    return found


def main(build):
    width_of, taken = widths(build), collections.defaultdict(set)
    # Also of objects that no test ran, whose branches all count as missed.
    for notes in build.rglob("*.gcno"):
        for place, counts in branches(build, notes):
            width = width_of.setdefault(place, len(counts))
            if len(counts) % width == 0:
                taken[place] |= {index % width for index, count in enumerate(counts) if count}

    total, missed = collections.Counter(), collections.Counter()
    for (name, number), width in sorted(width_of.items()):
        if UTHASH.search((ROOT / name).read_text().splitlines()[number - 1]):
            continue
        lacking = width - len(taken[name, number])
        total[part_of(name)] += width
        missed[part_of(name)] += lacking
        if lacking:
            print(f"{name}:{number}: {lacking} of {width} not taken")
    status = 0
    for part, (_, floor) in PARTS.items():
        share = 100 - 100 * missed[part] / total[part]
        print(f"{part}: {share:.1f}% of {total[part]} branches were taken; the floor is {floor}%",
              file=sys.stderr)
        status |= share < floor
    return status


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]).resolve()))
