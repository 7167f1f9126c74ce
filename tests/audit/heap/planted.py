#!/usr/bin/env python3
"""Plants one bad access in each of many random programs, and compares haft with Memcheck.

usage: planted.py HAFT FIRST_SEED COUNT [--keep FOLDER] [--percent N]

A program has up to ten arrays of any type and size. Some last the whole run, and the others are
taken afresh in each step. The mistake is made in every step, only in the later ones, or just once.
It fails if haft reports anything that Memcheck does not, or names too few at Memcheck's line.
"""
import argparse
import random
import re
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

import harness

STEPS = 60
TYPES = {"char": 1, "short": 2, "int": 4, "float": 4, "long": 8, "double": 8}
TAKE = ("malloc({bytes})", "calloc({count}, sizeof({type}))", "realloc(malloc(1), {bytes})",
        "aligned(64, {bytes})")
# Without unrolling its lines are exact, and with wide red zones it sees a whole row away.
MEMCHECK = ["valgrind", "-q", "--vex-iropt-unroll-thresh=0", "--redzone-size=4096",
            "--freelist-vol=100000000", "--undef-value-errors=no"]
OPENING = """#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static volatile double total;
static volatile long zero;
static int step;
static void *aligned(size_t to, size_t bytes) { void *p; posix_memalign(&p, to, bytes); return p; }
static void work(void) { for (int i = 0; i < 60000; i++) zero += 0; }
"""


@dataclass
class Array:
    name: str
    type: str
    rows: int
    columns: int
    take: str
    lasts: bool

    @property
    def count(self) -> int:
        return self.rows * self.columns

    def allocation(self) -> str:
        call = self.take.format(bytes=self.count * TYPES[self.type], count=self.count,
                                type=self.type)
        return f"{self.name} = {call};\nmemset({self.name}, 0, {self.count} * sizeof({self.type}));"


@dataclass
class Mistake:
    array: Array
    where: str
    writes: bool
    when: str
    in_thread: bool

    def problem(self) -> str:
        if not self.writes:
            return "invalid-read"
        return ("write-after-free" if self.where == "freed"
                else "overrun" if "past" in self.where else "underrun")


def random_array(chance: random.Random, number: int) -> Array:
    most = chance.choice((4, 12, 40, 120))
    return Array(f"a{number}", chance.choice(list(TYPES)), chance.randint(1, most),
                 chance.randint(2, most), chance.choices(TAKE, (5, 3, 1, 1))[0],
                 chance.random() < 0.6)


def bad_function(chance: random.Random, mistake: Mistake) -> str:
    array = mistake.array
    column = chance.randrange(array.columns)
    first, end = {"one past": (0, array.count + 1), "one before": (-1, array.count),
                  "row past": (array.count + column, array.count + array.columns),
                  "row before": (-array.columns, -column),
                  "freed": (column, array.count)}[mistake.where]
    access = f"{array.name}[i] = 1;" if mistake.writes else f"sum += {array.name}[i];"
    return (f"__attribute__((noinline)) static void *bad(void *unused) {{\ndouble sum = 0;\n"
            f"for (long i = {first} + zero, end = {end} + zero; i < end; i++)\n"
            f"{access}\ntotal += sum;\nreturn NULL;\n}}")


def program(seed: int) -> tuple[str, Optional[Mistake]]:
    chance = random.Random(seed)
    arrays = [random_array(chance, number) for number in range(chance.randint(2, 10))]
    mistake = Mistake(chance.choice(arrays),
                      chance.choices(("one past", "one before", "row past", "row before", "freed"),
                                     (4, 2, 2, 1, 3))[0],
                      chance.random() < 0.5,
                      chance.choices(("always", "late", "once"), (6, 3, 1))[0],
                      chance.random() < 0.2)
    onset = chance.randrange(STEPS * 2 // 3)
    condition = {"always": "1", "late": f"step >= {onset}", "once": f"step == {onset}"}
    call = ("pthread_t t; pthread_create(&t, NULL, bad, NULL); pthread_join(t, NULL);"
            if mistake.in_thread else "bad(NULL);")
    is_clean = seed % 10 == 0
    plant = [] if is_clean else [f"if ({condition[mistake.when]}) {{ {call} }}"]
    freed_early = mistake.array if mistake.where == "freed" and mistake.array.lasts else None
    after_frees = mistake.where == "freed"

    lines = [OPENING, *(f"static {each.type} *volatile {each.name};" for each in arrays)]
    for each in arrays:
        lines += [f"__attribute__((noinline)) static void use_{each.name}(void) {{",
                  f"for (long i = 0; i < {each.count}; i++) {each.name}[i] = (i + step) % 100;",
                  f"total += {each.name}[{each.count - 1}];"]
        if each.type == "char":
            lines += [f"{each.name}[{each.count - 1}] = 0; total += strlen({each.name} + 1);"]
        lines += ["}"]
    lines += [bad_function(chance, mistake), "int main(void) {",
              *(each.allocation() for each in arrays if each.lasts),
              *([f"free({freed_early.name});"] if freed_early else []),
              f"for (step = 0; step < {STEPS} + zero; step++) {{",
              *(each.allocation() for each in arrays if not each.lasts),
              *(f"use_{each.name}();" for each in arrays if each is not freed_early), "work();",
              *([] if after_frees else plant),
              *(f"free({each.name});" for each in arrays if not each.lasts),
              *(plant if after_frees else []), "}",
              *(f"free({each.name});" for each in arrays if each.lasts and each is not freed_early),
              'puts("done");', "}"]
    return "\n".join(lines) + "\n", None if is_clean else mistake


def line_of_access(finding: dict) -> Optional[int]:
    sites = [clue["site"] for clue in finding["clues"] if clue["role"] in ("read", "written")]
    return sites[0].get("line") if sites else None


def verdict(haft: Path, seed: int, folder: Path) -> tuple[str, Optional[Mistake]]:
    text, mistake = program(seed)
    (folder / "planted.c").write_text(text)
    built = harness.run(["gcc", "-g", "-O1", "-w", "-pthread", "-o", "planted", "planted.c"],
                        folder)
    assert built.returncode == 0, built.stderr
    errors = re.findall(r"Invalid (?:read|write).*\n(?:.*\n)*?.*\(planted\.c:(\d+)\)",
                        harness.run([*MEMCHECK, "./planted"], folder).stderr)
    assert len(set(errors)) == bool(mistake), f"seed {seed}: Memcheck names the lines {errors}"

    result = harness.audit(haft, "mpich", ["./planted"], folder, 0, ["--heap"])
    found = [(each["problem"], line_of_access(each)) for each in result.report["findings"]]
    if result.job.stdout != "done\n":
        return "harmed", mistake
    if not found:
        return "missed" if mistake else "clean", mistake
    if mistake and found == [(mistake.problem(), int(errors[0]))]:
        return "named", mistake
    if mistake and found == [(mistake.problem(), None)]:
        return "without its line", mistake
    return "false", mistake


def main(haft: Path, seeds: range, percent: int, keep: Optional[Path]) -> int:
    counts: Counter[str] = Counter()
    for seed in seeds:
        with tempfile.TemporaryDirectory() as scratch:
            outcome, mistake = verdict(haft, seed, keep or Path(scratch))
        counts[outcome] += 1
        if outcome not in ("named", "clean"):
            print(f"seed {seed}: {outcome}: {mistake}", flush=True)
    planted = sum(seed % 10 != 0 for seed in seeds)
    print(f"{planted} planted:", ", ".join(f"{count} {name}" for name, count in counts.items()))
    return int(counts["false"] + counts["harmed"] > 0 or 100 * counts["named"] < percent * planted)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("haft", type=Path)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--percent", type=int, default=95)
    parser.add_argument("--keep", type=Path)
    given = parser.parse_args()
    sys.exit(main(given.haft.resolve(), range(given.first, given.first + given.count),
                  given.percent, given.keep))
