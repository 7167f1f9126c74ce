"""Runs the programs of this folder with an event log, and the command on what they leave."""
import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
COMMAND = os.path.abspath(os.environ["COMMAND"])
PROGRAMS = Path(os.environ["PROGRAMS"]).resolve()


def line_of(source, marker):
    lines = (HERE / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if marker in line)


def record(out, program, *arguments, before=None, **settings):
    environment = {**os.environ, "HAFT_TRACE": "1", "HAFT_LOG": "1", "HAFT_PRINT": "0",
                   "HAFT_OUT": str(out), **settings}
    return subprocess.run([PROGRAMS / program, *map(str, arguments)], env=environment,
                          cwd=out.parent, capture_output=True, timeout=500, preexec_fn=before)


def report(out, form, *options):
    # From the build's root, to which the compiler's file names are relative.
    return subprocess.run([COMMAND, "report", "--format", form, *options, out],
                          cwd=PROGRAMS.parents[2], capture_output=True, timeout=500)


def read(out):
    return json.loads(report(out, "json").stdout)


def states(timeline):
    return [log["state"] for log in timeline["logs"]]


class InFolder(unittest.TestCase):
    def new_out(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        return Path(folder.name) / "out"

    def assert_exact(self, *scene, **settings):
        self.out = self.new_out()
        ran = record(self.out, "counted", *scene, **settings)
        self.assertEqual((ran.returncode, ran.stderr), (0, b""))
        own = json.loads(ran.stdout)
        timeline = read(self.out)["timeline"]
        self.assertGreater(own["allocations"], 0)
        self.assertEqual({key: timeline[key] for key in own}, own)
        self.assertEqual(states(timeline), ["complete"])
        return timeline
