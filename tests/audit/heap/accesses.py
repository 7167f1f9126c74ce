#!/usr/bin/env python3
"""haft run --heap names bad reads and writes at their line.

usage: accesses.py HAFT [TEST...]
"""
import re
import shutil
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Optional

import harness
import planted

HAFT = Path(sys.argv[1]).resolve()
PROGRAMS = Path(__file__).resolve().parent / "programs"
SOURCE = PROGRAMS / "accesses.c"
STARTS = {match[1]: number for number, line in enumerate(SOURCE.read_text().splitlines(), 1)
          if (match := re.match(r"CASE\((\w+)\)", line))}
NO_WATCHPOINTS = {"HAFT_WATCHPOINTS": "0"}


def marks_of(name: str) -> dict[harness.Place, Optional[int]]:
    end = min((line for line in STARTS.values() if line > STARTS[name]), default=sys.maxsize)
    return {place: count for place, count in harness.marks(SOURCE).items()
            if STARTS[name] <= place[3] < end}


def gaps(result: harness.Audit) -> str:
    return "\n".join(f"{each['what']}: {each['why']}" for each in result.report["unchecked"])


class Accesses(unittest.TestCase):
    folder: Path

    @classmethod
    def setUpClass(cls) -> None:
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.folder = Path(scratch.name)
        cls.build("accesses", SOURCE, "-g", "-rdynamic", "-ldl")

    @classmethod
    def build(cls, name: str, *arguments: object) -> None:
        done = harness.run(["gcc", "-O1", "-w", "-pthread", "-o", name, *arguments], cls.folder)
        assert done.returncode == 0, done.stderr

    def audit(self, *command: object, options: tuple[str, ...] = ("--heap",),
              settings: Optional[dict[str, str]] = None) -> harness.Audit:
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        return harness.audit(HAFT, "mpich", command, self.folder, 0, options, settings)

    def check(self, name: str, *before: str,
              settings: Optional[dict[str, str]] = None) -> harness.Audit:
        result = self.audit(*before, "./accesses", name, settings=settings)
        found = result.places() | {harness.place_of("written", clue | {"kind": "memory"}): 1
                                   for each in result.report["findings"] for clue in each["clues"]
                                   if clue["role"] == "written"}
        self.assertEqual(harness.differences(marks_of(name), found), [], result.output())
        self.assertEqual((result.job.returncode, result.job.stdout),
                         (harness.FINDINGS_STATUS if marks_of(name) else 0, "went on\n"),
                         result.output())
        return result

    def need_watchpoints(self) -> None:
        if "watchpoints" in gaps(self.audit("./accesses", "reads_past_the_end")):
            self.skipTest("this system has no watchpoints")

    def test_pages_alone_name_the_line(self) -> None:
        for name in STARTS:
            if not name.startswith(("watched", "runs_out")):
                with self.subTest(name):
                    self.assertEqual(gaps(self.check(name, settings=NO_WATCHPOINTS)), "")

    def test_watchpoints_see_the_padding_and_the_other_edge(self) -> None:
        self.need_watchpoints()
        for name in STARTS:
            if name.startswith(("watched", "clean_strings", "leaks", "updates")):
                with self.subTest(name):
                    self.check(name)

    def test_vectorised_loops_and_string_functions_are_no_finding(self) -> None:
        self.need_watchpoints()
        for flags in (["-O2"], ["-O3", "-ffast-math", "-march=native"]):
            self.build("loops", PROGRAMS / "loops.c", "-g", *flags)
            for rank, lacking in ("0", ""), ("1", "-AVX512VL"), ("0", "-AVX512VL,-AVX2"):
                result = self.audit("./loops", settings={
                    "PMI_RANK": rank, "GLIBC_TUNABLES": f"glibc.cpu.hwcaps={lacking}"})
                self.assertEqual((result.job.returncode, gaps(result)), (0, ""), result.output())

    def test_a_read_tells_where_its_block_was_created_and_freed(self) -> None:
        name = "keeps_a_pointer_across_realloc"
        result = self.check(name)
        (finding,) = result.report["findings"]
        self.assertEqual([(clue["role"], clue["site"]["line"] - STARTS[name])
                          for clue in finding["clues"]],
                         [("read", 4), ("freed", 3), ("created", 2)])
        self.assertIn("read at offset 0 of 40 freed bytes", result.job.stderr)

    def test_odd_ranks_guard_the_start(self) -> None:
        for rank, named in (("0", 1), ("1", 0)):
            result = self.audit("./accesses", "reads_past_the_end",
                                settings=NO_WATCHPOINTS | {"PMI_RANK": rank})
            self.assertEqual(len(result.places()), named, result.output())

    def test_refused_mappings_are_a_gap(self) -> None:
        if int(Path("/proc/sys/vm/max_map_count").read_text()) > 1 << 20:
            self.skipTest("this system allows too many mappings")
        self.assertIn("no more mappings", gaps(self.check("runs_out_of_mappings")))

    def test_a_limit_on_address_space_leaves_small_blocks_guarded(self) -> None:
        self.check("reads_past_the_end", "prlimit", "--as=400000000")
        result = self.check("clean_growth_of_a_huge_block", "prlimit", "--as=800000000")
        self.assertIn("address space", gaps(result))

    def test_a_scripts_arrays_are_guarded(self) -> None:
        script = self.folder / "script.py"
        script.write_text("import ctypes, numpy\ncells = numpy.ones(2000)\n"
                          "ctypes.memmove(bytes(16100), cells.ctypes.data, 16100)\n")
        if harness.run(["/usr/bin/python3", "-c", "import numpy"], self.folder).returncode:
            self.skipTest("NumPy is not installed")
        result = self.audit("/usr/bin/python3", script)
        self.assertEqual(list(result.places()), [("invalid-read", "memory", script.name, 3)],
                         result.output())

    def test_sampling_guards_nothing(self) -> None:
        result = self.audit("./accesses", "reads_past_the_end", options=("--heap=sample",))
        self.assertEqual((result.job.returncode, result.places()), (0, {}))

    def test_with_the_checks_off_a_write_is_found_only_afterwards(self) -> None:
        off = {"HAFT_CHECK_ACCESSES": "0"}
        result = self.audit("./accesses", "reads_past_the_end", settings=off)
        self.assertEqual((result.job.returncode, result.places()), (0, {}))
        [finding] = self.audit("./accesses", "updates_past_the_end",
                               settings=off).report["findings"]
        self.assertEqual((finding["problem"], [clue["role"] for clue in finding["clues"]]),
                         ("overrun", ["created", "found"]))

    def test_a_numerical_library_may_read_ahead_but_not_after_a_free(self) -> None:
        def run(soname: str, *arguments: str, options: tuple[str, ...] = ()) -> harness.Audit:
            self.build(soname, PROGRAMS / "reader.c", "-shared", "-fPIC", f"-Wl,-soname,{soname}")
            self.build("reader", PROGRAMS / "reader.c", "-g", "-DMAIN", soname,
                       f"-Wl,-rpath,{self.folder}")
            return self.audit("./reader", *arguments, options=("--heap", *options))

        excused = run("libopenblas.so.0")
        self.assertEqual(excused.job.returncode, 0, excused.output())
        self.assertIn("a numerical library", excused.job.stderr)
        for result in (run("libopenblas.so.0", "freed"), run("libmine.so"),
                       run("libopenblas.so.0", options=("--no-runtime-rules",))):
            self.assertEqual(result.job.returncode, harness.FINDINGS_STATUS, result.output())
            self.assertIn("invalid-read", result.job.stderr)

    def test_mpis_own_blocks_leave_the_watchpoints_to_the_program(self) -> None:
        self.need_watchpoints()
        for library in ("libucs.so.0", "libopen_mpi.so.0"):
            self.build(library, PROGRAMS / "crowd.c", "-shared", "-fPIC")
            self.build("crowd", PROGRAMS / "crowd.c", "-g", "-DMAIN", self.folder / library)
            result = self.audit("./crowd")
            self.assertEqual(harness.differences(harness.marks(PROGRAMS / "crowd.c"),
                                                 result.places()), [], result.output())

    def test_a_load_beside_a_block_needs_source_lines_to_be_a_finding(self) -> None:
        self.need_watchpoints()
        self.build("bare", SOURCE, "-rdynamic", "-ldl")
        result = self.audit("./bare", "watched_reads_beside_an_odd_count")
        self.assertEqual((result.job.returncode, result.places()), (0, {}))
        self.assertIn("build that code with -g", gaps(result))

    @unittest.skipUnless(shutil.which("valgrind"), "Valgrind is not installed")
    def test_planted_accesses_are_named_as_memcheck_names_them(self) -> None:
        self.need_watchpoints()
        self.assertEqual(planted.main(HAFT, range(1, 5), 100, None), 0)


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *sys.argv[2:]])
