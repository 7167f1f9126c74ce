"""Whose fault an error in Memcheck's XML is. Stacks are as MPICH 5 and Open MPI 5 give them."""
import unittest

from harness import FINISHED, RUNNING, WRITER, Case

MAIN = "main app 7"
INIT = "PMPI_Init libmpi.so.12", "wrap_MPI_Init libhaft-audit.so"
MALLOC = "malloc vgpreload_memcheck.so"


def frame(text):
    function, module, *line = text.split()
    source = f"<file>app.c</file><line>{line[0]}</line>" if line else ""
    return f"<frame><obj>/lib/{module}</obj><fn>{function}</fn>{source}</frame>"


class Memcheck(Case):
    def findings(self, kind, *stack):
        self.call(WRITER, RUNNING, FINISHED, env={"HAFT_OUT": "out"}, status=0)
        (self.out / "memcheck.haftxml").write_text(
            "<valgrindoutput><usercomment>haft 0 </usercomment><state>FINISHED</state>"
            f"<error><kind>{kind}</kind><stack>{''.join(map(frame, stack))}</stack></error>"
            "</valgrindoutput>")
        return self.report()["findings"]

    def test_what_cannot_be_the_programs_doing_is_left_out(self):
        for error in [("InvalidRead", "probe libdriver.so", *INIT, MAIN),
                      ("Leak_", MALLOC, "get_data libpmix.so.2", "start_thread libc.so.6"),
                      ("Leak_", MALLOC, "PMPI_Finalize libmpi.so.40", MAIN)]:
            self.assertEqual(self.findings(*error), [], error)

    def test_what_can_be_is_kept(self):
        for error in [("InvalidWrite", "progress libpmix.so.2", "start_thread libc.so.6"),
                      ("Leak_", MALLOC, "work libmine.so", "start_thread libc.so.6"),
                      ("Leak_", MALLOC, "callback app", "PMPI_Finalize libmpi.so.40", MAIN)]:
            self.assertEqual(len(self.findings(*error)), 1, error)

    def test_a_library_is_a_component_of_open_mpi_only_if_open_mpi_calls_it(self):
        for stack, function in [
                (["solve mca_my_solver.so 3", MAIN], "solve"),
                (["send mca_pml_ob1.so 3", "PMPI_Send libmpi.so.40", MAIN], "main")]:
            [finding] = self.findings("InvalidRead", *stack)
            self.assertEqual(finding["site"]["function"], function)

    def test_an_error_within_a_call_has_the_users_line_and_mpis_frames(self):
        [finding] = self.findings(
            "InvalidRead", "memmove vgpreload_memcheck.so", "pack libdriver.so",
            "PMPI_Send libmpi.so.12", "audit_call_real libhaft-audit.so",
            "wrap_MPI_Send libhaft-audit.so", MAIN)
        self.assertEqual((finding["site"]["line"], finding["call"]), (7, "MPI_Send"))
        self.assertEqual([each["function"] for each in finding["inside"]], ["pack", "PMPI_Send"])
        self.assertIn("inside        libdriver.so in pack", self.haft("report", "out").stdout)


if __name__ == "__main__":
    unittest.main()
