#!/usr/bin/env python3
"""Generates programs whose growth is known, and checks that haft names that and nothing else.

usage: growth.py HAFT [TEST...]      (SEEDS in the environment: how many programs)

Each program has several actors, which hold memory in some shape and take it through wrappers that
they share. It brings its own clock, so a run of hours takes no time, on any machine.
"""
import os
import random
import re
import sys
import unittest
from typing import Any

import harness
from processes import HAFT, MODES, Case

# What an actor holds at the time t, as a part of its height; t goes from 0 to 1.
GROWING = {
    "linear": "t",
    "stairs": "floor(t * 12) / 12",
    "quadratic": "t * t",
    "root": "sqrt(t)",
    "late": "fmax(0, 2.5 * t - 1.5)",
    "on_a_pool": "0.4 + 0.6 * t",
    "noisy": "0.95 * t + 0.05 * drand48()",
}
STEADY = {
    "constant": "1",
    "set_up": "fmin(1, 12 * t)",
    "plateau": "fmin(1, 2 * t)",
    "cache": "1 - exp(-9 * t)",
    "spike": "fabs(t - when) < 0.02",
    "one_step": "t > when",
    "saw": "fmod(t * 7, 1)",
    "hill": "fmax(0, 1 - 6 * fabs(t - 0.4))",
    "churn": "drand48()",
    "falling": "1 - t",
}
WAYS = ["malloc(size)", "xmalloc(size)", "xmalloc(size)", "xcalloc(size)",
        "nested(size, rand() % 4)"]

START = """
#include <math.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long now = 1000000000;

int clock_gettime(clockid_t clock, struct timespec *time)
{
    if (clock == CLOCK_REALTIME)
        return syscall(SYS_clock_gettime, clock, time);
    const long ns = clock == CLOCK_THREAD_CPUTIME_ID ? 0 : now;
    *time = (struct timespec){ns / 1000000000, ns % 1000000000};
    return 0;
}

static void *xmalloc(size_t size) { return malloc(size); }
static void *xcalloc(size_t size) { return xmalloc(size); }
static void *nested(size_t size, int depth)
{
    return depth ? nested(size, depth - 1) : xmalloc(size);
}
"""
ACTOR = """
static void {name}(double t)
{{
    static void *blocks[{count} + 1];
    static long held;
    const double when = {when};
    const size_t size = {size};
    const long wanted = t < 0 ? 0 : {count} * ({shape});
    while (held < wanted)
        blocks[held++] = {way};
    while (held > wanted)
        free(blocks[--held]);
}}
"""
MAIN = """
int main(void)
{{
    void (*const actors[])(double) = {{{names}}};
    for (long step = 0; step <= {steps}; step++)
        for (int actor = 0; actor < {count}; actor++, now += {pause})
            actors[actor]((double)step / {steps});
    for (int actor = 0; {frees} && actor < {count}; actor++)
        actors[actor](-1);
}}
"""


def generate(seed: int) -> tuple[str, set[str]]:
    """The source, and the names of the actors that grow."""
    dice = random.Random(seed)
    shapes = (dice.choices(list(GROWING), k=dice.choice((0, 1, 1, 2)))
              + dice.choices(list(STEADY), k=dice.randint(1, 4)))
    dice.shuffle(shapes)
    names = [f"{shape}_{number}" for number, shape in enumerate(shapes)]
    source = START
    for name, shape in zip(names, shapes):
        size = dice.choice((2000, 20000, 60000))
        source += ACTOR.format(name=name, shape=(GROWING | STEADY)[shape], way=dice.choice(WAYS),
                               size=size, count=(dice.randint(6, 16) << 20) // size,
                               when=dice.uniform(0.1, 0.97))
    steps, seconds = dice.choice((40, 100, 250)), dice.choice((4, 60, 36000))
    source += MAIN.format(names=", ".join(names), count=len(names), steps=steps,
                          pause=seconds * 10**9 // steps // len(names), frees=dice.randint(0, 1))
    return source, {name for name, shape in zip(names, shapes) if shape in GROWING}


class Generated(Case):
    def test_no_growth_is_false_and_none_is_missed(self) -> None:
        for seed in range(int(os.environ.get("SEEDS", 16))):
            source, growing = generate(seed)
            (self.folder / "program.c").write_text(source)
            program = self.build(str(self.folder / "program.c"), "-O0", "-rdynamic", "-lm")
            with self.subTest(seed=seed):
                result = self.audit(MODES[seed % 2], program)
                self.assertEqual(result.job.returncode, 0, result.output())
                named = [frame["function"] for entry in result.report["growth"]
                         for frame in entry["stack"] if frame["function"][-1].isdigit()]
                self.assertEqual(sorted(named), sorted(growing), result.output())


class Runs(Case):
    def growth(self, body: str, clock: bool = True) -> list[dict[str, Any]]:
        start = START if clock else "#include <stdlib.h>\n#include <unistd.h>\n"
        source = (f"#include <signal.h>\n#include <string.h>\n{start}"
                  f"int main(int argc, char **argv)\n{{\n{body}\n}}\n")
        (self.folder / "program.c").write_text(source)
        program = self.build(str(self.folder / "program.c"), "-O0", "-rdynamic")
        return list(self.audit("--heap=sample", program).report["growth"])

    def test_the_rate_is_of_the_recent_past_and_top_agrees(self) -> None:
        [entry] = self.growth("""
            static void *kept[2000];
            kept[0] = memset(xmalloc(100 << 20), 1, 100 << 20);
            for (int step = 1; step < 100; step++, now += 1000000000)
                for (int part = 0; part < (step < 50 ? 2 : 1); part++)
                    kept[2 * step + part] = memset(xmalloc(64 << 10), 1, 64 << 10);""")
        self.assertAlmostEqual(entry["bytes_per_second"], 64 << 10, delta=3000)
        [out] = {path.parent for path in self.folder.glob("*/*.haft")}
        text, top = (harness.run([HAFT, name, out], self.folder).stdout
                     for name in ("report", "top"))
        [rate] = re.findall(r"growth of .* by (\S+ KiB/s)", text)
        self.assertRegex(top, rf"100 MiB +100 MiB .*xmalloc, from .*\n +9.\d+ MiB +\+{rate} ")

    def test_top_lists_a_finished_jobs_lines_by_their_peak(self) -> None:
        self.growth("""
            static void *kept;
            kept = memset(malloc(8 << 20), 1, 8 << 20);
            free(memset(malloc(32 << 20), 1, 32 << 20));""")
        [out] = {path.parent for path in self.folder.glob("*/*.haft")}
        self.assertRegex(harness.run([HAFT, "top", out], self.folder).stdout,
                         r" 0 B +32 MiB .*\n +8 MiB +8 MiB ")

    def test_a_burst_before_or_after_a_long_computation_is_no_growth(self) -> None:
        burst = "for (int i = 0; i < 200; i++, now += 2000000) kept[i] = xmalloc(64 << 10);"
        for order in "{0} now += 60000000000;", "now += 60000000000; {0}":
            self.assertEqual(self.growth("static void *kept[200];" + order.format(burst)), [])

    def test_a_set_up_that_gives_most_back_and_works_on_is_no_growth(self) -> None:
        self.assertEqual(self.growth("""
            static void *kept[200];
            for (int i = 0; i < 200; i++, now += 10000000)
                kept[i] = memset(xmalloc(64 << 10), 1, 64 << 10);
            for (int i = 80; i < 200; i++)
                free(kept[i]);
            for (int i = 0; i < 120; i++, now += 10000000)
                free(memset(xmalloc(2 << 20), 1, 2 << 20));"""), [])

    def test_a_tool_that_the_job_outlives_does_not_count(self) -> None:
        body = """
            static void *kept[200];
            if (argc == 1 && system("./program tool") == 0)
                now += SECONDS * 1000000000L;
            for (int i = 0; argc > 1 && i < 200; i++, now += 10000000)
                kept[i] = xmalloc(64 << 10);"""
        for seconds, count in ("60", 0), ("2", 1):
            self.assertEqual(len(self.growth(body.replace("SECONDS", seconds))), count)

    def test_a_block_that_fills_is_growth_however_the_program_ends(self) -> None:
        fill = """
            static char *arena;
            arena = malloc(1 << 30);
            for (long step = 0; step < 100; step++, usleep(10000))
                memset(arena + step * 400000, 1, 400000);"""
        for end in "", "free(arena);", "kill(getpid(), 9);":
            with self.subTest(end=end):
                [entry] = self.growth(fill + end, clock=False)
                self.assertAlmostEqual(entry["bytes"], 40e6, delta=10e6)

    def test_a_backtrace_is_no_growth(self) -> None:
        for last in "nowhere = 1", "error stop":
            (self.folder / "ends.f90").write_text(
                f"integer, pointer :: nowhere => null()\n{last}\nend\n")
            harness.run(["gfortran", "-g", "ends.f90", "-o", "ends"], self.folder)
            result = self.audit("--heap", "./ends")
            self.assertIn("Backtrace", result.job.stderr)
            self.assertEqual(result.report["growth"], [])


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *sys.argv[2:]])
