"""Programs that cannot be audited, workers that their parent ends, and what each does to the
status."""
import os
import shutil
import sys
import unittest

from harness import HERE, SANITIZED, SUBJECT, Case, as_rank

HAS_AUDITOR = os.environ["TEST_AUDITOR"] == "true" and not SANITIZED
# Its status shows whether it got the arguments "a" and "b", or none.
PROGRAM = "int main(int n, char **v) { return n > 1 && (n != 3 || *v[1] != 97 || *v[2] != 98); }"
MPI_PROGRAM = "#include <mpi.h>\nint main(void) { MPI_Init(0, 0); return MPI_Finalize(); }"


class Programs(Case):
    def build(self, name, *flags, source=PROGRAM, compiler="gcc"):
        headers = "".join(f"#include <{each}.h>\n" for each in ("signal", "stdlib", "unistd"))
        (self.folder / "app.c").write_text(headers + source)
        self.call(compiler, "app.c", "-o", name, *flags, status=0)

    def gaps(self, *command, flag="--heap", status, **more):
        """Runs a command, and returns what the report lists as unchecked, with the reasons."""
        self.haft("run", *filter(None, [flag]), "--out", "out", "--", *command, status=status,
                  **more)
        report = self.report(status={0: 0, 23: 1, 125: 2}[status])
        return {each["what"]: each["why"] for each in report.get("unchecked", [])}


@unittest.skipUnless(HAS_AUDITOR, "needs the auditor")
class Starting(Programs):
    def setUp(self):
        super().setUp()
        self.build("static", "-static")
        self.build("dynamic")

    def test_a_static_program_is_named_however_it_is_started(self):
        self.call("gcc", "-D_GNU_SOURCE", "-pthread", HERE / "run/starter.c", "-o", "starter",
                  status=0)
        path = {"PATH": f"/nowhere:{self.folder}"}
        for way in ("execve execv execvp execvpe execl execlp execle fexecve posix_spawn "
                    "posix_spawnp").split():
            folder = "" if way.rstrip("e").endswith("p") else "./"
            with self.subTest(way):
                [(what, why)] = self.gaps("./starter", way, folder + "static", env=path,
                                          status=125).items()
                self.assertRegex(f"{what}: {why}", "/static: it is linked statically")
                self.assertEqual(self.gaps("./starter", way, folder + "dynamic", env=path,
                                           status=0), {})

    def test_it_fails_a_script_and_a_rank_but_findings_come_first(self):
        script = "./dynamic; ./static; ./static; true"
        for env in {}, as_rank(0, 1):
            self.assertEqual(list(self.gaps("sh", "-c", script, env=env, status=125)), ["./static"])
            self.assertEqual(len(self.files("*.g*.haftnote")), 1)
        self.assertIn("./static", self.gaps("sh", "-c", f"./static; {SUBJECT} block", status=23))
        self.assertEqual(self.gaps("./dynamic", status=0), {})
        self.assertEqual(len(self.files("*")), 2)

    def test_without_mpi_it_has_nothing_that_a_plain_run_checks(self):
        self.assertIn("./static",
                      self.gaps("sh", "-c", f"./static; {SUBJECT} clean", flag=None, status=0))

    def test_the_command_and_the_interpreter_of_a_script_are_checked(self):
        self.build("interpreter", "-static", source="int main(void) {}")
        (self.folder / "script").write_text("#! ./interpreter -x\n")
        (self.folder / "script").chmod(0o755)
        self.assertIn("./static", self.gaps("./static", status=125))
        self.assertIn("./interpreter", self.gaps("./script", status=125))

    def test_a_program_that_loses_hafts_settings_is_named(self):
        for start, lost in (("env -i", "LD_PRELOAD, HAFT_OUT"), ("env -u HAFT_HEAP", "HAFT_HEAP"),
                            ("LD_PRELOAD=libm.so.6", "LD_PRELOAD")):
            gaps = self.gaps("sh", "-c", f"./dynamic; {start} ./dynamic", status=125)
            self.assertIn(f"without haft's {lost}", gaps["./dynamic"])
        self.gaps("sh", "-c", f"{SUBJECT} clean; env -i {SUBJECT} block", flag=None, status=125)

    def test_the_systems_tools_are_listed_and_fail_nothing(self):
        shutil.copy(self.folder / "dynamic", self.folder / "ssh")
        gaps = self.gaps("sh", "-c", "./dynamic; env -i /bin/ls; ./ssh; ldd ./dynamic", status=0)
        self.assertEqual(sorted(gaps), ["./ssh", "/bin/ls"])
        self.assertEqual(list(self.gaps("sh", "-c", "env -i /bin/ls; true", status=0)), ["/bin/ls"])
        self.assertEqual(self.gaps("sh", "-c", "ls; true", status=0), {})

    def test_a_run_that_audits_nothing_fails_if_programs_may_have_run_elsewhere(self):
        shutil.copy(self.folder / "static", self.folder / "srun")
        self.assertEqual(self.gaps("sh", "-c", "./srun; true", status=125), {})
        self.assertIn("/bin/sh", self.gaps("env", "-i", "/bin/sh", "-c", "./dynamic", status=125))

    @unittest.skipIf(os.geteuid(), "only root may give a file away")
    def test_a_set_user_id_program_is_named(self):
        os.chown(self.folder / "dynamic", 65534, -1)
        (self.folder / "dynamic").chmod(0o4755)
        self.assertIn("set-user-ID", self.gaps("./dynamic", status=125)["./dynamic"])

    def test_a_program_that_fails_to_start_is_no_gap(self):
        script = "import subprocess as s\ntry: s.run(['./static', 'x' * 200000])\nexcept OSError: 0"
        for env in {}, as_rank(0, 1):
            self.assertEqual(self.gaps(sys.executable, "-c", script, env=env, status=0), {})

    def test_a_static_mpi_is_named_even_when_stripped(self):
        linked = "-l:libmpich.a -lhwloc -l:libucp.so.0 -l:libucs.so.0 -lm -pthread".split()
        flags = self.call("pkg-config", "--cflags", "mpich").stdout.split()
        (self.folder / "mpi.c").write_text(MPI_PROGRAM)
        if self.call("gcc", "-s", "mpi.c", "-o", "inside", *flags, *linked).returncode:
            self.skipTest("needs MPICH's static library")
        env = {"UCX_TLS": "self", "HWLOC_COMPONENTS": "-gl,-opencl,-pci"}
        for flag in None, "--heap=sample":
            gaps = self.gaps("sh", "-c", f"{SUBJECT} clean; ./inside", flag=flag, env=env,
                             status=125)
            self.assertIn("has MPI linked into it statically", gaps["./inside"])
        self.build("all", "-static", "-s", source='int main(int n) { return "MPI_Init"[n + 7]; }')
        self.gaps("sh", "-c", f"{SUBJECT} clean; ./all", flag=None, status=125)


@unittest.skipUnless(HAS_AUDITOR, "needs the auditor")
class Workers(Programs):
    def setUp(self):
        super().setUp()
        self.build("worker", "-w", source="int main(void) { write(1, malloc(1), 1); pause(); }")

    def cut_short(self, script, start="", status=0, **more):
        self.haft("run", "--heap=sample", "--out", "out", sys.executable, "-c",
                  "import os, subprocess as s, time\n"
                  f"w = s.Popen({start or ['./worker']}, stdout=s.PIPE, start_new_session=True)\n"
                  f"w.stdout.read(1); time.sleep(.2); {script}; w.wait(); w.stdout.read()",
                  status=status, **more)
        count = self.report()["cut_short"]
        self.report(status=2 if count else 0)
        return count

    def test_a_worker_that_its_parent_ends_is_no_failure(self):
        for env in {}, as_rank(0, 1):
            for script in "w.terminate()", "w.kill()", "os.killpg(w.pid, 9)":
                self.assertEqual(self.cut_short(script, env=env), 0, script)
        self.assertEqual(self.cut_short("os.killpg(w.pid, 15)", ["sh", "-c", "./worker; :"]), 0)

    def test_nor_is_one_that_is_ended_as_it_makes_its_file(self):
        empty = "open(f'out/host.{w.pid}.0123456789ab.haft', 'w'); "
        self.assertEqual(self.cut_short(empty + "w.kill()"), 0)

    def test_one_that_outlives_the_command_is_a_partial_gap(self):
        script = """mkfifo up; ./worker >up 2>&- & echo $! >pid; head -c1 up >/dev/null; rm up"""
        for env in {}, as_rank(0, 1):
            with self.subTest(env):
                printed = self.haft("run", "--heap", "--out", f"out{len(env)}", "--", "sh", "-c",
                                    script, env=env, status=0).stderr
                self.addCleanup(os.kill, int((self.folder / "pid").read_text()), 9)
                printed += self.haft("report", f"out{len(env)}", status=2).stdout
                self.assertEqual(printed.count("worker still ran when the command ended"),
                                 1 if env else 2, printed)

    def test_any_other_death_still_is(self):
        self.assertEqual(self.cut_short("os.kill(w.pid, 11)", status=125), 1)
        self.assertEqual(self.cut_short("os.system(f'kill -9 {w.pid}')", status=125), 1)
        self.assertEqual(self.cut_short("w.kill()", ["env", "PMI_RANK=0", "./worker"],
                                        status=125), 1)
        self.assertEqual(self.cut_short("w.terminate()", ["timeout", "60", "./worker"]), 1)


@unittest.skipUnless(HAS_AUDITOR and shutil.which("valgrind"), "needs Valgrind")
class Memcheck(Programs):
    def test_a_program_without_mpi_passes_also_through_an_exec(self):
        self.build("app")
        self.build("wrapper", "-w", source='int main(void) { execl("./app", "app", 0L); }')
        for program in "./app", "./wrapper":
            self.assertEqual(self.gaps(program, flag="--valgrind", status=0), {})
            self.assertEqual(self.report()["processes"], 1)

    def test_a_process_that_memcheck_did_not_finish_is_a_gap(self):
        self.build("app")
        self.build("dies", "-w",
                   source="int main(void) { if (!fork()) kill(getppid(), 9); else pause(); }")
        for step in "./dies", "PATH=/nowhere ./app", "VALGRIND_OPTS=--unknown ./app":
            gaps = self.gaps("sh", "-c", f"./app; {step}; true", flag="--valgrind", status=125)
            self.assertRegex(str(gaps), "Memcheck did not start, or ended", step)


if __name__ == "__main__":
    unittest.main()
