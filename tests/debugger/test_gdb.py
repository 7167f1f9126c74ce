#!/usr/bin/env python3
"""Usage: test_gdb.py SCRIPT SUBJECT

The gdb script on a stopped process and on its core file, with tracing off and on.
"""
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SCRIPT, SUBJECT = sys.argv.pop(1), sys.argv.pop(1)
SOURCE = Path(__file__).with_name("subject.c").read_text().splitlines()


def line(mark):
    number, = (number for number, text in enumerate(SOURCE, 1) if f"MARK: {mark} */" in text)
    return f"*subject.c:{number}"


MADE = f"{line('made')} in make"
OBJECT = "  object   (void *) 0x*, 4 bytes"

# A command, and the lines that it prints. Those that start with + need tracing; * is any text.
EXPECTED = [
    ("haft tables", ["comm: (haft_table *) 0x*, kind 1, at most 1048576 objects of 4 bytes",
                     "request: *", "twin?: *", "trimmed: *", "single: *, at most 1 objects *"]),
    ("haft handle first", ["comm 0x84000000: live, 0 retains", OBJECT,
                           f"+  created at  {MADE} (allocation 1)",
                           f"+      #0 {line('made')}", f"+      #1 {line('first')}"]),
    ("output $object == direct", ["1"]),
    ("haft handle held", ["comm 0xc4000000: freed by its user, 2 retains", OBJECT,
                          f"+  created at  {MADE} *", "+*#0 *", "+*#1 *",
                          f"+  freed at  {line('let go')} in main", "+*#0 *", "+*#1 *",
                          f"+  retained at  {line('retained')} in main (2 times)", "+*#0 *",
                          "+*#1 *"]),
    ("haft handle 0x44000001", ["comm 0x44000001: builtin", OBJECT]),
    ("output *(int *) $object", ["41"]),
    ("haft handle (int) live", ["request 0xec001387: live", OBJECT, "+*created*", "+*", "+*"]),
    ("output *(int *) $object", ["2499"]),
    ("haft handle twin", ["twin? 0xee000000: live", OBJECT, "+*created*", "+*", "+*"]),
    ("haft handle freed", ["request 0xec001386: freed", f"+  created at  {MADE}", "+*", "+*",
                           f"+  freed at  {line('freed')} in main", "+*", "+*"]),
    ("output $object", ["(void *) 0x0"]),
    ("haft handle gone", ["trimmed 0xcc000000: freed", *["+*"] * 6]),
    ("haft handle gone + (1 << 20)", ["trimmed 0xcc100000: never issued"]),
    ("haft handle gone + 1", ["trimmed 0xcc000001: never issued"]),
    ("haft handle stale", ["single 0xd0000000: freed; its slot now holds 0xd0000040", *["+*"] * 6]),
    ("haft handle 0xc40fffff", ["comm 0xc40fffff: never issued"]),
    ("haft handle 0", ["0x00000000: a null handle"]),
    ("haft handle -1", ["0xffffffff: no table has its kind, 15"]),
    ("haft handle", ["Usage: haft handle EXPRESSION"]),
    ("haft objects comm", ["0x84000000 at 0x*: live, 0 retains*",
                           "0xc4000000 at 0x*: freed by its user, 2 retains*", "comm: 2 live"]),
    ("haft objects trimmed", ["trimmed: 0 live"]),
    ("haft objects requests", [*["0xec00* at 0x*: live*"] * 4999, "request: 4999 live"]),
    ("haft objects nothing", ["No symbol * Usage: haft objects TABLE*"]),
    ("haft objects &first", ["&first is not a table, or was destroyed."]),
]


def gdb(before, after, *files, **settings):
    commands = [f"source {SCRIPT}", *before]
    for command, _ in EXPECTED:
        commands += [r"echo \n@@\n", command]
    commands += [r"echo \n@@\n", *after]
    output = subprocess.run(["gdb", "-batch", "-nx", *(f"-ex={each}" for each in commands), *files],
                            env={**os.environ, **settings}, text=True, stdout=subprocess.PIPE,
                            stderr=subprocess.STDOUT).stdout
    return output.split("\n@@\n")[1:-1]


class Script(unittest.TestCase):
    def check(self, outputs, traced):
        self.assertEqual(len(outputs), len(EXPECTED))
        for output, (command, lines) in zip(outputs, EXPECTED):
            wanted = [each.removeprefix("+") for each in lines if traced or each[0] != "+"]
            self.assertEqual(len(output.splitlines()), len(wanted), f"{command}:\n{output[:2000]}")
            for seen, pattern in zip(output.splitlines(), wanted):
                self.assertRegex(seen, "^" + re.escape(pattern).replace(r"\*", ".*") + "$", command)
            if command == "haft objects comm":
                self.assertEqual(output.count("created at"), 2 * traced)

    def try_both(self, traced):
        with tempfile.TemporaryDirectory() as folder:
            core = f"{folder}/core"
            self.check(gdb(["run"], [f"generate-core-file {core}"], SUBJECT,
                           HAFT_TRACE=str(traced), HAFT_STACK_DEPTH="2"), traced)
            self.check(gdb([], [], SUBJECT, core), traced)

    def test_explains_handles_without_tracing(self):
        self.try_both(0)

    def test_adds_sites_with_tracing(self):
        self.try_both(1)


if __name__ == "__main__":
    unittest.main()
