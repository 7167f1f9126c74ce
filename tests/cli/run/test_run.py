"""haft run: statuses, errors before anything runs, signals, terminals and reruns."""
import itertools
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import time
import unittest

from harness import (BUILD, ENVIRONMENT, FINISHED, HAFT, HERE, RUNNING, SUBJECT, WRITER, Case,
                     as_rank, brief, line_of, without_coverage)


class Statuses(Case):
    def test_a_clean_run_is_silent_and_leaves_nothing(self):
        result = self.haft("run", "--", SUBJECT, "clean", env={"TMPDIR": str(self.folder)},
                           status=0)
        self.assertEqual(result.stdout + result.stderr, "")
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_findings_give_23_and_are_printed_once_on_standard_error(self):
        result = self.haft("run", SUBJECT, "widgets=3", status=23)
        self.assertEqual(result.stdout, "")
        self.assertEqual(result.stderr.count(f"subject.c:{line_of('widget')} in make_widget"), 1)
        self.assertIn("haft: leak of widget: 3 not freed", result.stderr)
        self.assertNotIn("\033", result.stderr)

    def test_the_commands_own_failure_wins_over_findings(self):
        result = self.haft("run", "sh", "-c", '"$0" block; exit 7', SUBJECT, status=7)
        self.assertIn("leak of memory: 1 not freed, 100 bytes", result.stderr)

    def test_a_signal_gives_128_and_its_number_and_loses_no_finding(self):
        result = self.record(SUBJECT, "again", "die=9", status=137)
        self.assertIn("double-free of widget", result.stderr)
        self.assertIn("signal 9", result.stderr)
        self.assertEqual(self.report(status=1)["cut_short"], 1)

    def test_auditing_nothing_is_never_clean(self):
        self.assertIn("no MPI call was seen", self.record("true", status=125).stderr)
        result = self.haft("report", "out", status=2)
        self.assertIn("no MPI call was seen", result.stderr)
        self.assertNotIn("no findings", result.stdout)

    def test_auditing_nothing_names_its_cause(self):
        (self.folder / "app.c").write_text("int main(void) {}")
        self.call("gcc", "app.c", "-static", "-o", "static", status=0)
        for command, cause in [("./static", "./static: it is linked statically"),
                               ("true", "--out must name a shared folder"),
                               ("false", "ended with status 1 before any")]:
            with self.subTest(cause):
                self.assertIn(cause, self.record(command).stderr)
                result = self.haft("report", "out", status=2)
                self.assertIn(cause, result.stdout + result.stderr)

    def test_a_program_that_is_not_found_gives_127_and_keeps_the_earlier_run(self):
        self.record(SUBJECT, "block", status=23)
        for name in "no-such-program", "./no-such-program", "":
            self.assertIn(f" {name}:", self.record(name, status=127).stderr)
        self.report(status=1)

    def test_what_cannot_be_executed_gives_126(self):
        (self.folder / "plain").write_text("true\n")
        self.assertIn("Permission denied", self.record("./plain", status=126).stderr)
        self.assertIn("directory", self.record("/", status=126).stderr)
        self.record("plain", env={"PATH": str(self.folder)}, status=126)

    def test_a_folder_that_cannot_be_written_stops_the_run(self):
        (self.folder / "file").touch()
        for out in "file", "file/below", "/proc/self":
            result = self.haft("run", "--out", out, "touch", "ran", status=125)
            self.assertIn(out, result.stderr)
            self.assertFalse((self.folder / "ran").exists())

    @without_coverage
    def test_the_command_runs_although_haft_has_no_room_for_its_record(self):
        result = self.call("sh", "-c", 'ulimit -f 0; exec "$0" run --out out echo ran', HAFT,
                           status=125)
        self.assertEqual(result.stdout, "ran\n")
        self.assertIn("cannot write in the folder out", result.stderr)

    def test_the_command_outlives_a_file_that_haft_can_no_longer_write_to(self):
        """The page of an emptied file raises SIGBUS, as does one that a full disk has no room for.
        The process is stopped meanwhile, so only haft run touches it."""
        script = """exec >/dev/null 2>&1; "$0" die=19 &
                    is_mapped() { sleep .05; grep -q '[.]haft$' /proc/$PPID/maps; }
                    until is_mapped; do :; done
                    truncate -s 0 out/*.haft
                    while is_mapped; do :; done
                    kill -9 $!; exit 7"""
        self.record("sh", "-c", script, SUBJECT, status=7)

    def test_missing_parents_of_the_folder_are_made(self):
        self.haft("run", "--out", "a b/%c/", SUBJECT, "block", status=23)
        self.haft("report", "a b/%c", status=1)

    def test_mistakes_on_the_command_line_are_named(self):
        for arguments, status, words in [
                ([], 2, "run, record, report, top or diff"), (["walk"], 2, "'walk'"),
                (["run"], 125, "a command"),
                (["run", "--outt", "x", "true"], 125, "--outt"), (["run", "--out"], 125, "--out"),
                (["run", "--out", "--", "true"], 125, "--out needs"),
                (["run", "-n", "4", "true"], 125, "-n"),
                (["run", "--mpi", "lam", "true"], 125, "'lam'"), (["report"], 2, "one folder"),
                (["report", "--format", "pdf", "."], 2, "'pdf'"),
                (["report", "--debug-dir", "nowhere", "."], 2, "nowhere"),
                (["report", "nowhere"], 2, "nowhere: No such file")]:
            with self.subTest(arguments):
                self.assertIn(words, self.haft(*arguments, status=status).stderr)

    def test_the_manuals_have_every_flag_of_the_help(self):
        self.assertRegex(self.haft("--version", status=0).stdout, r"^haft \d+\.\d+\.\d+\n$")
        self.assertNotIn("--format", self.haft("run", "--help", status=0).stdout)
        flags = set(re.findall(r"^  (--[a-z-]+)", self.haft("--help", status=0).stdout, re.M))
        self.assertIn("--valgrind", flags)
        for page in "docs/command.md", "cli/haft.1":
            text = (HERE.parent.parent / page).read_text().replace("\\-", "-")
            self.assertEqual({flag for flag in flags if flag not in text}, set(), page)


class Surroundings(Case):
    def start(self, *command, **more):
        process = subprocess.Popen([HAFT, "run", "--out", "out", *command], cwd=self.folder,
                                   env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                                   text=True, **more)
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process

    def test_input_arguments_and_descriptors_reach_the_command(self):
        with open(self.folder / "extra", "w") as extra:
            script = f'cat; printf "[%s]" "$@"; echo open >&{extra.fileno()}'
            result = self.haft("run", "sh", "-c", script, "sh", "--out", "a b", "", input="typed",
                               pass_fds=[extra.fileno()])
        self.assertEqual(result.stdout, "typed[--out][a b][]")
        self.assertEqual((self.folder / "extra").read_text(), "open\n")

    def test_signals_are_passed_on(self):
        for name in "TERM", "INT", "HUP", "USR1", "USR2":
            number = getattr(signal, "SIG" + name)
            process = self.start("sh", "-c",
                                 f"trap 'exit 42' {name}; echo; while sleep .05; do :; done",
                                 preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
            process.stdout.readline()
            process.send_signal(number)
            self.assertEqual(process.wait(60), 42, name)

    def test_killing_haft_outright_kills_the_command(self):
        process = self.start("sh", "-c", "echo; exec sleep 100")
        process.stdout.readline()
        process.kill()
        process.communicate(timeout=60)

    def test_the_command_gets_the_signal_settings_that_haft_got(self):
        def prepare():
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        command = "grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"
        self.assertEqual(self.haft("run", *command, preexec_fn=prepare, status=125).stdout,
                         self.call(*command, preexec_fn=prepare, status=0).stdout)

    def on_terminal(self, *arguments, env=None, typed=b""):
        pid, terminal = pty.fork()
        if pid == 0:
            os.chdir(self.folder)
            os.execve(HAFT, [HAFT, *arguments], ENVIRONMENT | {"TERM": "xterm"} | (env or {}))
        seen = b""
        try:
            while chunk := os.read(terminal, 4096):
                seen += chunk
                if typed and b"ready" in seen:
                    os.write(terminal, typed)
                    typed = b""
        except OSError:
            pass
        os.waitpid(pid, 0)
        os.close(terminal)
        return seen.decode()

    def test_colour_is_for_terminals_that_want_it(self):
        self.assertIn("\033[1;31mleak", self.on_terminal("run", "--out", "out", SUBJECT, "block"))
        self.assertIn("\033[1;31mleak", self.on_terminal("report", "out"))
        for env in {"NO_COLOR": "1"}, {"TERM": "dumb"}:
            self.assertIn("haft: leak", self.on_terminal("report", "out", env=env))

    def test_control_c_reaches_the_command_once(self):
        script = ("import signal as s; s.pthread_sigmask(s.SIG_BLOCK, [2]); print('rea' 'dy');"
                  "print('from', s.sigwaitinfo([2]).si_pid, s.sigtimedwait([2], .5))")
        self.assertIn("from 0 None",
                      self.on_terminal("run", sys.executable, "-c", script, typed=b"\x03"))

    def test_the_users_preload_and_settings_stand_and_do_not_touch_haft_itself(self):
        env = {"LD_PRELOAD": "libm.so.6", "HAFT_STACK_DEPTH": "3", "HAFT_FAIL_AT": "1"}
        result = self.haft("run", "sh", "-c", "echo $LD_PRELOAD $HAFT_STACK_DEPTH", env=env,
                           status=125)
        self.assertRegex(result.stdout, r"libm\.so\.6 3\n$")

    def test_a_program_built_with_address_sanitizer_starts(self):
        (self.folder / "app.c").write_text("int main(void) { return 5; }")
        if self.call("gcc", "-fsanitize=address", "app.c").returncode:
            self.skipTest("needs AddressSanitizer")
        self.haft("run", "./a.out", status=5)

    def test_a_misspelt_setting_is_reported(self):
        result = self.haft("run", SUBJECT, "clean", env={"HAFT_TRACEE": "1"}, status=23)
        self.assertEqual(result.stderr.count("HAFT_TRACEE"), 1)

    def test_an_installed_tree_works_after_it_is_moved(self):
        self.call(os.environ["TEST_MESON"], "install", "-C", BUILD, "--no-rebuild", "--quiet",
                  "--destdir", self.folder / "staged", status=0)
        moved = (self.folder / "staged").rename(self.folder / "moved away")
        [command] = moved.glob("**/bin/haft")
        (self.folder / "link").symlink_to(command)
        flags = ["--valgrind"] if shutil.which("valgrind") else []
        maps = self.call("./link", "run", *flags, "cat", "/proc/self/maps").stdout
        preloaded = {line.split(None, 5)[5] for line in maps.splitlines() if "libhaft-" in line}
        self.assertTrue(all(path.startswith(str(moved)) for path in preloaded), preloaded)
        self.assertGreaterEqual(len(preloaded), len(flags))
        self.call("./link", "run", *flags, SUBJECT, "block", status=23)


class Reruns(Case):
    def rank(self, rank, size, job, *steps, **more):
        return self.record(WRITER, RUNNING, *steps, FINISHED, env=as_rank(rank, size, job), **more)

    def test_a_rerun_replaces_hafts_files_and_no_others(self):
        self.record(SUBJECT, "block", status=23)
        (self.out / "job.run").write_text("mine")
        self.record(SUBJECT, "clean", status=0)
        self.assertEqual(self.report(status=0)["processes"], 1)
        self.assertEqual(len(self.files()), 1)
        self.assertEqual((self.out / "job.run").read_text(), "mine")

    def test_ranks_of_a_smaller_rerun_in_any_order_leave_only_their_own_files(self):
        for job in "second", "first", "":
            for rank in range(4):
                self.rank(rank, 4, job and "first", "leak=1", status=23)
            for rank in 1, 0:
                self.rank(rank, 2, job, status=0)
            self.assertEqual(self.report(status=0)["processes"], 2)
            self.assertEqual(len(self.files("*")), 4)

    def test_a_rank_that_never_started_again_is_missing_and_not_shown(self):
        for rank in range(2):
            self.rank(rank, 2, "first", "leak=1")
        self.rank(0, 2, "second")
        report = self.report(status=2)
        self.assertEqual(report["findings"], [])
        self.assertIn("rank 1 of 2", report["errors"][0])

    def test_around_and_inside_replace_each_other(self):
        self.record(SUBJECT, "block")
        for rank in 1, 0:
            self.rank(rank, 2, "first", "leak=1")
        self.assertEqual(brief(self.report()["findings"]), [("leak", "comm", 41, 2)])
        self.assertEqual(len(self.files()), 2)
        self.record(SUBJECT, "clean", status=0)
        self.report(status=0)

    def test_a_spawned_job_joins_its_parent_and_goes_with_it(self):
        self.rank(0, 1, "first", "leak=1")
        self.record(WRITER, RUNNING, "leak=2", FINISHED,
                    env=as_rank(0, 1, "child") | {"PMI_SPAWNED": "1"})
        report = self.report(status=1)
        self.assertEqual((report["processes"], report["findings"][0]["count"]), (2, 3))
        self.rank(0, 1, "second")
        self.assertEqual(self.report(status=0)["processes"], 1)


class Steps(Case):
    def step(self, job, step, *actions, ranks=(1, 0), status=None, more=None):
        for rank in ranks:
            env = {"SLURM_JOB_ID": str(job), "SLURM_STEP_ID": str(step), "SLURM_PROCID": str(rank),
                   "SLURM_STEP_NUM_TASKS": "2"}
            self.record(SUBJECT, *actions, env=env | (more or {}), status=status)

    def test_the_steps_of_a_slurm_job_add_up_and_the_next_job_replaces_them(self):
        self.step(9, 0, "block", status=23)
        self.step(9, 1, "clean", status=0)
        self.step(9, 2, "block", ranks=(0, 1), status=23)
        report = self.report(status=1)
        self.assertEqual((report["processes"], report["findings"][0]["count"]), (6, 4))
        self.step(10, 0, "clean", status=0)
        self.assertEqual(self.report(status=0)["processes"], 2)
        self.assertEqual(len(self.files("*")), 4)

    def test_a_requeued_job_is_a_rerun(self):
        self.step(9, 0, "block")
        self.step(9, 1, "clean", more={"SLURM_RESTART_COUNT": "1"})
        self.assertEqual(self.report(status=0)["processes"], 2)

    def test_a_requeued_job_keeps_its_earlier_attempts_and_says_where(self):
        for attempt, action in enumerate(["die=9", "block", "clean"]):
            self.step(9, 0, "clean", action, more={"SLURM_RESTART_COUNT": str(attempt)})
        report = self.report(status=0)
        self.assertEqual([note.split()[-1] for note in report["notes"]],
                         ["out/attempt-9-0", "out/attempt-9-1"])
        self.assertIn("killed by SIGKILL", self.haft("report", "out/attempt-9-0", status=2).stdout)
        self.haft("report", "out/attempt-9-1", status=1)

    def test_an_attempt_whose_haft_run_was_killed_is_kept_too(self):
        batch = {"SLURM_JOB_ID": "9", "ENVIRONMENT": "BATCH"}
        self.haft("run", "--log", "--out", "out", "sh", "-c", '"$0" block; kill -9 $PPID', SUBJECT,
                  env=batch, status=-9)
        before = [file.name for file in self.files("*")]
        self.record(SUBJECT, "clean", env=batch | {"SLURM_RESTART_COUNT": "1"}, status=0)
        self.assertEqual([file.name for file in self.files("attempt-9-0/*")], before)
        self.haft("report", "out/attempt-9-0", status=1)

    def test_flux_jobs_are_told_apart_without_a_pmi_job(self):
        for job, rank, action in ("a", 0, "clean"), ("a", 1, "block"), ("b", 0, "clean"):
            self.record(SUBJECT, action,
                        env={"PMI_RANK": str(rank), "PMI_SIZE": "2", "FLUX_JOB_ID": job})
        report = self.report(status=2)
        self.assertEqual(report["findings"], [])
        self.assertIn("rank 1 of 2", report["errors"][0])

    def test_one_steps_rank_does_not_stand_in_for_anothers(self):
        self.step(9, 0, "clean")
        self.step(9, 1, "clean", ranks=[0])
        self.assertIn("rank 1 of 2", self.report(status=2)["errors"][0])

    def test_steps_of_cray_shasta_share_a_pmi_job_and_still_add_up(self):
        for step, action in enumerate(["block", "clean"]):
            self.step(9, step, action, ranks=[0],
                      more=as_rank(0, 1, "9") | {"PALS_RANKID": "0", "PALS_APID": f"{step}"})
        self.assertEqual(self.report(status=1)["processes"], 2)

    def test_steps_that_their_launcher_names_alike_add_up_in_a_batch_script(self):
        """As Hydra's do when its port is fixed, or by chance the same."""
        for action in "block", "clean", "block", "clean":
            self.step(9, 0, action, more={"ENVIRONMENT": "BATCH"})
        report = self.report(status=1)
        self.assertEqual((report["processes"], report["findings"][0]["count"]), (8, 4))
        for action in "block", "clean":
            self.step(10, 0, action)
        self.assertEqual(self.report(status=0)["processes"], 2)

    def test_the_commands_of_a_batch_script_add_up_but_each_answers_for_itself(self):
        batch = {"SLURM_JOB_ID": "9", "SLURM_PROCID": "0", "ENVIRONMENT": "BATCH"}
        self.record(SUBJECT, "block", env=batch, status=23)
        self.assertTrue((self.out / "job.haftrun").exists())
        self.record(SUBJECT, "clean", env=batch, status=0)
        self.assertEqual(self.report(status=1)["processes"], 2)
        self.record(SUBJECT, "clean", env=batch | {"SLURM_JOB_ID": "10"}, status=0)
        self.assertEqual(len(self.files("*")), 2)

    def test_at_the_prompt_of_an_allocation_a_rerun_replaces(self):
        for action in "block", "clean":
            self.record(SUBJECT, action, env={"SLURM_JOB_ID": "9"})
        self.report(status=0)


class SharedFolder(Case):
    def start_leaky(self, env):
        process = subprocess.Popen(
            [HAFT, "run", "--out", "out", "sh", "-c", '"$0" block; echo; read _', SUBJECT],
            cwd=self.folder, env=ENVIRONMENT | env, text=True, stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.addCleanup(process.kill)
        process.stdout.readline()
        return process

    def test_jobs_at_the_same_time_keep_their_own_findings_and_are_reported_together(self):
        for first, second in itertools.product([{}, as_rank(0, 1, "a")], [{}, as_rank(0, 1, "b")]):
            with self.subTest(first=first, second=second):
                leaky = self.start_leaky(first)
                self.record(SUBJECT, "clean", env=second, status=0)
                leaky.communicate("\n")
                self.assertEqual(leaky.returncode, 23)
                self.assertEqual(self.report(status=1)["processes"], 2)
                self.record(SUBJECT, "clean", env=second, status=0)
                self.assertEqual(self.report(status=0)["processes"], 1)
                self.assertEqual(len(self.files("*")), 2)

    def without_locks(self):
        (self.folder / "flock.c").write_text(
            "#include <errno.h>\nint flock(int file, int how) { errno = ENOSYS; return -1; }")
        self.call("gcc", "-shared", "-fPIC", "flock.c", "-o", "flock.so", status=0)
        return {"LD_PRELOAD": str(self.folder / "flock.so"),
                "ASAN_OPTIONS": "verify_asan_link_order=0"}

    def test_a_run_that_is_going_is_kept_on_a_file_system_without_locks(self):
        env = self.without_locks()
        for host, processes in ("", 2), ("another host", 1):
            leaky = self.start_leaky(env)
            record = self.out / "job.haftrun"
            if host:
                with open(record, "r+") as file:
                    text = re.sub(r'("host": -?)(\d)',
                                  lambda at: at[1] + ("2" if at[2] == "1" else "1"), file.read())
                    file.seek(0)
                    file.write(text)
            self.record(SUBJECT, "clean", env=env, status=0)
            leaky.communicate("\n")
            self.assertEqual(leaky.returncode, 23, host)
            self.assertEqual(self.report()["processes"], processes)

    def test_a_run_whose_files_were_taken_fails(self):
        for env in {}, as_rank(0, 1):
            leaky = self.start_leaky(env)
            shutil.rmtree(self.out)
            self.record(SUBJECT, "clean", env=env, status=0)
            self.assertIn("removed or replaced during the run", leaky.communicate("\n")[1])
            self.assertEqual(leaky.returncode, 125)

    def test_a_run_that_was_killed_is_replaced(self):
        for env in {}, self.without_locks():
            leaky = self.start_leaky(env)
            leaky.kill()
            leaky.communicate()
            self.record(SUBJECT, "clean", env=env, status=0)
            self.assertEqual(len(self.files("*")), 2)


class Ranks(Case):
    def test_without_a_folder_each_rank_prints_its_own(self):
        result = self.haft("run", SUBJECT, "block", env=as_rank(3, 8), status=23)
        self.assertIn("haft[rank 3]: leak of memory: 1 not freed", result.stderr)
        self.assertNotIn("missing", result.stderr)

    def test_a_rank_that_is_killed_outright_has_printed_its_misuse_and_leaves_nothing(self):
        result = self.haft("run", SUBJECT, "again", "group", start_new_session=True, status=-9,
                           env=as_rank(0, 2) | {"TMPDIR": str(self.folder)})
        self.assertIn(f"subject.c:{line_of('again')} in free_again", result.stderr)
        deadline = time.monotonic() + 60
        while list(self.folder.iterdir()):
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)

    def test_a_misuse_is_printed_once(self):
        result = self.haft("run", SUBJECT, "again", "block", env=as_rank(0, 2), status=23)
        self.assertEqual(result.stderr.count("double-free"), 1)
        self.assertIn("2 findings", result.stderr)

    def test_a_rank_with_findings_lets_the_others_finish(self):
        slow = subprocess.Popen(
            [HAFT, "run", "--out", "out", "sh", "-c", 'echo; read _; "$0" clean', SUBJECT],
            cwd=self.folder, env=ENVIRONMENT | as_rank(1, 2), stdin=subprocess.PIPE,
            stdout=subprocess.PIPE)
        slow.stdout.readline()
        with subprocess.Popen([HAFT, "run", "--out", "out", SUBJECT, "block"], cwd=self.folder,
                              env=ENVIRONMENT | as_rank(0, 2), stderr=subprocess.PIPE) as quick:
            self.assertIn(b"see haft report out", quick.stderr.readline())
            time.sleep(0.3)
            waited = quick.poll() is None
            slow.communicate(b"\n")
        self.assertTrue(waited)
        self.assertEqual((quick.returncode, slow.returncode), (23, 0))


@unittest.skipUnless(shutil.which("valgrind"), "needs Valgrind")
class Memcheck(Case):
    def test_its_errors_join_the_report_also_from_below_a_script(self):
        self.haft("run", "--valgrind", "--out", "out", "sh", "-c", 'env "$0" write=5; true',
                  SUBJECT, status=23)
        report = self.report(status=1)
        [finding] = report["findings"]
        self.assertEqual(brief([finding]), [("invalid-write", "memory", line_of("write"), 5)])
        self.assertEqual(finding["clues"][1]["site"]["line"], line_of("plain"))
        self.assertEqual((finding["tool"], report["processes"]), ("memcheck", 1))
        self.assertEqual(len(self.files("*.haftxml")), 1)

    def test_a_leak_that_both_tools_or_two_checks_see_counts_once(self):
        self.haft("run", "--valgrind", "--out", "out", SUBJECT, "lose=4", "block", "widgets=3",
                  status=23)
        self.assertEqual(brief(self.report()["findings"]),
                         [("leak", "memory", line_of("block"), 1),
                          ("leak", "memory", line_of("lost"), 4),
                          ("leak", "widget", line_of("widget"), 3)])

    def test_a_clean_program_stays_silent(self):
        result = self.haft("run", "--valgrind", SUBJECT, "clean", "fork", env=as_rank(0, 1),
                           status=0)
        self.assertEqual(result.stderr, "")

    def test_a_missing_valgrind_is_an_error_before_the_run(self):
        result = self.haft("run", "--valgrind", SUBJECT, env={"PATH": "/nowhere"}, status=125)
        self.assertIn("valgrind: command not found", result.stderr)


if __name__ == "__main__":
    unittest.main()
