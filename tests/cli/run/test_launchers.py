"""haft run around and inside each MPI's real launcher, on loopback."""
import os
import shutil
import unittest

from harness import BUILD, HAFT, HERE, Case, brief, line_of

LOOPBACK = {"UCX_TLS": "sm,self", "UCX_NET_DEVICES": "lo", "HWLOC_COMPONENTS": "-gl,-opencl"}
HAS_AUDITOR = os.environ["TEST_AUDITOR"] == "true"
# Stands for ssh: runs the command here, with an environment as bare as a login's.
AGENT = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
mkdir -p "$(dirname "$0")/$1"
scratch=$(dirname "$0")/$1
shift
exec env -i PATH="$PATH" HOME="$HOME" TMPDIR="$scratch" HWLOC_COMPONENTS=-gl,-opencl sh -c "$*"
"""
# From Open MPI 5 on, the launcher takes any interface but loopback that it finds, and its daemon
# needs one. So it runs in a network of its own, with a cable that leads nowhere.
HAS_PRRTE = not shutil.which("orterun")
OWN_NETWORK = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else []), "sh", "-ec", """
ip link add near type veth peer name far
ip address add 192.0.2.1/24 dev near
for link in lo near far; do ip link set $link up; done
exec "$@"
""", "sh"]


def leak(count):
    return "leak", "comm", line_of("comm", "ranks.c"), count


class Launcher:
    network = []

    def setUp(self):
        super().setUp()
        self.call(f"mpicc.{self.mpi}", "-g", "-o", "app", HERE / "ranks.c",
                  f"-I{HERE.parent.parent}/include", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lhaft",
                  status=0)

    def launch(self, *command, **more):
        return self.call(*self.network, "timeout", "-k", "5", "180", *command,
                         env=LOOPBACK | {"TMPDIR": str(self.folder)}, **more)

    def inside(self, *arguments, **more):
        return self.launch(*self.launcher(), "-n", "2", HAFT, "run", *arguments, **more)

    def test_around_it_one_report_counts_a_process_with_mpi_and_libhaft_once(self):
        result = self.launch(HAFT, "run", *self.launcher(), "-n", "2", "./app", "both", status=23)
        self.assertIn("haft[ranks 0-1]: leak of comm: 2 not", result.stderr)
        self.assertIn("haft[ranks 0-1]: leak of memory: 2 not", result.stderr)
        self.assertIn("haft: 2 findings in 2 processes\n", result.stderr)

    def test_inside_it_a_rerun_replaces_the_run_and_no_rank_is_cut_short(self):
        self.assertIn("slow rank is done",
                      self.inside("--out", "out", "./app", "slow", status=23).stdout)
        report = self.report(status=1)
        self.assertEqual((brief(report["findings"]), report["cut_short"]), ([leak(2)], 0))
        earlier = {file: file.read_bytes() for file in self.files("rank-1.*")}
        self.inside("--out", "out", "./app", "clean", status=0)
        self.assertEqual(self.report(status=0)["processes"], 2)
        # As if rank 1 had never started again.
        for file in self.files("rank-1.*"):
            file.unlink()
        for file, content in earlier.items():
            file.write_bytes(content)
        self.assertEqual(self.report(status=2)["findings"], [])

    def test_inside_it_a_rank_prints_its_misuse_before_the_job_is_aborted(self):
        result = self.inside("./app", "again")
        self.assertEqual(result.stderr.count("haft[rank 1]: double-free of comm"), 1, result.stderr)
        self.assertIn(f"ranks.c:{line_of('again', 'ranks.c')} in main", result.stderr)

    def test_a_rank_that_aborts_is_not_said_to_be_killed(self):
        result = self.launch(HAFT, "run", *self.launcher(), "-n", "2", "./app", "abort")
        self.assertRegex(result.stderr, r"haft: rank 1 on \S+ called MPI_Abort after")

    def test_around_it_ranks_on_another_host_are_audited(self):
        agent = self.folder / "agent"
        agent.write_text(AGENT)
        agent.chmod(0o755)
        self.launch(HAFT, "run", "--out", "out", *self.on_two_hosts(agent), "-n", "2", "./app",
                    "local", status=23)
        self.assertEqual(self.report(status=1)["findings"][0]["ranks"], [0, 1])
        self.assertTrue((self.folder / "127.0.0.2").is_dir())

    def test_inside_it_ranks_on_two_hosts_are_one_job(self):
        agent = self.folder / "agent"
        agent.write_text(AGENT)
        agent.chmod(0o755)
        self.launch(*self.on_two_hosts(agent), "-n", "2", HAFT, "run", "--out", "out", "./app",
                    "local", status=23)
        self.assertEqual(self.report(status=1)["findings"][0]["ranks"], [0, 1])


@unittest.skipUnless(HAS_AUDITOR and shutil.which("mpicc.mpich"), "needs MPICH")
class Mpich(Launcher, Case):
    mpi = "mpich"

    def launcher(self):
        return "mpiexec.mpich -launcher fork -hosts 127.0.0.1 -iface lo".split()

    def on_two_hosts(self, agent):
        return [
            *"mpiexec.mpich -hosts 127.0.0.1,127.0.0.2 -iface lo -launcher ssh -launcher-exec".
            split(), agent
        ]


@unittest.skipUnless(HAS_AUDITOR and shutil.which("mpicc.openmpi"), "needs Open MPI")
class OpenMpi(Launcher, Case):
    mpi = "openmpi"
    network = OWN_NETWORK if HAS_PRRTE else []

    def launcher(self):
        on_loopback = "" if HAS_PRRTE else " --mca oob_tcp_if_include lo"
        return ("mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1"
                " --mca btl self,vader --mca osc ^ucx" + on_loopback +
                " --mca mpi_yield_when_idle 1 --mca btl_vader_single_copy_mechanism none").split()

    def test_a_line_of_python_comes_without_the_interpreters_frames(self):
        if self.call("/usr/bin/python3", "-c", "import mpi4py").returncode:
            self.skipTest("needs mpi4py")
        (self.folder / "app.py").write_text("from mpi4py import MPI\nMPI.COMM_WORLD.Dup()\n")
        self.inside("--out", "out", "/usr/bin/python3", "app.py", status=23)
        [finding] = self.report(status=1)["findings"]
        self.assertEqual([each["line"] for each in finding["stack"]], [2])

    def on_two_hosts(self, agent):
        if HAS_PRRTE:  # Open MPI 6 hangs if two hosts have one name
            renamed = """exec unshare --uts sh -c 'hostname other && exec "$@"' sh env"""
            agent.write_text(AGENT.replace("exec env", renamed))
        return [
            *self.launcher(), "--host", "127.0.0.1,127.0.0.2", "--mca", "plm_rsh_agent", agent,
            "-x", "UCX_TLS"
        ]


if __name__ == "__main__":
    unittest.main()
