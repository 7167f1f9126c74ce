"""A plugin for pytest, so that the test that leaks is the one that fails:

    pytest -p pytest_haft --haft=--heap

Leaks are known only when a process ends. So each test runs in a pytest of its own, under haft run,
which has this plugin too and hands the test's reports back through a folder.
"""
from __future__ import annotations

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

# For the inner pytest: the test's file, its id, and the folder for its reports.
ORDER = "PYTEST_HAFT_ORDER"
# The least of haft run's own statuses. Lower ones are pytest's, which its output explains.
FINDINGS = 23


class Inner:
    def __init__(self, config: pytest.Config, path: str, test: str, folder: str) -> None:
        self.config, self.test, self.folder = config, test, folder
        config.args = [path]

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for item in items if item.nodeid == self.test]
        # Under a launcher there is a file for each rank.
        self.file = Path(tempfile.mkdtemp(dir=self.folder), "reports")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        data = self.config.hook.pytest_report_to_serializable(config=self.config, report=report)
        with open(self.file, "a") as file:
            print(json.dumps(data, default=str), file=file)


class Outer:
    def __init__(self, config: pytest.Config, words: list[str]) -> None:
        self.config = config
        self.command = ["haft", "run", *words, sys.executable, "-m", "pytest",
                        *config.invocation_params.args,
                        *(["-n0"] if config.pluginmanager.hasplugin("xdist") else [])]

    def read(self, file: Path) -> list[pytest.TestReport]:
        reports = [self.config.hook.pytest_report_from_serializable(
            config=self.config, data=json.loads(line)) for line in file.read_text().splitlines()]
        for report in reports:
            # JSON has no tuples, by which pytest knows the reason for a skip.
            if isinstance(report.longrepr, list):
                report.longrepr = tuple(report.longrepr)
        return reports

    def run(self, item: pytest.Item) -> list[pytest.TestReport]:
        with tempfile.TemporaryDirectory() as folder:
            order = json.dumps([str(item.path), item.nodeid, folder])
            ran = subprocess.run(self.command, cwd=self.config.invocation_params.dir,
                                 env={**os.environ, ORDER: order}, stdin=subprocess.DEVNULL,
                                 capture_output=True, text=True, errors="replace")
            ranks = [self.read(file) for file in sorted(Path(folder).glob("*/reports"))]
        ranks.sort(key=lambda each: not any(report.failed for report in each))
        reports = ranks[0] if ranks else []
        if any(report.failed for report in reports) or (reports and ran.returncode == 0):
            return reports
        text = f"haft run ended with status {ran.returncode}\n{ran.stderr}"
        failure = pytest.TestReport(item.nodeid, item.location, {}, "failed",
                                    text + (ran.stdout if ran.returncode < FINDINGS else ""),
                                    "call")
        return [failure if report.when == "call" else report for report in reports] + (
            [] if any(report.when == "call" for report in reports) else [failure])

    def pytest_runtest_protocol(self, item: pytest.Item) -> bool:
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        for report in self.run(item):
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--haft", metavar="WORDS",
                     help="run each test in a process of its own, after 'haft run WORDS'")


def pytest_configure(config: pytest.Config) -> None:
    # A pytest that a test starts in its turn must not take the order for its own.
    order = os.environ.pop(ORDER, None)
    words = config.getoption("haft")
    if order:
        config.pluginmanager.register(Inner(config, *json.loads(order)))
    elif words is not None:
        if not shutil.which("haft"):
            raise pytest.UsageError("--haft needs the haft command on PATH")
        config.pluginmanager.register(Outer(config, shlex.split(words)))
