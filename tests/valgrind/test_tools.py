#!/usr/bin/env python3
"""Usage: test_tools.py PROGRAM CLASS

What Memcheck, AddressSanitizer and LeakSanitizer must and must not say of cases.c, with tracing
off and on, and with no suppression. PROGRAM is built for the tool that CLASS names.
"""
import os
import re
import subprocess
import sys
import unittest
from pathlib import Path

PROGRAM = sys.argv.pop(1)
SOURCE = Path(__file__).with_name("cases.c").read_text().splitlines()


def at(mark):
    """A pattern for the rest of a stack, up to the marked line."""
    line, = (number for number, text in enumerate(SOURCE, 1) if f"MARK: {mark} */" in text)
    return rf".*\n(?:.*(?:(?:at|by) 0x|#\d+ ).*\n)*?.*cases\.c:{line}\b"


class Tool(unittest.TestCase):
    wrapper = []
    failure = None

    def reports(self, case, fails, **settings):
        """The output of a case, without tracing and with it."""
        for trace in "01":
            clean = {name: value for name, value in os.environ.items() if "SAN_OPT" not in name}
            result = subprocess.run([*self.wrapper, PROGRAM, case], capture_output=True, text=True,
                                    env={**clean, "HAFT_TRACE": trace, **settings})
            self.assertEqual(result.returncode, self.failure if fails else 0,
                             f"{case}, HAFT_TRACE={trace}:\n{result.stderr}")
            yield result.stderr

    def expect(self, case, *patterns, **settings):
        for report in self.reports(case, True, **settings):
            for pattern in patterns:
                self.assertTrue(re.search(pattern, report), f"no {pattern} in:\n{report}")


class Memcheck(Tool):
    wrapper = ["valgrind", "--leak-check=full", "--error-exitcode=99"]
    failure = 99

    def test_a_clean_program_leaves_nothing_in_use(self):
        for case, depth in ("clean", "8"), ("persistent", "0"):
            for report in self.reports(case, False, HAFT_STACK_DEPTH=depth):
                self.assertIn("in use at exit: 0 bytes in 0 blocks", report)
                self.assertRegex(report, r"total heap usage: (\S+) allocs, \1 frees")
                self.assertNotRegex(report, r"(?m)^haft|Warning")

    def test_a_leaked_object_is_definitely_lost_with_its_own_stack(self):
        for case, count in ("leak_object", "1"), ("leak_persistent_object", "1"), \
                ("leak_many_objects", "3,000"):
            self.expect(case, rf" {count} (\S+ )?blocks are definitely lost" + at(case))

    def test_what_a_leaked_object_holds_is_lost_too(self):
        self.expect("leak_object_with_block", "definitely lost" + at("object"),
                    "definitely lost" + at("block"))

    def test_a_leaked_block_is_definitely_lost(self):
        self.expect("leak_blocks", "520 bytes in 10 blocks are definitely lost" + at("leak_blocks"))

    def test_a_use_after_free_has_both_stacks(self):
        for what in "object", "block":
            self.expect(f"use_freed_{what}", "Invalid read of size 1" + at(f"use_freed_{what}"),
                        "8 bytes inside a block of size 52 free'd" + at(f"{what} freed"),
                        "Block was alloc'd at" + at(what))

    def test_one_byte_outside_is_an_invalid_read(self):
        for case, where in (("overrun_object", "0 bytes after a block of size 52"),
                            ("underrun_object", "1 bytes before a block of size 52"),
                            ("overrun_block", "0 bytes after a block of size 5 ")):
            self.expect(case, "Invalid read of size 1" + at(case), where)

    def test_recycled_and_new_memory_is_uninitialised(self):
        for case in "read_recycled_object", "read_new_block":
            self.expect(case, r"depends on uninitialised value" + at(case))


class LeakSanitizer(Tool):
    failure = 23

    def test_says_nothing_of_a_clean_program_or_of_blocks_that_objects_hold(self):
        for case in "clean", "persistent", "exit_with_blocks_held":
            self.assertEqual(list(self.reports(case, False)), ["", ""])

    def test_finds_a_leaked_block(self):
        self.expect("leak_blocks", r"Direct leak of \d+ byte\(s\) in (9|10) object" + at("block"),
                    LSAN_OPTIONS="fast_unwind_on_malloc=0")

    def test_finds_the_block_of_a_leaked_object(self):
        self.expect("leak_object_with_block", r"Direct leak of \d+ byte\(s\) in 1 object")


class AddressSanitizer(LeakSanitizer):
    failure = 1

    def test_stops_at_a_use_after_free_or_one_byte_outside(self):
        for case in ("use_freed_object", "use_freed_block", "overrun_object", "underrun_object",
                     "overrun_block"):
            self.expect(case, "ERROR: AddressSanitizer", "READ of size 1" + at(case))


if __name__ == "__main__":
    unittest.main()
