#!/usr/bin/env python3
"""The parts of resident memory, a host's peak, and refused allocations.

usage: resident.py HAFT [TEST...]
"""
import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

import harness

HAFT = Path(sys.argv[1]).resolve()
SOURCE = Path(__file__).resolve().parent / "programs/resident.c"
EXACT, SAMPLED, RECORDED = ("run", "--heap"), ("run", "--heap=sample"), ("record",)
MIB = 1 << 20
# What any program has in code, libraries and haft's own tables.
BASE = 12


def line_of(mark: str) -> int:
    return next(number for number, line in enumerate(SOURCE.read_text().splitlines(), 1)
                if f"/* MARK {mark} */" in line)


class Case(unittest.TestCase):
    folder: Path
    text: str

    @classmethod
    def setUpClass(cls) -> None:
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.folder = Path(scratch.name)
        subprocess.run(["gcc", "-g", "-O1", "-w", "-fno-builtin", "-pthread", "-o",
                        cls.folder / "program", SOURCE], check=True)

    def command(self, mode: tuple[str, ...], name: str) -> list[str]:
        return [str(HAFT), *mode, "--out", self.out, "--", "./program", name]

    def new_folder(self) -> None:
        self.out = tempfile.mkdtemp(dir=self.folder)

    def report(self) -> Any:
        self.text = harness.run([HAFT, "report", self.out], self.folder).stdout
        return json.loads(
            harness.run([HAFT, "report", "--format", "json", self.out], self.folder).stdout)

    def audit(self, mode: tuple[str, ...], name: str) -> Any:
        self.new_folder()
        harness.run(self.command(mode, name), self.folder)
        return self.report()

    def assert_mebibytes(self, size: int, least: float, most: float) -> None:
        self.assertTrue(least <= size / MIB <= most,
                        f"{size / MIB:.1f} MiB is not from {least} to {most}:\n{self.text}")


class Parts(Case):
    def assert_parts(self, mode: tuple[str, ...], name: str, **wanted: int) -> Any:
        """Parts that are not named must be small."""
        [rank] = self.audit(mode, name)["ranks"]
        parts = rank["resident_at_peak"]
        self.assertEqual(sum(parts.values()), rank["peak_resident_bytes"])
        for part, size in parts.items():
            about = wanted.get(part, 0)
            self.assert_mebibytes(size, 0.75 * about,
                                  1.1 * about + (BASE if part == "haft" else 5))
        return rank

    def test_each_sort_of_memory_has_its_part(self) -> None:
        (self.folder / "table.dat").write_bytes(b"x" * 40 * MIB)
        for name, wanted in {"stacks": {"stacks": 25}, "small_blocks": {"heap": 50},
                             "holes": {"heap": 60, "allocator": 39}, "mapped_file": {"files": 42},
                             "behind_hafts_back": {"other": 40}}.items():
            for mode in EXACT, SAMPLED:
                with self.subTest(name=name, mode=mode):
                    self.assert_parts(mode, name, **wanted)
                    self.assertEqual("table.dat" in self.text, name == "mapped_file")

    def test_static_arrays_are_named_with_what_is_touched_of_them(self) -> None:
        for mode in SAMPLED, RECORDED:
            arrays = self.assert_parts(mode, "statics", static=56)["static_arrays"]
            self.assertEqual([(each["name"], round(each["bytes"] / MIB)) for each in arrays],
                             [("field", 40), ("oversize", 16)])
            self.assertRegex(self.text, r"\Ahaft: memory to ask for: .*\n.* static data\n.* field")

    def test_a_brief_peak_has_its_parts(self) -> None:
        for mode in EXACT, SAMPLED, RECORDED:
            self.assert_parts(mode, "spike", static=20, heap=60)
            self.assert_parts(mode, "brief_thread", stacks=30)
            self.assert_parts(mode, "statics_then_gives_up", static=40)

    def test_of_a_long_peak_the_moment_with_most_heap_is_shown(self) -> None:
        for mode in SAMPLED, RECORDED:
            self.assert_parts(mode, "falls_slowly", heap=39)

    def test_pages_that_were_never_written_count_for_no_line(self) -> None:
        for mode in EXACT, SAMPLED, RECORDED:
            for name in "only_read", "untouched_lesser_blocks":
                with self.subTest(name=name, mode=mode):
                    [rank] = self.audit(mode, name)["ranks"]
                    self.assert_mebibytes(rank["peak_bytes"], 29, 30 + BASE)

    def test_purged_pages_stop_counting(self) -> None:
        rank = self.assert_parts(EXACT, "purged", heap=20)
        self.assert_mebibytes(rank["peak_bytes"], 19, 21)
        self.assert_mebibytes(rank["live_bytes"], 0, 1)

    def test_a_kill_blames_the_block_that_was_being_filled(self) -> None:
        first, *others = self.audit(SAMPLED, "killed_while_filling")["heap"]["at_peak"]
        self.assertEqual(first["site"]["line"], line_of("filled"), self.text)
        self.assert_mebibytes(first["bytes"], 70, 80)
        self.assert_mebibytes(sum(each["bytes"] for each in others), 0, 1)

    def test_a_kill_blames_no_block_for_static_data(self) -> None:
        rank = self.assert_parts(SAMPLED, "statics_then_kill", static=100)
        self.assert_mebibytes(rank["peak_bytes"], 0, 5)


class Hosts(Case):
    def test_pages_that_fork_shares_count_once(self) -> None:
        for mode in SAMPLED, RECORDED:
            report = self.audit(mode, "forked_workers")
            self.assert_mebibytes(report["hosts"][0]["peak_bytes"], 125, 130 + BASE)
            self.assert_mebibytes(sum(each["bytes"] for each in report["heap"]["at_peak"]),
                                  100, 165)

    def test_they_count_again_once_they_are_written(self) -> None:
        [host] = self.audit(SAMPLED, "workers_that_write")["hosts"]
        self.assert_mebibytes(host["peak_bytes"], 115, 120 + BASE)

    def test_ranks_with_a_haft_run_each_are_measured_together(self) -> None:
        self.new_folder()
        segment = os.memfd_create("segment")
        self.addCleanup(os.close, segment)
        os.ftruncate(segment, 120 * MIB)
        job = {"PMI_SIZE": "3", "SEGMENT": f"/proc/self/fd/{segment}"}
        ranks = [subprocess.Popen(self.command(SAMPLED, "own_part_of_a_segment"), cwd=self.folder,
                                  env=os.environ | job | {"PMI_RANK": str(rank)},
                                  pass_fds=[segment]) for rank in range(3)]
        self.assertEqual([each.wait(60) for each in ranks], [0, 0, 0])
        report = self.report()
        self.assert_mebibytes(report["hosts"][0]["peak_bytes"], 235, 240 + BASE)
        for rank in report["ranks"]:
            self.assert_mebibytes(rank["resident_at_peak"]["shared"], 39, 41)
        [shared] = (each for each in report["heap"]["at_peak"]
                    if each["site"]["line"] == line_of("segment"))
        self.assertRegex(self.text, rf"shared memory\n +120 MiB +\S*:{line_of('segment')} ")
        self.assert_mebibytes(shared["bytes"], 119, 120)


class Refusals(Case):
    def test_a_refusal_is_out_of_memory_however_the_program_ends(self) -> None:
        for name, mark, size in (("refused_then_stops", "too much", 1 << 46),
                                 ("refused_a_small_block", "small", 2000),
                                 ("refused_a_mapping", "mapping", 800 * MIB),
                                 ("refused_a_thread", "thread", 800 * MIB),
                                 ("refused_a_segment", "attach", 800 * MIB)):
            for mode in EXACT, SAMPLED, RECORDED:
                with self.subTest(name=name, mode=mode):
                    [rank] = self.audit(mode, name)["ranks"]
                    self.assertTrue(rank.get("out_of_memory"), self.text)
                    refused = rank["refused"]
                    self.assertEqual((refused["bytes"], refused["kind"], refused["site"]["line"]),
                                     (size, "memory", line_of(mark)))
                    self.assertRegex(self.text, r"\n  out of memory: an allocation of .* refused\n"
                                     rf"  refused at +\S*resident.c:{line_of(mark)} ")
                    self.assertEqual("more for the allocation that was refused" in self.text,
                                     size > MIB)

    def test_what_was_held_follows_the_refusal_though_it_was_freed(self) -> None:
        for mode in EXACT, RECORDED:
            self.new_folder()
            said = harness.run(self.command(mode, "refused_then_stops"), self.folder).stderr
            self.assertRegex(said, r"\n  refused at .*\n(    called from .*\n)*"
                             rf" +20 MiB  at its peak  \S*:{line_of('held')} ")

    def test_a_program_that_makes_do_has_not_run_out(self) -> None:
        [rank] = self.audit(SAMPLED, "makes_do_with_less")["ranks"]
        self.assertEqual((rank.get("out_of_memory"), rank["refused"]["site"]["line"]),
                         (None, line_of("halving")))
        self.assertIn("went on with another block", self.text)
        [rank] = self.audit(SAMPLED, "tries_a_reservation")["ranks"]
        self.assertEqual((rank.get("out_of_memory"), rank.get("refused")), (None, None))


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *sys.argv[2:]])
