#!/usr/bin/env python3
"""Usage: tests/host/branches.py BUILD PERCENT

Counts the library's branches that the tests took in a coverage build, lists the lines with one that
none took, and fails below PERCENT.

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
LIBRARY = re.compile(r"(valgrind|base|finding|finalize|trmem|handlemem|mpit|procinfo|runtime)/")
UTHASH = re.compile(r"\b(HASH|DL|LL)_[A-Z_]+\(")


def branches(build, data):
    """For each line of the library in one object, its place and its branches' counts."""
    report = subprocess.run(["gcov", "--stdout", "--json-format", "--branch-probabilities", data],
                            capture_output=True, check=True).stdout
    for file in json.loads(report)["files"]:
        name = os.path.relpath(build / file["file"], ROOT)
        for line in file["lines"]:
            if line["branches"] and LIBRARY.match(name):
                yield (name, line["line_number"]), [each["count"] for each in line["branches"]]


def widths(build):
    """How many branches each line has when nothing is inlined."""
    commands = {}
    for each in json.loads((build / "compile_commands.json").read_text()):
        commands.setdefault(os.path.relpath(build / each["file"], ROOT), each["command"])
    found = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in filter(LIBRARY.match, commands):
            words = shlex.split(commands[name])
            words[words.index("-o") + 1] = words[words.index("-MF") + 1] = f"{scratch}/plain.s"
            subprocess.run([*words, "-S", "-w", "-Dalways_inline="], cwd=build, check=True)
            found.update((place, len(counts))
                         for place, counts in branches(build, f"{scratch}/plain.gcno"))
    return found


def main(build, percent):
    width_of, taken = widths(build), collections.defaultdict(set)
    # Also of objects that no test ran, whose branches all count as missed.
    for notes in build.rglob("*.gcno"):
        for place, counts in branches(build, notes):
            width = width_of.setdefault(place, len(counts))
            if len(counts) % width == 0:
                taken[place] |= {index % width for index, count in enumerate(counts) if count}

    total = missed = 0
    for (name, number), width in sorted(width_of.items()):
        if UTHASH.search((ROOT / name).read_text().splitlines()[number - 1]):
            continue
        lacking = width - len(taken[name, number])
        total, missed = total + width, missed + lacking
        if lacking:
            print(f"{name}:{number}: {lacking} of {width} not taken")
    share = 100 * (total - missed) / total
    print(f"{total - missed} of {total} branches were taken: {share:.1f}%", file=sys.stderr)
    return int(share < percent)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]).resolve(), float(sys.argv[2])))
