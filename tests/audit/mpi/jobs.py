#!/usr/bin/env python3
"""Jobs that need more than one marked program: endings, libraries, other tools, real programs.

usage: jobs.py HAFT MPI [TEST...]
"""
import sys
import tempfile
import unittest
from pathlib import Path

import harness
import mpis

HAFT, MPI = Path(sys.argv[1]).resolve(), sys.argv[2]
PROGRAMS = Path(__file__).resolve().parent / "programs"
LIBRARY = ("-shared", "-fPIC")


def line_of(source: Path, text: str) -> int:
    return next(number for number, line in enumerate(source.read_text().splitlines(), 1)
                if text in line)


class Job(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def build(self, source: str, *flags: object, name: str = "program") -> Path:
        return harness.build(MPI, PROGRAMS / source, self.folder, *flags, name=name)

    def audit(self, *command: object, ranks: int = 1, **more) -> harness.Audit:
        return harness.audit(HAFT, MPI, command, self.folder, ranks, **more)

    def assert_marks(self, source: str, result: harness.Audit) -> None:
        found = result.places() | result.places("unfinished")
        self.assertEqual(harness.differences(harness.marks(PROGRAMS / source), found), [],
                         result.output())


class Watchpoints(Job):
    def test_their_refusal_is_listed_and_the_rest_is_checked(self) -> None:
        confine = self.build("no_watchpoints.c", name="confine")
        for case, status in ("leaves_work_beside_pending_receives_alone.c", 0), \
                            ("names_buffers_in_use.c", harness.FINDINGS_STATUS):
            with self.subTest(case):
                program = self.build(f"../buffers/cases/{case}")
                result = self.audit(confine, program, ranks=2, options=["--buffers"])
                self.assertEqual(result.job.returncode, status, result.output())
                self.assertIn("the reads and writes that only watchpoints see",
                              [gap["what"] for gap in result.report["unchecked"]])


class Endings(Job):
    def test_no_finding_is_lost_and_live_objects_are_not_called_leaks(self) -> None:
        program = self.build("endings.c")
        for ending in "abort", "exit", "crash", "term", "kill", "no-finalize", "fatal-handler":
            with self.subTest(ending):
                result = self.audit(program, ending, ranks=2)
                self.assertNotIn(result.job.returncode, (0, 124))
                self.assert_marks("endings.c", result)

    def test_a_refusal_names_the_main_holder(self) -> None:
        program = self.build("exhaust.c")
        # Open MPI has room for many more communicators.
        for kind in ["memory"] + ["comm"] * (MPI == "mpich"):
            with self.subTest(kind):
                result = self.audit(program, kind)
                self.assertNotIn(result.job.returncode, (0, harness.FINDINGS_STATUS))
                [finding] = result.report["findings"]
                self.assertEqual((finding["problem"], finding["kind"]), ("exhaustion", kind))
                holder = next(clue for clue in finding["clues"] if clue["role"] == "holds")
                self.assertEqual(holder["site"]["line"],
                                 line_of(PROGRAMS / "exhaust.c", f"HOLDS {kind}"))


class Libraries(Job):
    def test_a_freed_window_whose_handle_comes_back_is_listed_as_unchecked(self) -> None:
        program = self.build("reused_windows.c")
        self.assertEqual(self.audit(program).report["unchecked"], [])
        result = self.audit(program, "without a pin")
        self.assertEqual(result.job.returncode, 0, result.output())
        self.assertEqual([each["what"] for each in result.report["unchecked"]],
                         ["uses of some freed windows or files"])

    def build_helper_user(self, *flags: object) -> Path:
        helper = self.build("helper_library.c", *LIBRARY, name="libhelper.so")
        return self.build("helper_user.c", helper, *flags)

    def test_a_helpers_leak_has_its_line_and_the_stack_that_led_there(self) -> None:
        result = self.audit(self.build_helper_user())
        self.assert_marks("helper_library.c", result)
        [finding] = result.report["findings"]
        self.assertEqual((finding["call"], finding["count"]), ("MPI_Comm_dup", 204))
        [other] = finding["other_stacks"]
        counts = {frame["line"]: count
                  for stack, count in [(finding["stack"], 204 - other["count"]),
                                       (other["stack"], other["count"])]
                  for frame in stack if frame.get("function") == "main"}
        source = PROGRAMS / "helper_user.c"
        self.assertEqual(counts, {line_of(source, "OFTEN"): 200, line_of(source, "SELDOM"): 4})

    def test_a_library_is_not_taken_for_mpis_by_its_name_or_folder(self) -> None:
        (self.folder / "mpi4py").mkdir()
        for name in "mpi4py/libhelper.so", "mca_solver.so", "mca_my_solver.so":
            helper = self.build("helper_library.c", *LIBRARY, name=name)
            [finding] = self.audit(self.build("helper_user.c", helper)).report["findings"]
            self.assertEqual((finding["call"], finding["count"]), ("MPI_Comm_dup", 204))

    def test_a_stripped_library_gives_module_and_offset(self) -> None:
        program = self.build_helper_user()
        harness.run(["cp", "libhelper.so", "unstripped"], self.folder)
        harness.run(["strip", "libhelper.so"], self.folder)
        site = self.audit(program).report["findings"][0]["site"]
        self.assertEqual(Path(site["module"]).name, "libhelper.so")
        offset = int(site["offset"], 16)
        line = harness.run(["addr2line", "-e", "unstripped", hex(offset - 1)], self.folder).stdout
        self.assertIn(f"helper_library.c:{line_of(PROGRAMS / 'helper_library.c', 'EXPECT')}", line)

    def test_another_pmpi_tool_still_gets_its_calls(self) -> None:
        tool = self.build("other_tool.c", *LIBRARY, "-O2", name="libtool.so")
        result = self.audit(self.build_helper_user("-Wl,--no-as-needed", tool))
        self.assertIn("the tool saw 612 duplicates", result.job.stdout)
        self.assert_marks("helper_library.c", result)

    def test_mpi_may_come_with_a_plugin_and_plugins_may_share_an_address(self) -> None:
        plugins = [self.build("plugin.c", *LIBRARY, f"-D{name}", name=f"{name}.so")
                   for name in ("FIRST", "LATER")]
        harness.run(["cc", "-o", "host", PROGRAMS / "plugin_host.c"], self.folder)
        self.assert_marks("plugin.c", self.audit("./host", *plugins))

    def test_a_serial_stub_is_called_and_not_reported_as_clean(self) -> None:
        source = PROGRAMS / "serial_stub.c"
        harness.run(["cc", *LIBRARY, "-DLIBRARY", "-o", "libstub.so", source], self.folder)
        harness.run(["cc", "-o", "serial", source, self.folder / "libstub.so"], self.folder)
        self.assertEqual(harness.run([HAFT, "run", "--", "./serial"], self.folder).returncode, 7)
        ignoring = harness.run([HAFT, "run", "--", "sh", "-c", "./serial; true"], self.folder)
        self.assertEqual(ignoring.returncode, harness.NOT_AUDITED_STATUS)

    def test_the_wrong_forced_mpi_is_named_and_the_program_still_runs(self) -> None:
        program = self.build_helper_user()
        wrong = self.audit(program, options=["--mpi", "openmpi" if MPI == "mpich" else "mpich"])
        self.assertEqual(wrong.job.returncode, harness.NOT_AUDITED_STATUS)
        self.assertIn(f" is {MPI}", wrong.job.stderr)
        self.assert_marks("helper_library.c", self.audit(program, options=["--mpi", MPI]))


class Programs(Job):
    def test_memory_follows_live_objects(self) -> None:
        result = self.audit(self.build("steady.c"))
        self.assertEqual(result.job.returncode, 0, result.output())

    def test_the_event_log_has_every_creation_and_free(self) -> None:
        helper = self.build("helper_library.c", *LIBRARY, name="libhelper.so")
        result = self.audit(self.build("helper_user.c", helper), settings={"HAFT_LOG": "1"})
        [comms] = [each for each in result.report["timeline"]["kinds"] if each["kind"] == "comm"]
        self.assertEqual((comms["peak"]["objects"], comms["final"]["objects"]), (206, 204))

    def test_scalapack_gives_the_same_results_and_no_finding(self) -> None:
        xdlu = harness.xdlu(MPI)
        if not xdlu:
            self.skipTest("needs Debian's scalapack-mpi-test")
        harness.write_lu_input(self.folder, [4, 10], [4, 12], [2, 3, 4], [1, 3, 9], [1, 3, 5],
                               refine=True)
        plain = harness.run([*harness.launcher(MPI, 2), xdlu], self.folder)
        result = self.audit(xdlu, ranks=2, settings={"HAFT_MPI_COUNTS": "1"})
        self.assertEqual((result.job.returncode, result.report["findings"]), (0, []))
        self.assertIn("60 tests completed and passed", result.job.stdout)
        self.assertEqual(harness.lu_results(result.job.stdout), harness.lu_results(plain.stdout))
        self.assertIn("haft[rank 0]: created 12 comm, 10884 datatype, 3081 op, 1527 request, "
                      "6 group", result.job.stderr)


class Valgrind(Job):
    def test_mpis_own_noise_is_suppressed(self) -> None:
        for case in "leaves_a_solver_alone.c", "runs_callbacks_as_mpi_would.c":
            with self.subTest(case):
                result = self.audit(self.build(f"../cases/{case}"), ranks=2, options=["--valgrind"])
                self.assertEqual(result.job.returncode, 0, result.output())

    def test_the_programs_own_errors_are_not(self) -> None:
        result = self.audit(self.build("memcheck.c"), ranks=2, options=["--valgrind"])
        self.assertEqual({place[2:] for place in result.places()},
                         {place[2:] for place in harness.marks(PROGRAMS / "memcheck.c")},
                         result.output())


if __name__ == "__main__":
    mpis.require(MPI)
    unittest.main(argv=[sys.argv[0], *sys.argv[3:]])
