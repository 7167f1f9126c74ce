#!/usr/bin/env python3
"""haft run --heap on programs without MPI.

usage: processes.py HAFT [TEST...]      (SEEDS in the environment: how many random heaps)
"""
import os
import re
import shutil
import sys
import tempfile
import unittest
from pathlib import Path

import harness

HAFT = Path(sys.argv[1]).resolve()
BUILD = HAFT.parent.parent
HERE = Path(__file__).resolve().parent
PROGRAMS = HERE / "programs"
MODES = ("--heap", "--heap=sample")


def names_in(source: str) -> list[str]:
    return re.findall(r"RUN\((\w+)\)", (PROGRAMS / source).read_text())[1:]


def gaps(result: harness.Audit) -> str:
    return "\n".join(f"{each['what']}: {each['why']}" for each in result.report["unchecked"])


class Case(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def build(self, source: str, *flags: object, name: str = "program") -> Path:
        done = harness.run(["g++" if source.endswith(".cpp") else "gcc", "-g", "-O1", "-w",
                            "-pthread", "-o", name, PROGRAMS / source, *flags], self.folder)
        self.assertEqual(done.returncode, 0, done.stderr)
        return self.folder / name

    def audit(self, mode: str, *command: object, **more) -> harness.Audit:
        return harness.audit(HAFT, "mpich", command, self.folder, 0, [mode], **more)

    def assert_marks(self, source: str, result: harness.Audit) -> None:
        self.assertEqual(harness.differences(harness.marks(PROGRAMS / source), result.places()), [],
                         result.output())
        self.assertEqual(result.job.returncode, harness.FINDINGS_STATUS, result.output())

    def assert_unharmed(self, mode: str, *command: object, **more) -> harness.Audit:
        plain = harness.run(command, self.folder, **more)
        result = self.audit(mode, *command, **more)
        self.assertEqual((result.job.returncode, result.job.stdout, result.places()),
                         (0, plain.stdout, {}), result.output())
        return result


class Harm(Case):
    def test_correct_programs_run_as_without_haft(self) -> None:
        plugin = self.build("plugin.c", "-shared", "-fPIC", name="plugin.so")
        linked = shutil.copy(plugin, self.folder / "linked.so")
        program = self.build("harmless.c", "-Wl,--no-as-needed", linked)
        for name in names_in("harmless.c"):
            for mode in MODES:
                with self.subTest(name=name, mode=mode):
                    result = self.assert_unharmed(mode, program, name)
                    self.assertEqual(result.report["notes"], [])
                    self.assertIn("peak_bytes", result.report["heap"]["ranks"][0])

    def test_a_heap_beside_jemalloc_or_libhaft_is_traced(self) -> None:
        libhaft = ["-DLIBHAFT", f"-I{HERE.parents[2]}/include", f"-L{BUILD}", "-lhaft",
                   f"-Wl,-rpath,{BUILD}"]
        for flags in (["-ljemalloc"], ["-DFURTHER", "-ljemalloc"], libhaft,
                      [*libhaft, "-ljemalloc"]):
            program = self.build("allocators.cpp", *flags)
            with self.subTest(flags=flags):
                self.assert_marks("allocators.cpp", self.audit("--heap", program))
                self.assertEqual(self.audit("--heap=sample", program).job.stdout, "x" * 30 + "\n")

    def test_a_heap_that_cannot_be_seen_is_left_alone_and_named(self) -> None:
        for flags, reason in ((["-DOWN"], "a malloc of its own"),
                              (["-fsanitize=address"], "a sanitizer")):
            with self.subTest(flags=flags):
                result = self.audit("--heap", self.build("allocators.cpp", *flags),
                                    settings={"ASAN_OPTIONS": "detect_leaks=0"})
                self.assertEqual((result.job.stdout, result.places()), ("x" * 30 + "\n", {}))
                self.assertRegex(gaps(result), f"the heap of program: .*{reason}")
                self.assertEqual(result.job.returncode, harness.NOT_AUDITED_STATUS)

    def test_an_allocator_is_served_by_any_of_its_names(self) -> None:
        for library in ("c", "jemalloc", ":libtcmalloc_minimal.so.4", "mimalloc"):
            program = self.build("further.c", "-Wl,--no-as-needed", f"-l{library}")
            for mode in MODES:
                with self.subTest(library=library, mode=mode):
                    result = self.assert_unharmed(mode, program)
                    self.assertEqual(result.job.stdout, f"{0 if library == 'c' else 3} kept\n")
                    self.assertEqual("own functions" in gaps(result), library != "c")
        own = self.build("further.c", "-DOWN", "-l:libjemalloc.a", "-lm")
        self.assertEqual(self.audit("--heap", own).job.stdout,
                         harness.run([own], self.folder).stdout)

    def test_memory_stays_within_its_bound(self) -> None:
        program = self.build("usage.c")
        for name in ("aligned", "threads"):
            plain = int(harness.run([program, name], self.folder).stdout)
            for mode, share, extra_kib in (("--heap", 1.5, 32 << 10),
                                           ("--heap=sample", 1.05, 16 << 10)):
                with self.subTest(name=name, mode=mode):
                    self.assertLess(int(self.audit(mode, program, name).job.stdout),
                                    share * plain + extra_kib)

    def test_sampling_writes_nothing_that_the_program_can_read(self) -> None:
        program = self.build("usage.c")
        self.assertEqual(self.audit("--heap=sample", program, "patterns").job.stdout, "0\n")
        self.assertNotEqual(self.audit("--heap", program, "patterns").job.stdout, "0\n")

    def test_the_tools_of_a_job_script_leave_no_file_and_fail_nothing(self) -> None:
        self.assert_unharmed("--heap", "bash", "-c", "ls -l / | sort | sed s/a/b/ | awk '{ n++ }'; "
                             f"tar cf /dev/null {PROGRAMS} 2>&-; {self.build('holders.c')}; :")
        self.assertEqual(len(list(self.folder.glob("out/*.haft"))), 1)

    def test_a_script_of_small_programs_passes_unless_it_launches_a_job(self) -> None:
        small = self.folder / "small"
        shutil.copy(shutil.which("true"), small)
        self.assertEqual(self.assert_unharmed("--heap", "sh", "-c", f"{small}; :").report["notes"],
                         [])
        self.assertIn("nothing to report",
                      self.assert_unharmed("--heap", "sh", "-c", "ls /; :").job.stderr)
        self.assertEqual(self.audit("--heap", "sh", "-c", "mpiexec --version; :").job.returncode,
                         harness.NOT_AUDITED_STATUS)

    def test_a_script_file_passes_unless_it_or_one_that_it_names_launches_a_job(self) -> None:
        scripts = {"tools": "#!/bin/sh\n# not with mpiexec\n[ $# = 0 ] || ./tools\ncat notes\n",
                   "notes": "start it with mpiexec\n",
                   "step.sh": "[ $# = 0 ] && launcher=mpiexec\n$launcher --version\n:\n",
                   "job": "#!/bin/sh\n./tools\n. ./step.sh\n"}
        for name, text in scripts.items():
            (self.folder / name).write_text(text)
            (self.folder / name).chmod(0o755)
        self.assertIn("nothing to report", self.assert_unharmed("--heap", "./tools").job.stderr)
        for command in (["./job"], ["sh", "job"], ["sh", "step.sh"], ["sh", "-c", "./job; :"]):
            self.assertEqual(self.audit("--heap", *command).job.returncode,
                             harness.NOT_AUDITED_STATUS, command)

    def test_a_program_that_haft_cannot_enter_is_found_under_any_name(self) -> None:
        static = self.build("parked.c", "-static")
        for folder in ("n=4", "a b"):
            (self.folder / folder).mkdir()
            shutil.copy(static, self.folder / folder / "app")
        for name, line in (("job", "./n=4/app"), ("quoted", "X=1 './a b/app'")):
            (self.folder / "a b" / name).write_text(f"#!/bin/sh\n{line}\n:\n")
            (self.folder / "a b" / name).chmod(0o755)
        path = {"PATH": f"{self.folder}/a b:{os.environ['PATH']}"}
        for command in (["./n=4/app"], ["./a b/app"], ["env", "./a b/app"], ["app"], ["job"],
                        ["env", "job"], ["sh", "-c", "job; :"], ["quoted"]):
            self.assertEqual(self.audit("--heap", *command, settings=path).job.returncode,
                             harness.NOT_AUDITED_STATUS, command)


class Endings(Case):
    def test_no_end_is_changed_and_none_hides_a_leak(self) -> None:
        program = self.build("endings.c")
        for name in names_in("endings.c"):
            for mode in MODES:
                with self.subTest(name=name, mode=mode):
                    result = self.assert_unharmed(mode, program, name)
                    self.assertEqual(result.job.stdout, name + "\n")
                    self.assertEqual("could not be stopped" in gaps(result),
                                     name == "a_thread_cannot_be_stopped", gaps(result))
            with self.subTest(name=name, leaks=True):
                self.assert_marks("endings.c", self.audit("--heap", program, name, "lose"))

    def test_an_end_that_passes_haft_by_is_listed(self) -> None:
        program = self.build("ends.c")
        for command, status, gap_count in (([program, "by", "a", "call"], 125, 1),
                                           (["sh", "-c", f"{program} by a call; :"], 0, 1),
                                           ([program, "by", "exec", "of", "true"], 0, 0)):
            result = self.audit("--heap", *command)
            self.assertEqual((result.job.returncode, gaps(result).count("left no time")),
                             (status, gap_count), result.output())

    def test_a_script_that_hides_a_kill_does_not_pass(self) -> None:
        result = self.audit("--heap", "sh", "-c", f"{self.build('holders.c')} killed; :")
        self.assertIn("left no time", gaps(result))
        self.assertEqual(result.job.returncode, harness.NOT_AUDITED_STATUS)

    def test_a_check_that_cannot_be_made_does_not_pass(self) -> None:
        result = self.audit("--heap", self.build("ends.c"), "without", "descriptors")
        self.assertIn("a free file descriptor", gaps(result))
        self.assertEqual(result.job.returncode, harness.NOT_AUDITED_STATUS)


class Findings(Case):
    def test_misuse_of_a_traced_block_of_any_size_is_named_and_survived(self) -> None:
        program = self.build("misuse.c")
        for size in (50000, 80000, 1 << 20, 10 << 20, 100 << 20):
            for mode in MODES:
                with self.subTest(size=size, mode=mode):
                    result = self.audit(mode, program, size)
                    self.assert_marks("misuse.c", result)
                    self.assertEqual(result.job.stdout, "survived\n")

    def test_misuse_of_work_arrays_is_named_and_survived(self) -> None:
        program = self.build("work_arrays.c")
        for size in (1100, 2048, 4096, 4097, 16280, 100000):
            with self.subTest(size=size):
                result = self.audit("--heap", program, size)
                self.assert_marks("work_arrays.c", result)
                self.assertEqual(result.job.stdout, "survived\n")

    def test_a_late_second_free_of_a_sampled_block_is_survived(self) -> None:
        result = self.audit("--heap=sample", self.build("misuse.c"), 300000, "late")
        self.assertEqual((result.job.stdout, [place[0] for place in result.places()]),
                         ("survived\n", ["foreign-free"]))

    def test_sampling_takes_the_same_blocks_in_each_run(self) -> None:
        program = self.build("random_heap.c")
        first, *others = (self.audit("--heap=sample", program, 5).report["heap"]["at_peak"]
                          for _ in range(3))
        self.assertEqual(others, [first, first])

    def test_leaks_and_misuse_are_named_and_survived(self) -> None:
        result = self.audit("--heap", self.build("faulty.cpp"))
        self.assert_marks("faulty.cpp", result)
        self.assertEqual(result.job.stdout, "survived\n")
        self.assertRegex(result.job.stderr, r"holds .*faulty\.cpp")

    def test_a_library_is_not_taken_for_the_one_that_it_replaced(self) -> None:
        sizes = {f"library-{size}.so": size for size in (41, 42, 43)}
        for name, size in sizes.items():
            self.build("reloads.c", "-shared", "-fPIC", f"-DSIZE={size}", name=name)
        for flags in [], ["-DOWN_FREE"]:
            result = self.audit("--heap", self.build("reloads.c", *flags),
                                *(f"./{name}" for name in sizes),
                                settings={"HAFT_CHECK_ACCESSES": "0"})
            self.assertLess(len(set(result.job.stdout.split())), len(sizes), "no address again")
            self.assertEqual({Path(each["site"]["module"]).name: each["bytes"]
                              for each in result.report["findings"]}, sizes, result.output())

    def test_what_the_last_call_left_on_the_stack_hides_no_leak(self) -> None:
        for ending in "return 0", "exit(0)":
            (self.folder / "last.cpp").write_text(
                "#include <cstdlib>\n#include <vector>\nvoid *volatile sink;\n"
                "void lose() { sink = new std::vector<char>(60000); sink = 0; }\n"
                f"int main() {{ lose(); {ending}; }}\n")
            result = self.audit("--heap", self.build(str(self.folder / "last.cpp"), "-O0"))
            self.assertEqual([each["site"]["line"] for each in result.report["findings"]], [4])

    def test_an_overrun_into_the_c_librarys_records_is_named(self) -> None:
        result = self.audit("--heap", self.build("ends.c"), "overrun")
        self.assertEqual(harness.differences(harness.marks(PROGRAMS / "ends.c"), result.places()),
                         [], result.output())

    def test_a_program_is_no_runtime_by_the_name_of_its_folder(self) -> None:
        (self.folder / "libevent-demo").mkdir()
        for name in ("libevent-demo/hydra_solver", "slurm_test", "time", "sh"):
            self.assert_marks("parked.c", self.audit("--heap", self.build("parked.c", name=name)))

    def test_a_launcher_has_such_a_name_and_starts_programs(self) -> None:
        for name in ("jsrun", "mpiexec-mpich", "mpirun_dbg", "prte"):
            self.assert_marks("parked.c", self.audit("--heap", self.build("parked.c", name=name)))
            launcher = self.build("parked.c", "-Wl,-u,fork", name=name)
            self.assertEqual(self.audit("--heap", launcher).places(), {})
        static = self.build("parked.c", "-static", name="hydra_solver")
        self.assertIn("is linked statically", self.audit("--heap", static).output())

    def test_a_thread_that_waits_at_exit_hides_no_leak(self) -> None:
        program = self.build("parked.c")
        self.assert_marks("parked.c", self.audit("--heap", program))
        sampled = self.audit("--heap=sample", program)
        self.assert_marks("parked.c", sampled)
        self.assertIn("among the sampled blocks", " ".join(sampled.report["notes"]))

    @unittest.skipUnless(shutil.which("valgrind"), "needs Valgrind")
    def test_random_heaps_have_memchecks_leaks_and_the_models_peak(self) -> None:
        program = self.build("random_heap.c")
        # Seed 6 frees small blocks just after it has filled a large one.
        for seed in range(5, 5 + int(os.environ.get("SEEDS", 2))):
            # At Memcheck's usual addresses, a 32-bit number can pass for a pointer.
            memcheck = harness.run(["valgrind", "--aspace-minaddr=0x200000000",
                                    "--undef-value-errors=no", program, seed], self.folder)
            lost = [[int(number.replace(",", "")) for number in pair] for pair in
                    re.findall(r"(?:definitely|indirectly) lost: (\S+) bytes in (\S+)",
                               memcheck.stderr)]
            result = self.audit("--heap", program, seed)
            parts = [part for each in result.report["findings"] for part in
                     [each, *(clue for clue in each["clues"] if "holds" in clue["role"])]]
            with self.subTest(seed=seed):
                self.assertEqual([sum(part[key] for part in parts) for key in ("bytes", "count")],
                                 [sum(column) for column in zip(*lost)])
                model = int(result.job.stdout)
                self.assertAlmostEqual(result.report["heap"]["ranks"][0]["peak_bytes"], model,
                                       delta=min(model / 128, 256 << 10))


class Totals(Case):
    def test_a_system_tool_that_fills_one_large_block_is_followed(self) -> None:
        fill = "dd if=/dev/zero of=/dev/null bs=100M count=1; :"
        heap = self.audit("--heap", "sh", "-c", fill).report["heap"]
        self.assertAlmostEqual(heap["ranks"][0]["peak_bytes"], 100 << 20, delta=3 << 20)

    def test_data_that_is_built_and_then_held_is_no_growth(self) -> None:
        self.assertEqual(self.audit("--heap", self.build("ends.c")).report["growth"], [])

    def test_a_stall_inside_a_measurement_hides_no_growth(self) -> None:
        result = self.audit("--heap", self.build("stalls.c", "-rdynamic"),
                            settings={"HAFT_CHECK_ACCESSES": "0"})  # they read the clock too
        self.assertEqual(result.job.returncode, 0, result.output())
        lines = (PROGRAMS / "stalls.c").read_text().splitlines()
        self.assertEqual([lines[each["site"]["line"] - 1].split()[-2]
                          for each in result.report["growth"]], ["large", "small"])
        for each in result.report["growth"]:
            self.assertLess(each["from_bytes"], each["bytes"] / 8, "its start was not seen")

    def test_the_peak_has_what_was_touched_also_after_a_kill(self) -> None:
        program = self.build("holders.c")
        lines = {mark[1]: number for number, line in
                 enumerate((PROGRAMS / "holders.c").read_text().splitlines(), 1)
                 if (mark := re.search(r"; /\* (\w+) \*/", line))}
        # Six standard deviations of the sample; and a huge page, or what a thread keeps back.
        for mode, error in (("--heap", 2 << 20), ("--heap=sample", 19e6)):
            for ending in ([], ["killed"]):
                with self.subTest(mode=mode, ending=ending):
                    heap = self.audit(mode, program, *ending).report["heap"]
                    held = {each["site"].get("line"): each["bytes"] for each in heap["at_peak"]}
                    self.assertEqual(heap["estimated"], mode != "--heap")
                    self.assertEqual(held[lines["whole"]], 1e8)
                    self.assertAlmostEqual(held[lines["mapped"]], 1e8, delta=4 << 20)
                    self.assertAlmostEqual(held[lines["small"]], 1e8, delta=error)
                    self.assertLess(held.get(lines["reserved"], 0), 5 << 20)


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *sys.argv[2:]])
