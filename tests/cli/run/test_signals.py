"""A signal reaches the command as often as it would without haft run."""
import os
import signal
import subprocess
import sys
import time
import unittest
from pathlib import Path

from harness import ENVIRONMENT, HAFT, Case

# Prints the number and the sender of each signal, as soon as it comes.
LISTENER = """import os, signal as s, sys
if sys.argv[1:]: os.setpgid(0, 0)
s.pthread_sigmask(s.SIG_BLOCK, s.valid_signals())
print(os.getpid(), flush=True)
while True:
    got = s.sigwaitinfo(s.valid_signals())
    print(got.si_signo, got.si_pid, flush=True)
"""
LAST = signal.SIGRTMAX
CATCHABLE = sorted(signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, LAST})


def fields_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return ["", ""]


class Signals(Case):
    def start(self, *command, prepare=os.setsid):
        self.job = subprocess.Popen([HAFT, "run", "--out", "out", *command], cwd=self.folder,
                                    env=ENVIRONMENT, stdout=subprocess.PIPE, text=True,
                                    stderr=subprocess.DEVNULL, preexec_fn=prepare)
        self.addCleanup(self.job.communicate)
        self.addCleanup(self.job.kill)
        self.command = int(self.job.stdout.readline())

    def arrivals(self):
        """haft takes lower numbers first, so all that it passes on comes before the last signal."""
        lines = [self.job.stdout.readline()]
        self.job.send_signal(LAST)
        while not (line := self.job.stdout.readline()).startswith(f"{LAST} "):
            self.assertTrue(line, "the job has ended")
            lines.append(line)
        return [tuple(map(int, line.split())) for line in lines]

    def test_each_signal_for_haft_alone_is_passed_on_once(self):
        self.start(sys.executable, "-c", LISTENER)
        for number in CATCHABLE:
            self.job.send_signal(number)
            self.assertEqual(self.arrivals(), [(number, self.job.pid)])

    def test_no_signal_for_the_group_is_passed_on(self):
        self.start(sys.executable, "-c", LISTENER)
        for number in CATCHABLE:
            os.killpg(self.job.pid, number)
            self.assertEqual(self.arrivals(), [(number, os.getpid())])

    def test_nor_is_one_that_every_process_gets_in_turn(self):
        self.start(sys.executable, "-c", LISTENER)
        children = [int(name) for name in os.listdir("/proc")
                    if name.isdigit() and fields_of(name)[1] == str(self.job.pid)]
        for pid in *children, self.job.pid:
            os.kill(pid, signal.SIGRTMIN)
        self.assertEqual(self.arrivals(), [(signal.SIGRTMIN, os.getpid())])

    def test_a_command_that_makes_its_own_group_still_gets_the_leaders_signal(self):
        self.start(sys.executable, "-c", LISTENER, "leave")
        os.killpg(self.job.pid, signal.SIGUSR1)
        self.assertEqual(self.arrivals(), [(signal.SIGUSR1, self.job.pid)])

    def test_the_job_stops_and_goes_on_as_one(self):
        self.start("sh", "-c", "echo $$; exec sleep 100", prepare=os.setpgrp)
        for send in os.kill, os.killpg:
            for number, state in (signal.SIGTSTP, "T"), (signal.SIGCONT, "S"):
                send(self.job.pid, number)
                deadline = time.monotonic() + 60
                while {fields_of(pid)[0] for pid in (self.job.pid, self.command)} != {state}:
                    self.assertLess(time.monotonic(), deadline)
                    time.sleep(0.01)


if __name__ == "__main__":
    unittest.main()
