"""What the tests of whole clusters share. They run in namespaces of their own, so they reach no
real network, and every daemon that they start ends with them. They need root."""
import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "audit"))
import mpis  # noqa: E402

HAFT = os.path.abspath(sys.argv[1])
SOURCE = """#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int main(int argc, char **argv) {
    char host[64]; MPI_Comm comm; MPI_Group group;
    MPI_Init(&argc, &argv);
    gethostname(host, sizeof host);
    printf("on %s with %s\\n", host, getenv("MINE") ? getenv("MINE") : "nothing");
    if (argv[1][0] == 'c') MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    if (argv[1][0] == 'g') MPI_Comm_group(MPI_COMM_WORLD, &group);
    int rank; MPI_Comm_rank(MPI_COMM_WORLD, &rank); fflush(stdout);
    for (int round = 0; argv[1][0] == 'm' && round < 600; round++, usleep(40000))
        if (rank == 1) { volatile char *more = malloc(1 << 20);
            for (int at = 0; at < 1 << 20; at += 4096) more[at] = 1; }
    return MPI_Finalize();
}
"""
COMMS, GROUPS = ("comm", 10, [0, 1]), ("group", 11, [0, 1])
GROWS = 14  # the line at which rank 1 takes more and more


def main(hosts):
    """Runs the tests with this text as /etc/hosts, on the first host that it names."""
    if "TEST_ISOLATED" not in os.environ:
        os.environ["TEST_ISOLATED"] = "1"
        # The first process must reap orphans, which bash does.
        os.execvp("unshare", ["unshare", "--net", "--uts", "--ipc", "--pid", "--mount-proc",
                              "--kill-child", "bash", "-c", '"$@"; exit', "bash",
                              sys.executable, "-B", *sys.argv])
    with tempfile.NamedTemporaryFile("w") as file:
        print(hosts, "127.0.0.1 localhost", sep="\n", file=file, flush=True)
        os.chmod(file.name, 0o644)
        for command in (["mount", "--bind", file.name, "/etc/hosts"],
                        ["mount", "-t", "sysfs", "sysfs", "/sys"],
                        ["hostname", hosts.split()[1]], ["ip", "link", "set", "lo", "up"]):
            subprocess.run(command, check=True)
        unittest.main(argv=[sys.argv[0], *sys.argv[2:]], verbosity=2)


class Case(unittest.TestCase):
    settings = mpis.SETTINGS

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def call(self, *command, status=0, or_status=None):
        result = subprocess.run(["timeout", "-k", "5", "90", *command], cwd=self.folder,
                                env=os.environ | self.settings, stdin=subprocess.DEVNULL,
                                text=True, capture_output=True)
        self.assertIn(result.returncode, (status, or_status), result.stdout + result.stderr)
        return result.stdout

    def compile(self, name):
        mpi = mpis.KNOWN[name]
        if not mpi.installed():
            self.skipTest(f"{name} is not installed")
        (self.folder / "app.c").write_text(SOURCE)
        self.call(*mpi.compilers[".c"], "-g", "-o", "app", "app.c", *mpi.link)
        return mpi

    def assert_report(self, processes, *leaks):
        report = json.loads(self.call(HAFT, "report", "--format", "json", "out",
                                      status=1 if leaks else 0))
        self.assertEqual(report["processes"], processes)
        self.assertEqual(sorted((each["kind"], each["site"]["line"], each["ranks"])
                                for each in report["findings"]), list(leaks))
