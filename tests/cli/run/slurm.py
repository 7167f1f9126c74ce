"""Usage: slurm.py HAFT [TEST...]

The manual's recipe on a real Slurm of one node, on 127.0.0.1, with its files in a temporary folder.
"""
import os
import re
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

import isolated
from isolated import COMMS, GROUPS, GROWS, HAFT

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
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
NodeName=node CPUs=2 RealMemory=2000
PartitionName=all Nodes=node Default=YES
"""


class Cluster(isolated.Case):
    plugins = "ProctrackType=proctrack/pgid\nTaskPlugin=task/none\n"
    # slurmd looks for mounted cgroups unless a version is named.
    cgroups = "CgroupPlugin=cgroup/v1\n"

    @classmethod
    def prepare(cls, home):
        """Returns the command that starts slurmd."""
        return "slurmd", "-D"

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
        slurmd = cls.prepare(home)
        (home / "slurm.conf").write_text(CONFIGURATION.format(home) + cls.plugins)
        (home / "cgroup.conf").write_text(cls.cgroups)
        cls.log = cls.enterClassContext(open(home / "log", "a"))
        (home / "munge.key").write_bytes(os.urandom(128))
        (home / "munge.key").chmod(0o600)
        os.environ["SLURM_CONF"] = str(home / "slurm.conf")
        # Slurm resolves no name, not even to 127.0.0.1, on a host that has no other address.
        subprocess.run("ip link add unused type veth && ip address add 192.0.2.1/24 dev unused",
                       shell=True, check=True)
        cls.addClassCleanup(subprocess.run, ["ip", "link", "delete", "unused"], check=True)
        cls.start("munged", "--foreground", f"--socket={home}/munge.socket",
                  *(f"--{name}-file={home}/munge.{name}" for name in ("key", "pid", "seed")))
        cls.wait_until((home / "munge.socket").exists, "munged")
        cls.start("slurmctld", "-D")
        cls.start(*slurmd)
        cls.wait_until(lambda: subprocess.getoutput("sinfo -h -o %t") == "idle", "Slurm")


class Slurm(Cluster):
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


class Centre(Cluster):
    """An installed haft, set up as docs/centres.md says. The job scripts do not mention it."""
    cgroups = "CgroupPlugin=cgroup/v1\nConstrainRAMSpace=yes\nConstrainSwapSpace=yes\n"
    settings = Cluster.settings | {"PATH": "/usr/bin:/bin", "OMPI_MCA_pml": "ob1",
                                   "OMPI_ALLOW_RUN_AS_ROOT": "1",
                                   "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}

    @classmethod
    def own_cgroup(cls, home, controller):
        """Makes a cgroup below this process's own, which is all that Slurm gets to see."""
        own = re.search(rf"^\d+:{controller}:(.*)", Path("/proc/self/cgroup").read_text(), re.M)
        if not own:
            raise unittest.SkipTest("it needs version 1 of cgroups")
        (home / controller).mkdir()
        subprocess.run(["mount", "-t", "cgroup", "-o", controller, "none", home / controller],
                       check=True)
        cls.addClassCleanup(subprocess.run, ["umount", home / controller], check=True)
        made = tempfile.mkdtemp(prefix="haft-test-", dir=f"{home}/{controller}{own[1]}")
        os.chmod(made, 0o755)  # as on a real node, where users read their jobs' limits
        cls.addClassCleanup(subprocess.run, ["find", made, "-type", "d", "-delete"], check=True)
        return made

    @classmethod
    def prepare(cls, home):
        subprocess.run(["meson", "install", "-C", Path(HAFT).parent.parent, "--no-rebuild",
                        "--quiet", "--destdir", home / "root"], check=True)
        [prolog], [module], [cls.haft] = (list(home.glob(f"root/**/{name}"))
                                          for name in ("task-prolog", "haft.lua", "bin/haft"))
        cls.modules = module.parent
        cls.plugins = ("ProctrackType=proctrack/cgroup\nTaskPlugin=task/cgroup\n"
                       "SelectType=select/cons_tres\nSelectTypeParameters=CR_CPU_Memory\n"
                       f"MpiDefault=pmi2\nTaskProlog={prolog}\n")
        enter = "".join(f"echo $$ >{cls.own_cgroup(home, each)}/cgroup.procs; "
                        for each in ("memory", "freezer"))
        return "sh", "-ec", enter + """exec unshare --cgroup --mount sh -ec '
            mount -t tmpfs none /sys/fs/cgroup; cd /sys/fs/cgroup
            for each in memory freezer; do mkdir $each; mount -t cgroup -o $each none $each; done
            exec slurmd -D'"""

    def submit(self, *lines, flags="", before="true"):
        (self.folder / "job").write_text("\n".join(["#!/bin/bash", *lines, "echo status $?\n"]))
        self.call("bash", "-ec", f". /usr/share/lmod/lmod/init/bash; module use {self.modules};"
                  f"{before}; sbatch --wait -n 2 --mem=200M -o said {flags} job", or_status=1)
        return (self.folder / "said").read_text()

    def assert_explained(self, said):
        self.assertRegex(said, r"haft: rank 1 on node was killed.*\n +out of memory")
        self.assertIn(f"app.c:{GROWS} in main", said)

    def test_a_kill_for_memory_is_explained_by_the_prolog_alone(self):
        self.compile("mpich")
        self.assert_explained(self.submit("srun --kill-on-bad-exit ./app more"))

    def test_a_kill_is_explained_though_srun_lets_the_other_ranks_wait_for_ever(self):
        self.compile("mpich")
        self.assert_explained(self.submit(
            "(until grep -q 'not ended' said; do sleep 1; done; scancel $SLURM_JOB_ID) &",
            "srun ./app more"))

    def test_the_module_outlasts_a_purge_and_an_mpi_that_is_loaded_later(self):
        self.compile("openmpi")
        (self.folder / "mpi.lua").write_text('prepend_path("PATH", "/usr/bin")\n')
        for before in "module load haft", "true":
            self.assert_explained(self.submit(
                "module purge", f"module use {self.folder}", "module load mpi",
                "mpirun --oversubscribe -n 2 ./app more", before=before))

    def test_a_job_that_exports_nothing_is_recorded(self):
        self.compile("mpich")
        settings = " ".join(f"{name}={value}" for name, value in Cluster.settings.items())
        self.assert_explained(self.submit(f"srun -K /usr/bin/env {settings} ./app more",
                                          flags="--export=NONE"))

    def test_a_job_that_is_submitted_from_a_step_has_a_record_of_its_own(self):
        self.compile("mpich")
        (self.folder / "next").write_text(
            "#!/bin/sh\ngrep -c haft /proc/self/maps\nsrun -n 2 ./app comm\necho $SLURM_JOB_ID\n")
        self.submit("srun -n 1 sbatch -n 2 --mem=200M -o next.said next")
        self.wait_until(lambda: not subprocess.getoutput("squeue -h"), "end of the jobs")
        said = (self.folder / "next.said").read_text().splitlines()
        self.assertEqual(said[0], "0", said)
        self.assertRegex(said[-2], rf"haft report .*/haft-{said[-1]}$")

    def test_a_good_job_gets_advice_and_its_shell_gets_no_preload(self):
        self.compile("mpich")
        said = self.submit("grep -c haft /proc/self/maps", "srun hostname", "srun ./app comm",
                           "mpiexec.mpich -iface lo ./app comm", before="module load haft")
        self.assertEqual((said.splitlines()[0], said.splitlines()[-1]), ("0", "status 0"))
        self.assertEqual(said.count("haft report"), 2, said)
        [kept] = self.folder.glob("haft-[0-9]*")
        self.assertIn("4 processes recorded", self.call(self.haft, "report", kept))

    def test_a_cancelled_job_keeps_its_figures_and_leaves_nothing_on_the_node(self):
        self.compile("mpich")
        local = self.folder / "local"
        local.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "none", "/dev/shm"], check=True)
        self.addCleanup(subprocess.run, ["umount", "/dev/shm"], check=True)
        self.submit(f"(until haft top haft-$SLURM_JOB_ID | grep -q app.c:{GROWS}; do sleep 1; done",
                    "scancel --full --signal=KILL $SLURM_JOB_ID) &", "srun ./app more",
                    before=f"export TMPDIR={local}")
        self.wait_until(lambda: not subprocess.getoutput("squeue -h"), "end of the job")
        self.assertNotIn("haft", subprocess.getoutput("ps -e -o comm"))
        self.assertEqual([*local.iterdir(), *Path("/dev/shm").glob("*haft*")], [])
        [kept] = self.folder.glob("haft-[0-9]*")
        self.assertIn(f"app.c:{GROWS} in main", self.call(self.haft, "report", kept, status=2))

    def test_the_user_turns_it_off(self):
        self.compile("mpich")
        said = self.submit("srun ./app none", before="module load haft; export HAFT_RECORD=off")
        self.assertEqual(("haft" in said, list(self.folder.glob("haft*"))), (False, []), said)


if __name__ == "__main__":
    isolated.main("127.0.0.1 node")
