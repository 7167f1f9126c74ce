"""What a program on libhaft still held when it ended without its last finalize."""
import shutil
import unittest

from harness import SUBJECT, Case, brief, line_of


class Unfinished(Case):
    def test_objects_and_blocks_are_listed_once_by_line_however_it_ends(self):
        for ending, status in ("exit", 23), ("die=6", 134), ("die=15", 143), ("die=9", 137):
            with self.subTest(ending):
                shutil.rmtree(self.out, ignore_errors=True)
                self.record(SUBJECT, "widgets=5000", "again", "block", ending, status=status)
                self.assertCountEqual(brief(self.report()["unfinished"]),
                                      [("live", "widget", line_of("widget"), 5000),
                                       ("live", "memory", line_of("block"), 1)])


if __name__ == "__main__":
    unittest.main()
