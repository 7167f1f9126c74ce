"""Usage: slurm.py HAFT [TEST...]

The manual's recipe on a real Slurm of one node, on 127.0.0.1, with its files in a temporary folder.
"""
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import isolated
from isolated import COMMS, GROUPS, HAFT

CONFIGURATION = """
ClusterName=test
SlurmctldHost=node
SlurmUser=root
SlurmctldDebug=error
SlurmdDebug=error
AuthInfo=socket={0}/munge.socket
StateSaveLocation={0}/state
SlurmdSpoolDir={0}/spool
SlurmctldPidFile={0}/slurmctld.pid
SlurmdPidFile={0}/slurmd.pid
ProctrackType=proctrack/pgid
TaskPlugin=task/none
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
NodeName=node CPUs=2
PartitionName=all Nodes=node Default=YES
"""


class Slurm(isolated.Case):
    @classmethod
    def start(cls, *command):
        daemon = subprocess.Popen(command, stdout=cls.log, stderr=cls.log)
        cls.addClassCleanup(daemon.wait)
        cls.addClassCleanup(daemon.terminate)

    @classmethod
    def wait_until(cls, holds, what):
        deadline = time.monotonic() + 30
        while not holds():
            assert time.monotonic() < deadline, f"no {what}:\n{Path(cls.log.name).read_text()}"
            time.sleep(0.2)

    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        home = Path(folder.name)
        home.chmod(0o755)
        (home / "slurm.conf").write_text(CONFIGURATION.format(home))
        # Nothing uses it, but slurmd looks for mounted cgroups unless a version is named.
        (home / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        cls.log = cls.enterClassContext(open(home / "log", "a"))
        (home / "munge.key").write_bytes(os.urandom(128))
        (home / "munge.key").chmod(0o600)
        os.environ["SLURM_CONF"] = str(home / "slurm.conf")
        # Slurm resolves no name, not even to 127.0.0.1, on a host that has no other address.
        subprocess.run("ip link add unused type veth && ip address add 192.0.2.1/24 dev unused",
                       shell=True, check=True)
        cls.start("munged", "--foreground", f"--socket={home}/munge.socket",
                  *(f"--{name}-file={home}/munge.{name}" for name in ("key", "pid", "seed")))
        cls.wait_until((home / "munge.socket").exists, "munged")
        cls.start("slurmctld", "-D")
        cls.start("slurmd", "-D")
        cls.wait_until(lambda: subprocess.getoutput("sinfo -h -o %t") == "idle", "Slurm")

    def batch(self, *lines):
        (self.folder / "job").write_text("\n".join(["#!/bin/sh", "exec 2>&1", *lines, "true\n"]))
        self.call("sbatch", "--wait", "-n", "2", "-o", "said", "job")
        return (self.folder / "said").read_text()

    def three_steps(self, start):
        said = self.batch(*(f"{start} ./app {mode}; echo status $?"
                            for mode in ("comm", "none", "group")))
        self.assertEqual([line for line in said.splitlines() if line.startswith("status")],
                         ["status 23", "status 0", "status 23"], said)
        self.assert_report(6, COMMS, GROUPS)
        self.batch(f"{start} ./app none")
        self.assert_report(2)

    def test_inside_srun_with_pmi2(self):
        self.compile("mpich")
        self.three_steps(f"srun --mpi=pmi2 {HAFT} run --out out --")

    def test_inside_srun_with_pmix(self):
        self.compile("openmpi")
        self.three_steps(f"OMPI_MCA_pml=ob1 srun --mpi=pmix {HAFT} run --out out --")

    def test_inside_srun_with_cray_shasta(self):
        """No MPI here speaks its protocol, so each rank's MPI is told nothing, and runs alone."""
        self.compile("mpich")
        said = self.batch(*(f"srun -n 1 --mpi=cray_shasta {HAFT} run --out out -- "
                            f"env -u PMI_RANK -u PMI_SIZE ./app {mode}"
                            for mode in ("comm", "none")))
        self.assertEqual(said.count("on node"), 2, said)
        self.assert_report(2, (*COMMS[:2], [0]))

    def test_around_srun(self):
        self.compile("mpich")
        self.three_steps(f"{HAFT} run --out out -- srun --mpi=pmi2")

    def test_a_signal_from_scancel_reaches_a_task_once(self):
        (self.folder / "listen.py").write_text(
            "import os, signal as s\ns.pthread_sigmask(s.SIG_BLOCK, [s.SIGRTMIN])\n"
            "os.system(f'scancel --signal={s.SIGRTMIN:d} $SLURM_JOB_ID.$SLURM_STEP_ID')\n"
            "print('came', [bool(s.sigtimedwait([s.SIGRTMIN], wait)) for wait in (30, 1)])\n")
        said = self.batch(f"srun -n 1 {HAFT} run -- {sys.executable} listen.py")
        self.assertIn("came [True, False]", said)

    def test_inside_hydra(self):
        self.compile("mpich")
        self.three_steps(f"mpiexec.mpich -iface lo {HAFT} run --out out --")


if __name__ == "__main__":
    isolated.main("127.0.0.1 node")
