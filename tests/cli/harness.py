"""What the command's tests share. Meson names the programs in the environment."""
import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
HAFT = os.path.abspath(os.environ["TEST_HAFT"])
SUBJECT = os.path.abspath(os.environ["TEST_SUBJECT"])
WRITER = os.path.abspath(os.environ["TEST_WRITER"])
BUILD = Path(HAFT).parent.parent
SANITIZED = os.environ.get("TEST_SANITIZE", "none") != "none"
LIBHAFT = [f"-I{HERE.parent.parent}/include", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lhaft"]
ENVIRONMENT = {name: value for name, value in os.environ.items()
               if not name.startswith(("HAFT_", "PMI", "OMPI_", "SLURM_", "PALS_", "NO_COLOR",
                                       "ENVIRONMENT"))}
# Counters are written to files, and keep a last call from becoming a jump.
without_coverage = unittest.skipIf("TEST_COVERAGE" in os.environ, "counters would change this")
RUNNING, FINALIZING, FINISHED = "phase=1", "phase=2", "phase=3"


def line_of(mark, source="subject.c"):
    lines = (HERE / source).read_text().splitlines()
    [number] = [n for n, line in enumerate(lines, 1) if f"/* MARK {mark} */" in line]
    return number


def as_rank(rank, size, job="first"):
    return {"PMI_RANK": str(rank), "PMI_SIZE": str(size), "PMI_JOBID": job}


def brief(findings):
    return sorted((each["problem"], each["kind"], each["site"].get("line"), each["count"])
                  for each in findings)


class Case(unittest.TestCase):
    """Runs each test in a folder of its own."""

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name).resolve()
        self.out = self.folder / "out"

    def call(self, *command, env=None, status=None, **more):
        if "input" not in more:
            more.setdefault("stdin", subprocess.DEVNULL)
        more.setdefault("stdout", subprocess.PIPE)
        result = subprocess.run(command, cwd=self.folder, env=ENVIRONMENT | (env or {}),
                                stderr=subprocess.PIPE, encoding="utf-8", timeout=200, **more)
        if status is not None:
            self.assertEqual(result.returncode, status, f"{result.stdout}{result.stderr}")
        return result

    def haft(self, *arguments, **more):
        return self.call(HAFT, *arguments, **more)

    def record(self, *command, **more):
        return self.haft("run", "--out", "out", "--", *command, **more)

    def report(self, *flags, status=None):
        return json.loads(self.haft("report", "--format", "json", *flags, "out",
                                    status=status).stdout)

    def files(self, pattern="*.haft"):
        return sorted(self.out.glob(pattern))
