"""haft record: what it leaves unchanged, what it keeps, and what it says."""
import json
import os
import random
import shlex
import signal
import struct
import subprocess
import sys
import time
import unittest
import zlib
from pathlib import Path

from harness import ENVIRONMENT, HAFT, HERE, SANITIZED, SUBJECT, Case, as_rank, line_of

MIB = 1 << 20


def line(mark):
    return line_of(mark, "run/recorded.c")


def watchers(folder):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if path.read_bytes().split(b"\0")[1:3] == [b"watch", bytes(folder)]:
                found.append(int(path.parent.name))
        except OSError:
            continue
    return found


@unittest.skipIf(SANITIZED or os.environ["TEST_AUDITOR"] != "true", "it needs the heap's auditor")
class Recording(Case):
    app = os.path.abspath(os.environ["TEST_RECORDED"])

    def record(self, *command, **more):
        return self.haft("record", "--out", "out", "--", *command, **more)

    def start(self, *command, env=None):
        """Returns once the program has printed a line. It then waits for its input to end."""
        job = subprocess.Popen([HAFT, "record", "--out", "out", *command], cwd=self.folder,
                               env=ENVIRONMENT | (env or {}), stdin=subprocess.PIPE, text=True,
                               stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.addCleanup(job.__exit__, None, None, None)
        self.addCleanup(job.kill)
        job.stdout.readline()
        return job

    def wait_until(self, holds):
        deadline = time.monotonic() + 60
        while not holds():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.05)

    def largest_line(self, report):
        return report["heap"]["at_peak"][0]["site"]["line"]

    def shows_the_large_line(self):
        report = self.report() if self.files("*.hafthost") else {}
        return report.get("heap", {}).get("at_peak") and self.largest_line(report) == line("large")


class DoesNoHarm(Recording):
    def test_blocks_are_the_allocators_own_and_mistakes_fail_nothing(self):
        plain = self.call(self.app, "blocks", status=0).stdout
        self.assertEqual(self.record(self.app, "blocks", status=0).stdout, plain)
        report = self.report(status=0)
        self.assertEqual((report["findings"], report["observed"]), ([], True))
        self.assertIn("nothing was checked", self.haft("report", "out").stdout)

    def test_the_status_and_the_ending_signal_are_the_commands(self):
        self.record("sh", "-c", "exit 7", status=7)
        self.record("sh", "-c", "kill -USR1 $$", status=-signal.SIGUSR1)
        self.record("no-such-program", status=127)

    def test_the_command_runs_if_the_folder_cannot_be_made(self):
        (self.folder / "out").touch()
        result = self.record("sh", "-c", 'echo "[$LD_PRELOAD]"; exit 7', status=7)
        self.assertEqual(result.stdout, "[]\n")
        self.assertIn("nothing is recorded", result.stderr)

    def test_the_command_runs_if_no_file_may_be_written(self):
        self.call("sh", "-c", f"ulimit -f 0; exec {shlex.join([HAFT, 'record', self.app])} blocks",
                  status=0)

    def test_the_command_outlives_its_watcher(self):
        job = self.start(self.app, "hold")
        [watcher] = watchers(self.out)
        os.kill(watcher, signal.SIGKILL)
        said = job.communicate()[1]
        self.assertEqual(job.returncode, 0)
        self.assertIn("the watcher does not answer", said)

    def test_a_rank_that_starts_the_watcher_sees_no_child(self):
        """As on a host that haft record is not on."""
        settings = self.record("env", status=0).stdout.splitlines()
        given = dict(each.split("=", 1) for each in settings
                     if each.startswith(("HAFT_", "LD_PRELOAD=")))
        self.wait_until(lambda: not watchers(self.out))
        self.assertEqual(self.call(self.app, "childless", env=given, status=0).stdout, "alone\n")
        self.assertEqual(self.report()["processes"], 1)

    def test_the_switch_turns_it_off_however_it_is_typed(self):
        for word in "off", "0", " No\r":
            result = self.record("sh", "-c", 'echo "[$LD_PRELOAD]"', env={"HAFT_RECORD": word})
            self.assertEqual((result.stdout, result.stderr, self.out.exists()), ("[]\n", "", False))
        self.assertIn("on or off, not 'never'",
                      self.record("true", env={"HAFT_RECORD": "never"}, status=0).stderr)

    def test_haft_run_below_it_still_checks(self):
        self.record(HAFT, "run", "--heap", "--out", "inner", self.app, "blocks", status=23)


class Keeps(Recording):
    def test_a_job_that_ends_well_gets_a_few_lines_and_its_peak_by_line(self):
        said = self.record(self.app, "hold", status=0).stderr
        self.assertIn(len(said.splitlines()), (2, 3), said)
        self.assertIn(f"recorded.c:{line('large')}", said)
        lines = {each["site"].get("line"): each["bytes"] / MIB
                 for each in self.report(status=0)["heap"]["at_peak"]}
        self.assertAlmostEqual(lines[line("large")], 40, delta=1)
        self.assertAlmostEqual(lines[line("small")], 20, delta=3)
        self.assertAlmostEqual(lines[line("resized")], 8, delta=1)
        self.assertLess(lines.get(line("brief"), 0), 1)

    def test_the_last_lines_name_the_same_line_and_caller_as_the_report(self):
        (self.folder / "app.c").write_text("""#include <stdlib.h>
            #include <string.h>
            void *take(size_t size) { return memset(malloc(size), 1, size); }
            void *grid(void) { return take(9 << 20); }
            void *halo(void) { return take(4 << 20); }
            int main(void) { return grid() == halo(); }""")
        (self.folder / "app.py").write_text("def fill():\n    return b'x' * (9 << 20)\nx = fill()")
        self.call("gcc", "-g", "app.c", status=0)
        for command, words in ((["./a.out"], "app.c:3 in take, from app.c:4 in grid\n"),
                               ([sys.executable, "app.py"], "app.py:2 in fill\n")):
            self.assertIn(words, self.record(*command, status=0).stderr)
            self.assertIn(words, self.haft("report", "out").stdout)

    def test_a_kill_and_a_refusal_are_explained_in_the_jobs_own_output(self):
        said = self.record(self.app, "die", status=-signal.SIGKILL).stderr
        self.assertRegex(said, rf"killed by SIGKILL(.*\n)+.*recorded.c:{line('large')}")
        said = self.record(self.app, "refused", status=3).stderr
        self.assertRegex(said, rf"refused(.*\n)*.*recorded.c:{line('refused')}")

    def test_a_program_that_cannot_be_recorded_is_not_passed_over_in_silence(self):
        for flag in "-static", "-fsanitize=address":
            self.call("cc", flag, "-xc", "-", "-o", "app", status=0, input="#include <signal.h>\n"
                      "int main(int count, char **words) { return count > 1 && raise(SIGKILL); }")
            for words, status in ([], 0), (["die"], -signal.SIGKILL):
                said = self.record("./app", *words, status=status,
                                   env={"ASAN_OPTIONS": "detect_leaks=0"}).stderr
                self.assertRegex(said, "nothing was recorded.*statically, have a sanitizer")

    def test_a_running_job_is_seen_through_a_file_that_nobody_locks_or_maps(self):
        job = self.start(self.app, "hold")
        self.wait_until(self.shows_the_large_line)
        self.assertIn("1 running", self.haft("top", "out", status=0).stdout)
        for pid in job.pid, *watchers(self.out), self.report()["ranks"][0]["pid"]:
            self.assertNotIn(str(self.out), Path(f"/proc/{pid}/maps").read_text())
        locks = Path("/proc/locks").read_text()
        for file in self.files("*"):
            self.assertNotIn(f":{file.stat().st_ino} ", locks)

    def test_when_all_is_killed_the_last_figures_stay_and_nothing_else(self):
        local = self.folder / "local"
        local.mkdir()
        job = self.start(self.app, "hold", env={"TMPDIR": str(local)})
        self.wait_until(self.shows_the_large_line)
        for pid in *watchers(self.out), job.pid:
            os.kill(pid, signal.SIGKILL)
        [file] = self.files("*.hafthost")
        content = bytearray(file.read_bytes())
        struct.pack_into("=Q", content, 24, time.time_ns() - 60 * 10**9)  # a minute goes by
        file.write_bytes(content)
        report = self.report(status=2)
        self.assertEqual(([each["state"] for each in report["ranks"]], self.largest_line(report)),
                         (["unknown"], line("large")))
        self.assertEqual(list(local.iterdir()), [])

    def test_ranks_share_one_file_and_only_the_one_that_fails_speaks(self):
        ranks = [self.start(self.app, "die" if rank == 2 else "hold", env=as_rank(rank, 4))
                 for rank in range(4)]
        said = {rank: ranks[rank].communicate()[1] for rank in (2, 3, 1, 0)}
        self.assertEqual([rank for rank in said if said[rank]], [2], said)
        self.assertIn("rank 2", said[2])
        self.assertEqual(len(self.files("*")), 2)
        self.assertEqual([each["state"] for each in self.report()["ranks"]],
                         ["finished", "finished", "killed", "finished"])
        self.wait_until(lambda: not watchers(self.out))

    def test_a_rank_that_dies_is_explained_while_its_launcher_still_waits(self):
        job = self.start("sh", "-c", f"{SUBJECT} die=11; echo; timeout 60 cat; exit 5")
        said = []
        for each in job.stderr:
            said.append(each)
            if "has not ended" in each:
                break
        self.assertRegex("".join(said), r"haft: subject .* crashed(.*\n)+.*has not ended")
        job.communicate()
        self.assertEqual((job.returncode, len(self.files("*"))), (5, 2))

    def test_a_rerun_removes_what_a_killed_run_was_writing(self):
        self.record(self.app, "blocks", status=0)
        [file] = self.files("*.hafthost")
        for name in f".{file.name}", f".{file.name.split('.')[2]}.alarm":
            (self.out / name).touch()
        self.record(self.app, "blocks", status=0)
        self.assertEqual(self.files(".*"), [])

    def test_a_rerun_replaces_the_run_and_a_step_adds_to_it(self):
        for processes, job in (1, "7"), (2, "7"), (1, "8"):
            self.record(self.app, "blocks", env={"SLURM_JOB_ID": job, "ENVIRONMENT": "BATCH"})
            self.assertEqual((self.report(status=0)["processes"], len(self.files("*"))),
                             (processes, 2 * processes))

    def test_of_many_programs_the_largest_stay(self):
        self.record("sh", "-c", f"{self.app} hold; for n in $(seq 80); do {self.app} nothing; done",
                    status=0)
        report = self.report(status=0)
        self.assertLess(report["processes"], 70)
        self.assertEqual(self.largest_line(report), line("large"))
        self.assertIn("leaves out", "".join(report["notes"]))

    def test_a_damaged_file_is_named(self):
        self.record(self.app, "blocks", status=0)
        [file] = self.files("*.hafthost")
        whole = file.read_bytes()
        for content, words in ((whole[:20], "cut short"), (whole[:-9], "cut short"),
                               (whole[:8] + b"\2" + whole[9:], "later haft"),
                               (whole[:-30] + bytes(30), "damaged"), (b"x" * 99, "not a host's")):
            file.write_bytes(content)
            self.assertIn(words, self.report(status=2)["errors"][0])

    def test_a_damaged_host_between_sound_ones_takes_neither_with_it(self):
        self.record(self.app, "blocks", status=0)
        [file] = self.files("*.hafthost")
        whole, rest = file.read_bytes(), file.name.split(".", 1)[1]
        file.unlink()
        for host, content in ("a", whole), ("b", whole[:-9]), ("c", whole), ("d", whole):
            (self.out / f"{host}.{rest}").write_bytes(content)
        report = self.report(status=2)
        self.assertEqual([each.split(rest)[0] for each in report["errors"] if "cut short" in each],
                         ["cannot read out/b."])
        self.assertEqual([each[:6] for each in report["notes"] if "as a copy of out/a." in each],
                         ["out/c.", "out/d."])

    def test_damage_that_the_checksum_covers_ends_no_report(self):
        self.record(self.app, "die")
        [file] = self.files("*.hafthost")
        header, records = file.read_bytes()[:40], zlib.decompress(file.read_bytes()[40:])
        chance = random.Random(1)
        statuses = set()
        for _ in range(40):
            changed = bytearray(records)
            for place in chance.sample(range(len(records)), 12):
                changed[place] = chance.choice([0, 1, 127, 255])
            file.write_bytes(header + zlib.compress(changed))
            statuses.add(self.haft("report", "--format", "json", "out").returncode)
        self.assertLessEqual(statuses, {0, 2})

    def test_small_stacks_are_summed_and_nothing_is_lost(self):
        self.assertNotIn("smaller", self.record(self.app, "scattered", status=0).stderr)
        lines = self.report(status=0)["heap"]["at_peak"]
        self.assertEqual(sum(each["bytes"] for each in lines) // (MIB // 8), 512)
        self.assertIn("smaller stacks together", [each.get("label") for each in lines])

    def test_a_line_with_many_small_stacks_keeps_all_its_bytes(self):
        self.record(self.app, "stacks", status=0)
        self.assertEqual(sum(each["bytes"] for each in self.report(status=0)["heap"]["at_peak"]
                             if each["site"].get("line") == line("branched")) // (MIB // 8), 512)

    def test_a_killed_threads_last_changes_count(self):
        self.record(self.app, "churn", status=-signal.SIGKILL)
        report = self.report()
        self.assertEqual(report["ranks"][0]["live_bytes"] // (MIB // 8), 3)
        self.assertEqual(report["heap"]["at_peak"][0]["bytes"] // MIB, 8)

    def test_a_worker_that_its_parent_kills_is_no_failure(self):
        said = self.record(self.app, "dismisses", status=0).stderr
        self.assertEqual(sorted(each["state"] for each in self.report(status=0)["ranks"]),
                         ["finished", "gone"])
        self.assertNotIn("killed", said)

    def test_the_kept_sample_still_opens(self):
        report = json.loads(self.haft("report", "--format", "json", HERE / "kept/recorded").stdout)
        self.assertEqual((report["errors"], report["observed"]), ([], True))
        self.assertEqual([each["state"] for each in report["ranks"]].count("killed"), 6)
        self.assertGreater(report["heap"]["at_peak"][0]["bytes"], 40 * MIB)


class UnderALaunchersName(Recording):
    def setUp(self):
        super().setUp()
        for name in "module", "mpi":
            (self.folder / name).mkdir()
        (self.folder / "module/mpiexec").symlink_to(HAFT)
        self.real = self.folder / "mpi/mpiexec"
        self.real.write_text('#!/bin/sh\necho "$PATH"\n"$@"\nexit\n')
        self.real.chmod(0o755)
        self.path = f"{self.folder}/mpi:/usr/bin:/bin"
        self.settings = {"PATH": f"{self.folder}/module:{self.path}", "SLURM_JOB_ID": "12"}

    def test_the_real_launcher_is_recorded_and_does_not_see_haft_in_its_path(self):
        result = self.call("mpiexec", self.app, "hold", env=self.settings, status=0)
        self.assertEqual(result.stdout.splitlines()[0], self.path)
        self.assertIn("haft report haft-12", result.stderr)

    def test_a_launch_with_nothing_to_record_leaves_nothing(self):
        self.assertEqual(self.call("mpiexec", "true", env=self.settings, status=0).stderr, "")
        self.assertFalse((self.folder / "haft-12").exists())

    def test_a_launcher_that_is_not_there_is_not_found(self):
        (self.folder / "module/aprun").symlink_to(HAFT)
        self.assertIn("aprun: command not found",
                      self.call("aprun", env=self.settings, status=127).stderr)


if __name__ == "__main__":
    unittest.main()
