"""Usage: two_hosts.py HAFT [TEST...]

A job over two hosts, with each MPI's launcher. The second host is a network namespace, and what
stands for ssh drops the environment as ssh does.
"""
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import isolated
from isolated import COMMS, GROUPS, GROWS, HAFT, mpis

HOSTS = {"first": "192.0.2.1", "second": "192.0.2.2"}
AGENT = """#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
[ "$1" = second ] && enter="nsenter --target {second} --net --uts --ipc --mount"
shift
exec $enter env -i PATH="$PATH" HOME="$HOME" {settings} sh -c "$*"
"""


class TwoHosts(isolated.Case):
    settings = mpis.SETTINGS | {"UCX_TLS": "tcp,self", "UCX_NET_DEVICES": "wire",
                                "FI_TCP_IFACE": "wire", "OMPI_MCA_btl": "self,tcp"}

    @classmethod
    def setUpClass(cls):
        cls.second = subprocess.Popen(["unshare", "--net", "--uts", "--ipc", "--mount", "sh", "-ec",
                                       "hostname second; mount -t sysfs sysfs /sys; echo;"
                                       "exec sleep infinity"],
                                      stdout=subprocess.PIPE)
        with cls.second.stdout as ready:
            ready.readline()
        there = f"nsenter --target {cls.second.pid} --net"
        # The kernel marks a link as running up to a second later, and MPI passes it over till then.
        subprocess.run(["timeout", "30", "sh", "-ec", f"""
            ip link add wire type veth peer name wire netns {cls.second.pid}
            ip address add {HOSTS["first"]}/24 dev wire; ip link set wire up
            {there} ip address add {HOSTS["second"]}/24 dev wire; {there} ip link set wire up
            {there} ip link set lo up
            until ip link show wire | grep -q 'state UP' &&
                {there} ip link show wire | grep -q 'state UP'; do sleep 0.1; done"""], check=True)

    def setUp(self):
        super().setUp()
        self.agent = self.folder / "ssh"
        site = " ".join(f"{name}={value}" for name, value in self.settings.items())
        self.agent.write_text(AGENT.format(second=self.second.pid, settings=site))
        self.agent.chmod(0o755)

    def check(self, *launcher):
        """Around the launcher, then twice inside it. The user's own variable must arrive too."""
        said = self.call(HAFT, "run", "--out", "out", *launcher, "-n", "2", "./app", "comm",
                         status=23)
        self.assertEqual(sorted(line for line in said.splitlines() if line.startswith("on ")),
                         ["on first with mine", "on second with mine"])
        self.assert_report(2, COMMS)
        inside = *launcher, "-n", "2", HAFT, "run", "--out", "out", "./app"
        # Intel's launcher gives 255 if it has ended the other rank first.
        self.call(*inside, "group", status=23, or_status=255)
        self.assert_report(2, GROUPS)
        self.call(*inside, "none")
        self.assert_report(2)
        record = HAFT, "record", "--out", "out"
        for command in (*record, *launcher, "-n", "2"), (*launcher, "-n", "2", *record):
            self.call(*command, "./app", "comm")
            self.assert_report(2)
            self.assertEqual(sorted(file.name.split(".")[0] for file in self.folder.glob("out/*")),
                             ["first", "job", "second"])

    def hydra(self, name):
        self.check(self.compile(name).launcher[0], "-hosts", "first,second", "-launcher", "ssh",
                   "-launcher-exec", self.agent, "-genv", "MINE", "mine")

    def open_mpi(self, mpirun):
        self.check(mpirun, "--allow-run-as-root", "--bind-to", "none", "--host", "first,second",
                   "--mca", "pml", "ob1", "--mca", "osc", "^ucx", "--mca", "coll", "^ucc",
                   "--mca", "plm_rsh_agent", self.agent, "-x", "MINE=mine")

    def test_top_follows_a_recorded_job_and_a_lost_host_leaves_its_last_figures(self):
        job = subprocess.Popen(
            [HAFT, "record", "--out", "out", self.compile("mpich").launcher[0], "-hosts",
             "first,second", "-launcher", "ssh", "-launcher-exec", self.agent, "-n", "2", "./app",
             "more"], cwd=self.folder, env=os.environ | self.settings, text=True,
            stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        self.addCleanup(job.kill)
        time.sleep(4)
        frame = self.call(HAFT, "top", "out")
        self.assertRegex(frame, r"1 running .* second")
        self.assertIn(f"app.c:{GROWS}", frame)
        # All of the host's processes stop at one moment, and then die.
        host = os.readlink(f"/proc/{self.second.pid}/ns/net")
        lost = [int(each.parts[2]) for each in Path("/proc").glob("[0-9]*/ns/net")
                if each.exists() and os.readlink(each) == host]
        for number in signal.SIGSTOP, signal.SIGKILL:
            for pid in set(lost) - {self.second.pid}:
                os.kill(pid, number)
        self.assertIn("rank 1 on second", job.communicate(timeout=90)[1])
        report = json.loads(self.call(HAFT, "report", "--format", "json", "out", status=2))
        self.assertEqual([each["host"] for each in report["ranks"]], ["first", "second"])
        self.assertGreater(report["ranks"][1]["live_bytes"], 20 << 20)

    def test_a_death_on_the_other_host_is_explained_while_the_launcher_waits(self):
        # top shows this command too, which must not fit the pattern.
        rank = (f"./app more & until {HAFT} top out | grep -q 'app[.]c:{GROWS}'; do sleep 1; done;"
                "[ $PMI_RANK = 0 ] || /bin/kill -KILL $!; sleep 60")
        job = subprocess.Popen(
            [HAFT, "record", "--out", "out", self.compile("mpich").launcher[0], "-hosts",
             "first,second", "-launcher", "ssh", "-launcher-exec", self.agent,
             "-disable-auto-cleanup", "-n", "2", "sh", "-c", rank], cwd=self.folder,
            env=os.environ | self.settings, text=True, stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        said = ""
        with job:
            while "has not ended" not in said and (more := job.stderr.readline()):
                said += more
            job.terminate()
        self.assertRegex(said, rf"rank 1 on second.*\n.*app.c:{GROWS}(.*\n)+.*has not ended")

    def test_mpich_4(self):
        self.hydra("mpich")

    def test_mpich_5(self):
        self.hydra("mpich5")

    def test_mvapich(self):
        self.hydra("mvapich")

    def test_intel(self):
        prefix = self.compile("intel").prefix
        self.check("env", f"I_MPI_ROOT={prefix}", "I_MPI_FABRICS=ofi",
                   f"{prefix}/bin/mpiexec.hydra", "-hosts", "first,second", "-ppn", "1",
                   "-bootstrap", "ssh", "-bootstrap-exec", self.agent, "-genv", "MINE", "mine")

    def test_open_mpi_4(self):
        self.open_mpi(self.compile("openmpi").launcher[0])

    def test_open_mpi_5(self):
        self.open_mpi(f"{self.compile('openmpi5').prefix}/bin/mpirun")


if __name__ == "__main__":
    isolated.main("\n".join(f"{address} {name}" for name, address in HOSTS.items()))
