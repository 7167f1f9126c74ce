"""What the tests of running and killed jobs share."""
import os
import subprocess
import time
import unittest

from harness import ENVIRONMENT, HAFT, Case, as_rank, line_of

GROWER = os.path.abspath(os.environ["TEST_GROWER"])
KIBIBYTE, MEBIBYTE = 1 << 10, 1 << 20
unsanitized = unittest.skipIf(os.environ["SANITIZED"] == "true", "a sanitizer has its own mappings")


def mark(name):
    return line_of(name, "top/grower.c")


class Watching(Case):
    def start(self, *command, env=None):
        """Starts a command that prints a pid and then waits. Returns its Popen and that pid."""
        job = subprocess.Popen(command, cwd=self.folder, env=ENVIRONMENT | (env or {}), text=True,
                               stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                               stderr=subprocess.DEVNULL)
        self.addCleanup(job.communicate)
        self.addCleanup(job.kill)
        return job, int(job.stdout.readline())

    def start_rank(self, rank, size, *steps):
        return self.start(HAFT, "run", "--out", "out", "--", GROWER, *steps,
                          env=as_rank(rank, size))

    def run_rank(self, rank, size, *steps):
        return self.record(GROWER, *steps, env=as_rank(rank, size))

    def states(self):
        return [each["state"] for each in self.report()["ranks"]]

    def text(self, *flags):
        return self.haft("report", *flags, "out").stdout

    def until(self, condition, describe=lambda: ""):
        deadline = time.monotonic() + 60
        while not condition():
            self.assertLess(time.monotonic(), deadline, describe())
            time.sleep(0.05)
