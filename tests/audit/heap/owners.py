#!/usr/bin/env python3
"""Whose leak a lost block is: the program's, which fails the run, or a runtime's own.

usage: owners.py HAFT [TEST...]
"""
import json
import re
import shutil
import sys
import sysconfig
import tempfile
import unittest
from pathlib import Path
from typing import Any

import harness

HAFT = Path(sys.argv[1]).resolve()
LOSE = "for (int i = 0; i < 50; i++) { void *volatile lost = %s; lost = 0; }"
HEADERS = "#include <stdlib.h>\n#include <string.h>\n"
# A library that loses 50 blocks of 100 bytes by itself, and that can call back.
RUNTIME = ("void work(void) { " + LOSE % "malloc(100)" + " }\n"
           "int call(void (*back)(void)) { back(); return 1; }")
CALLS_WORK = "void work(void); int main(void) { work(); }"


class Case(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def build(self, name: str, text: str, *flags: object, suffix: str = ".c") -> Path:
        target = self.folder / name
        target.parent.mkdir(parents=True, exist_ok=True)
        source = target.with_name(target.name.split(".")[0] + suffix)
        source.write_text(text if suffix == ".f90" else HEADERS + text)
        done = harness.run(["gfortran" if suffix == ".f90" else "gcc", "-w", "-o", target, source,
                            f"-Wl,-rpath,{self.folder}", *flags], self.folder)
        self.assertEqual(done.returncode, 0, done.stderr)
        return target

    def library(self, name: str, text: str, *flags: object) -> Path:
        return self.build(name, text, "-shared", "-fPIC", *flags)

    def haft(self, *arguments: object, **settings: str) -> harness.Finished:
        return harness.run([HAFT, *arguments], self.folder, settings)

    def report(self, *options: object) -> Any:
        return json.loads(self.haft("report", "--format", "json", *options, "out").stdout)

    def assert_leaks(self, count: int, *command: object) -> harness.Finished:
        job = self.haft("run", "--heap", "--out", "out", "--", *command)
        self.assertEqual((job.returncode, sum(each["count"] for each in self.report()["findings"])),
                         (harness.FINDINGS_STATUS if count else 0, count), job.stderr)
        return job

    def assert_excused(self, runtime: str, *command: object) -> None:
        self.assertRegex(self.assert_leaks(0, *command).stderr, f"lost by .*{runtime}")

    def fake_nccl(self) -> Path:
        return self.library("libnccl.so.2", RUNTIME, "-Wl,-soname,libnccl.so.2")


class Modules(Case):
    def test_a_program_is_the_users_in_any_folder_and_under_any_name(self) -> None:
        for name in ("numpy/bench/app", "envs/mpi4py/bin/app", "lib-dynload/app", "python3_test",
                     "python3"):
            with self.subTest(name=name):
                self.assert_leaks(50, self.build(name, RUNTIME + CALLS_WORK))

    def test_a_library_is_the_users_whatever_its_name_resembles(self) -> None:
        for name in ("libmpi_helpers.so", "libevent_mine.so", "libucx_tools.so", "mca_solver.so",
                     "mca_my_solver.so"):
            with self.subTest(name=name):
                library = self.library(name, RUNTIME, f"-Wl,-soname,{name}")
                self.assert_leaks(50, self.build("app", CALLS_WORK, library))
        self.assert_leaks(50, self.build("app", CALLS_WORK, self.library("libnccl.so.2", RUNTIME)))

    def test_a_runtime_is_known_by_its_soname_also_when_the_binaries_are_gone(self) -> None:
        renamed = self.fake_nccl().rename(self.folder / "other.so")
        program = self.build("app", """#include <dlfcn.h>
            int main(void) { ((void (*)(void))dlsym(dlopen("./other.so", RTLD_NOW), "work"))(); }
            """, "-ldl")
        self.assert_excused("NCCL", program)
        renamed.unlink()
        program.unlink()
        report = self.report()
        self.assertEqual((report["findings"], report["heap"]["lost_by_runtimes_bytes"]), ([], 5000))

    def test_a_library_works_for_the_runtime_that_links_it_but_a_callback_does_not(self) -> None:
        mine = self.library("libmine.so", "void mine(void) { " + LOSE % 'strdup("a")' + " }")
        calls = "void mine(void); int call(void (*)(void)); int main(void) { call(mine); }"
        self.assert_leaks(50, self.build("app", calls, self.fake_nccl(), mine))
        linking = self.library("libnccl.so.2", "void mine(void); void work(void) { mine(); }",
                               "-Wl,-soname,libnccl.so.2", mine)
        self.assert_excused("NCCL", self.build("app", CALLS_WORK, linking))

    def test_a_runtime_that_is_linked_in_is_known_by_its_symbols(self) -> None:
        mpi = self.build("mpi.o", "static void lose(void) { " + LOSE % 'strdup("a")' + """ }
            void PMPI_Init(void) { lose(); }
            void MPIR_Call(void (*back)(void)) { back(); }""", "-c")
        self.assert_excused("MPI", self.build(
            "app", "void PMPI_Init(void); int main(void) { PMPI_Init(); }", "-g", mpi))
        self.assert_leaks(50, self.build(
            "app", RUNTIME + "void MPIR_Call(void (*)(void)); int main(void) { MPIR_Call(work); }",
            "-g", mpi))
        self.assert_leaks(50, self.build("app", RUNTIME + CALLS_WORK, "-Dwork=MPI_my_helper"))

    def test_a_constructor_is_the_users_if_it_was_built_with_lines(self) -> None:
        text = "__attribute__((constructor)) " + RUNTIME
        for flags, count in (["-g"], 50), ([], 0):
            self.assert_leaks(count, self.build("app", "int main(void) {}", "-Wl,--no-as-needed",
                                                self.library("libmine.so", text, *flags)))
        self.assert_leaks(50, self.build("app", text + "int main(void) {}"))

    def test_what_openmp_runs_or_hands_out_is_the_programs(self) -> None:
        for body in ('_Pragma("omp parallel num_threads(2)") _Pragma("omp master")'
                     + LOSE % "malloc(8)", LOSE % "omp_alloc(8, omp_default_mem_alloc)"):
            job = self.haft("run", "--heap", self.build(
                "app", "#include <omp.h>\nint main(void) { " + body + " }", "-fopenmp"))
            self.assertEqual(job.returncode, harness.FINDINGS_STATUS, job.stderr)

    def test_a_tool_of_the_systems_is_excused_unless_it_is_the_command(self) -> None:
        rules = self.folder / "rules"
        rules.write_text(f"runtime tools\nfolder {self.folder}/* /lib* /usr/lib*\n")
        program = self.build("app", RUNTIME + CALLS_WORK)
        for command, status in (["sh", "-c", "./app; :"], 0), ([program], harness.FINDINGS_STATUS):
            job = self.haft("run", "--heap", "--runtime-rules", rules, "--", *command)
            self.assertEqual(job.returncode, status, job.stderr)

    @unittest.skipUnless(shutil.which("perl"), "needs Perl")
    def test_what_perl_leaves_to_its_exit_fails_nothing(self) -> None:
        self.assert_excused("Perl", "perl", "-e", "1")

    @unittest.skipUnless(shutil.which("java"), "needs Java")
    def test_the_jvms_own_leaks_fail_nothing(self) -> None:
        (self.folder / "App.java").write_text(
            "public class App { public static void main(String[] a) {} }")
        self.assert_excused("the JVM", "java", "App.java")


class Python(Case):
    def extension(self, package: str) -> None:
        self.library(f"{package}/solver.so", "#include <Python.h>\n" + RUNTIME + """
            static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "solver"};
            PyObject *PyInit_solver(void) { work(); return PyModule_Create(&definition); }""",
                     f"-I{sysconfig.get_path('include')}")

    @unittest.skipUnless(Path(sysconfig.get_path("include"), "Python.h").exists(), "needs Python.h")
    def test_an_extension_is_known_by_the_name_that_it_is_imported_under(self) -> None:
        self.extension("numpy")
        self.assert_leaks(50, sys.executable, "-c",
                          "import sys; sys.path.insert(0, 'numpy'); import solver")
        (self.folder / "numpy/__init__.py").touch()
        self.assert_excused("NumPy", sys.executable, "-c", "import numpy.solver")

    def test_what_a_script_allocates_through_ctypes_is_its_own(self) -> None:
        script = "import ctypes\nfor i in range(50): ctypes.CDLL(None).malloc(100)"
        for command in ([sys.executable, "-c", script], ["sh", "-c", f"python3 -c '{script}'; :"]):
            job = self.haft("run", "--heap", "--", *command)
            self.assertEqual(job.returncode, harness.FINDINGS_STATUS, job.stderr)
            self.assertIn("<string>:2", job.stderr)


class Rules(Case):
    def test_a_runtimes_leak_is_one_line_and_a_flag_shows_its_stack(self) -> None:
        program = self.build("app", CALLS_WORK, self.fake_nccl())
        job = self.haft("run", "--heap", "--out", "out", program, HAFT_ON_ERROR="abort",
                        HAFT_PRINT="1")
        self.assertEqual(job.returncode, 0, job.stderr)
        self.assertEqual(re.findall(".*(?:lost|leak).*", job.stderr),
                         ["haft: 4.88 KiB lost by NCCL is no finding; --runtime-leaks shows where"])
        [leak] = self.report("--runtime-leaks")["runtime_leaks"]
        self.assertEqual((leak["runtime"], leak["count"], leak["site"]["function"]),
                         ("NCCL", 50, "main"))
        for form in ("text", "html"):
            shown = self.haft("report", "--runtime-leaks", "--format", form, "out")
            self.assertEqual(shown.returncode, 0)
            self.assertRegex(shown.stdout, "(?s)[lL]ost by.*NCCL.* in main")

    def test_the_rules_can_be_printed_turned_off_and_added_to(self) -> None:
        self.assert_excused("NCCL", self.build("app", CALLS_WORK, self.fake_nccl()))
        self.assertEqual(len(self.report("--no-runtime-rules")["findings"]), 1)
        for text in (self.haft("rules").stdout,
                     "\ufeff\r\n Runtime  my own # a remark\r\n\tLIBRARY a  libnccl.so.*\r\n"):
            (self.folder / "rules").write_text(text)
            report = self.report("--runtime-rules", "rules", "--no-runtime-rules")
            self.assertEqual((report["findings"], report["heap"]["lost_by_runtimes_bytes"]),
                             ([], 5000))

    def test_a_bad_rule_is_named(self) -> None:
        for text, cause in (("library a", "rules:1: a line 'runtime NAME' must come first"),
                            ("runtime a\nsoname b", "rules:2: 'soname' is not a key"),
                            ("runtime \n", "rules:1: nothing follows 'runtime'")):
            (self.folder / "rules").write_text(text)
            job = self.haft("run", "--runtime-rules", "rules", "true")
            self.assertEqual(job.returncode, harness.NOT_AUDITED_STATUS)
            self.assertIn(cause, job.stderr)


class Owners(Case):
    def test_a_lost_owner_is_one_finding_with_all_that_it_holds(self) -> None:
        parts = "".join(f"parts[{number}] = malloc({number + 1});\n" for number in range(40))
        job = self.assert_leaks(2, self.build("app", """
            static void build(void) { void **parts = malloc(40 * sizeof *parts);\n""" + parts + """}
            int main(void) { build();
                             build(); }""", "-g"))
        [finding] = self.report()["findings"]
        self.assertEqual([(clue["count"], clue["bytes"]) for clue in finding["clues"][1:]],
                         [(2, 2 * size) for size in range(40, 0, -1)])
        self.assertEqual(job.stderr.count("holds what was created"), 4)
        self.assertIn("in all it holds 80, 1640 bytes, from 40 lines", job.stderr)

    def test_the_programs_block_does_not_hide_behind_a_runtimes(self) -> None:
        runtime = self.library("libnccl.so.2", "void keep(void *it) { *(void **)malloc(8) = it; }",
                               "-Wl,-soname,libnccl.so.2")
        self.assert_leaks(1, self.build("app", "void keep(void *); int main(void) { "
                                        "keep(malloc(100)); }", runtime))
        self.assertEqual(self.report()["heap"]["lost_by_runtimes_bytes"], 8)


@unittest.skipUnless(shutil.which("gfortran"), "needs gfortran")
class Fortran(Case):
    def test_only_the_leak_is_found_however_the_program_is_built(self) -> None:
        text = (Path(__file__).parent
                / "cases/takes_no_variable_of_a_fortran_main_for_a_leak.f90").read_text()
        for flags in ("-O0", "-O1", "-O1 -no-pie", "-O0 -static-libgfortran",
                      "-O1 -static-libgfortran", "-O0 -static-libgfortran -s"):
            with self.subTest(flags=flags):
                self.assert_leaks(1, self.build("app", text, *flags.split(), suffix=".f90"))

    def test_results_of_the_runtime_and_of_subroutines_are_variables_too(self) -> None:
        text = """module m
                  contains
                  subroutine fill(a); real, allocatable :: a(:, :); allocate(a(30, 30))
                  call random_number(a); end
                  end
                  use m; real, allocatable :: a(:, :), b(:, :), c(:)
                  call fill(a); b = matmul(a, transpose(a)); c = pack(a, a > 0.5)
                  print *, sum(b), sum(c)
                  end"""
        for flags in ("-g -O2", "-O2", "-g -O2 -static-libgfortran", "-O0 -static-libgfortran"):
            with self.subTest(flags=flags):
                self.assert_leaks(0, self.build("app", text, *flags.split(), suffix=".f90"))

    def test_a_block_that_the_main_program_drops_is_a_leak_where_that_is_certain(self) -> None:
        text = """real, pointer :: a(:)
                  do i = 0, command_argument_count()
                    allocate(a(1000 + i)); a = command_argument_count()
                    print *, sum(a); nullify(a)
                  end do
                  end"""
        self.assert_leaks(1, self.build("app", text, "-g", "-O0", suffix=".f90"))
        optimised = self.build("app", text, "-g", "-O2", "-static-libgfortran", suffix=".f90")
        self.assertIn("leak of memory", self.haft("run", "--heap", optimised, *"abcd").stderr)
        self.assert_leaks(0, optimised)
        [gap] = self.report()["unchecked"]
        self.assertEqual((gap["partial"], "Fortran main program" in gap["what"]), (True, True))


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *sys.argv[2:]])
