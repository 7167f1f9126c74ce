#!/usr/bin/env python3
"""Crashes are explained, and programs that handle their own signals notice nothing.

usage: crashes.py HAFT MPI [TEST...]
"""
import re
import shutil
import signal
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

import harness
import mpis

HAFT = Path(sys.argv[1]).resolve()
MPI = sys.argv[2]
HERE = Path(__file__).resolve().parent
CRASHES = HERE / "crashes.c"
MODES = ([], ["--heap"])


def line_of(source: Path, mark: str) -> int:
    lines = source.read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if f" {mark}" in line)


def crashes_in(result: harness.Audit) -> list[dict[str, Any]]:
    return [each["crash"] for each in result.report["ranks"] if "crash" in each]


class Case(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def build(self, source: Path, compiler: str = "gcc") -> Path:
        done = harness.run([compiler, "-g", "-O1", "-w", "-pthread", "-o", "program", source],
                           self.folder)
        self.assertEqual(done.returncode, 0, done.stderr)
        return self.folder / "program"

    def audit(self, *command: object, options: Any = (), ranks: int = 0) -> harness.Audit:
        return harness.audit(HAFT, MPI, command, self.folder, ranks, options, seconds=60)

    def assert_finding(self, result: harness.Audit, problem: str, source: Path, mark: str) -> None:
        self.assertEqual(list(result.places()),
                         [(problem, "memory", source.name, line_of(source, mark))], result.output())


class Processes(Case):
    def test_each_crash_has_its_signal_line_and_cause(self) -> None:
        program = self.build(CRASHES)
        marks = re.findall(r"CRASH (\w+): (\w+) (\S+) (.*) \*/", CRASHES.read_text())
        self.assertGreater(len(marks), 15)
        for name, signal_name, problem, words in marks:
            if harness.run([program, name], self.folder).returncode == 0:
                continue  # not on this processor
            for mode in MODES if "null" in name or "thread" in name else MODES[:1]:
                with self.subTest(name=name, mode=mode):
                    result = self.audit(program, name, options=mode)
                    number, line = signal.Signals["SIG" + signal_name], line_of(CRASHES, name + ":")
                    self.assertEqual(result.job.returncode, 128 + number, result.output())
                    [crash] = crashes_in(result)
                    self.assertEqual((crash["signal"], crash["site"]["line"]), (number, line))
                    self.assertIn(words, crash["cause"])
                    self.assertEqual(list(result.places()), [] if problem == "-" else
                                     [(problem, "memory", CRASHES.name, line)])
                    self.assertRegex(result.job.stderr,
                                     rf"crashed with SIG{signal_name}.*\n(.*\n)?.*:{line} in ")

    def test_a_handler_that_gives_up_leaves_the_first_fault_as_the_crash(self) -> None:
        program = self.build(CRASHES)
        for ending, status in (("exit", 9), ("_exit", 9), ("abort", 134), ("raise", 139),
                               ("probe", 134), ("return", 139), ("quick_exit", 9), ("kill", 139),
                               ("SIGKILL", 137), ("SIGTERM", 143), ("fault", 139)):
            for mode in MODES:
                with self.subTest(ending=ending, mode=mode):
                    result = self.audit(program, "reads_null", ending, options=mode)
                    self.assertEqual((result.job.returncode, result.job.stdout),
                                     (status, "handled\n"))
                    self.assert_finding(result, "invalid-read", CRASHES, "reads_null:")
                    self.assertEqual(crashes_in(result)[0]["signal"], signal.SIGSEGV)

    def test_a_handler_with_no_room_to_run_does_not_run(self) -> None:
        result = self.audit(self.build(CRASHES), "recurses", "exit")
        self.assertEqual((result.job.returncode, result.job.stdout), (139, ""))
        self.assert_finding(result, "stack-overflow", CRASHES, "recurses:")

    def test_a_stack_that_has_used_up_the_address_space_is_explained(self) -> None:
        script = 'ulimit -s hard; ulimit -v 100000; exec "$0" recurses'
        result = self.audit("bash", "-c", script, self.build(CRASHES))
        self.assert_finding(result, "stack-overflow", CRASHES, "recurses:")

    def test_the_block_at_the_address_is_named(self) -> None:
        program = self.build(CRASHES)
        for name, problem, clues in (
                ("reads_a_freed_block", "invalid-read",
                 {"read": "READ", "created": "FIRST", "freed": "FREED"}),
                ("writes_past_a_block", "overrun", {"created": "CREATED", "written": "WRITTEN"})):
            with self.subTest(name=name):
                result = self.audit(program, name, options=["--heap=sample"])
                [finding] = result.report["findings"]
                self.assertEqual((finding["problem"], result.job.returncode), (problem, 139))
                self.assertEqual(
                    [(each["role"], each["site"]["line"]) for each in finding["clues"]],
                    [(role, line_of(CRASHES, mark)) for role, mark in clues.items()])

    def test_a_loop_that_runs_away_spoils_neither_its_report_nor_a_neighbour(self) -> None:
        program = self.build(CRASHES)
        for mode, size in (([], 8_000_000), (["--heap=sample"], 8_000_000),
                           (["--heap"], 8_000_000), (["--heap"], 8000)):
            with self.subTest(mode=mode, size=size):
                result = self.audit(program, "runs_away", size, options=mode)
                self.assertEqual([each["site"].get("line") for each in crashes_in(result)],
                                 [line_of(CRASHES, "RUNAWAY")], result.output())
                self.assert_finding(result, "overrun" if mode else "invalid-write", CRASHES,
                                    "ARRAY" if mode else "RUNAWAY")

    def test_every_format_has_a_crash_that_is_no_finding(self) -> None:
        self.audit(self.build(CRASHES), "asserts", options=["--heap"])
        for name in ("text", "html", "sarif", "suppressions", "pprof"):
            with self.subTest(format=name):
                harness.run(["sh", "-c", f'"$0" report --format {name} out | gzip -cdf > report',
                             HAFT], self.folder)
                text = (self.folder / "report").read_text(errors="replace")
                for words in ("crashed with SIGABRT", f"crashes.c:{line_of(CRASHES, 'asserts:')}"):
                    self.assertIn(words, text)

    def test_a_recorded_job_ends_with_its_crash(self) -> None:
        done = harness.run([HAFT, "record", "--", self.build(CRASHES), "reads_null"], self.folder)
        self.assertIn(done.returncode, (139, -signal.SIGSEGV))
        self.assertIn(f"crashes.c:{line_of(CRASHES, 'reads_null:')} in reads_null", done.stderr)

    def test_one_crash_of_many_processes_is_told_once(self) -> None:
        loop = 'for i in 1 2 3; do "$0" reads_null; "$0" asserts; done'
        result = self.audit("sh", "-c", loop, self.build(CRASHES))
        self.assertEqual(re.findall(r"(?m)^haft: (.*) crashed with", result.job.stderr),
                         ["3 processes"] * 2, result.output())
        self.assertEqual(list(result.places().values()), [3])

    def test_pythons_line_is_named(self) -> None:
        script = self.folder / "script.py"
        script.write_text("import ctypes\ndef peek():\n    ctypes.string_at(16) # READ\npeek()\n")
        for flags in ([], ["-X", "faulthandler"]):
            with self.subTest(flags=flags):
                result = self.audit(sys.executable, *flags, script)
                self.assert_finding(result, "invalid-read", script, "READ")
                self.assertEqual("Fatal Python error" in result.job.stderr, bool(flags))

    @unittest.skipUnless(shutil.which("gfortran"), "no gfortran")
    def test_gfortrans_handler_still_prints_its_backtrace(self) -> None:
        source = HERE / "unallocated.f90"
        result = self.audit(self.build(source, "gfortran"))
        self.assert_finding(result, "invalid-write", source, "WRITTEN")
        self.assertRegex(result.job.stderr, r"Backtrace for this error:(.|\n)*#3 .* in unallocated")

    @unittest.skipUnless(shutil.which("gdb"), "no gdb")
    def test_a_core_file_shows_the_fault_and_not_haft(self) -> None:
        program = self.build(CRASHES)
        self.audit("sh", "-c", 'ulimit -c unlimited; exec "$0" writes_near_null', program)
        cores = list(self.folder.glob("core*"))
        if not cores:
            harness.run(["sh", "-c", 'ulimit -c unlimited; exec "$0" reads_null', program],
                        self.folder)
            self.assertEqual(list(self.folder.glob("core*")), [])
            self.skipTest("this system puts core files elsewhere")
        shown = harness.run(["gdb", "-nx", "-batch", "-ex", "print $_siginfo._sifields._sigfault",
                             program, cores[0]], self.folder).stdout
        self.assertRegex(shown, r"SIGSEGV(.|\n)*#0 .*writes_near_null (.|\n)*si_addr = 0x18\b")

    def test_a_program_sees_its_signals_as_without_haft(self) -> None:
        source = HERE / "own_signals.c"
        program = self.build(source)
        for name in re.findall(r"RUN\((\w+)\)", source.read_text())[1:]:
            plain = harness.run([program, name], self.folder)
            for mode in MODES:
                with self.subTest(name=name, mode=mode):
                    result = self.audit(program, name, options=mode)
                    self.assertEqual(result.job.stdout, plain.stdout, result.output())
                    self.assertEqual(result.job.returncode, plain.returncode or
                                     (0 if mode else harness.NOT_AUDITED_STATUS))
                    self.assertEqual(result.places(), {})
                    self.assertNotIn("crashed", result.job.stderr)


class Jobs(Case):
    def test_a_ranks_crash_leads_the_report(self) -> None:
        source = HERE / "ranks.c"
        program = harness.build(MPI, source, self.folder)
        for way, problem, mark in (("plain", "invalid-write", "WRITTEN"),
                                   ("aborts", "invalid-write", "WRITTEN"),
                                   ("late", "invalid-write", "WRITTEN"),
                                   ("inside", "invalid-read", "INSIDE")):
            with self.subTest(way=way):
                result = self.audit(program, way, ranks=2)
                self.assert_finding(result, problem, source, mark)
                [crashed] = [each for each in result.report["ranks"] if "crash" in each]
                self.assertEqual((crashed["rank"], crashed["state"]), (1, "crashed"))
                self.assertEqual("inside" in crashed["crash"], way == "inside")
                text = harness.run([HAFT, "report", "out"], self.folder).stdout
                self.assertRegex(text, r"\Ahaft: rank 1 on \S+ crashed with SIGSEGV.*\n"
                                       rf"haft\[rank 1\]: {problem} of memory at 0x")
                self.assertEqual("unfinished comm" in text, way == "plain")


if __name__ == "__main__":
    if "Processes" not in sys.argv and not mpis.KNOWN[MPI].installed():
        sys.exit(77)
    unittest.main(argv=[sys.argv[0], *sys.argv[3:]])
