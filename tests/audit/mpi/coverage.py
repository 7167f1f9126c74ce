#!/usr/bin/env python3
"""Fails if a function in an MPI's headers creates, frees or takes a handle and has no row in
calls.def, or a row that does not match its prototype; or if one of its language bindings calls an
inner function that sets attributes or makes keyvals or error handlers, and that has no row.

usage: coverage.py MPI CALLS_DEF
"""
import re
import subprocess
import sys
from pathlib import Path

KINDS = {
    "MPI_Comm": "comm", "MPI_Datatype": "type", "MPI_Group": "group", "MPI_Request": "request",
    "MPI_Info": "info", "MPI_Op": "op", "MPI_Errhandler": "errhandler", "MPI_Win": "win",
    "MPI_File": "file", "MPI_Message": "message", "MPI_Session": "session",
    "MPI_T_pvar_session": "pvar_session", "MPI_T_pvar_handle": "pvar_handle",
    "MPI_T_cvar_handle": "cvar_handle", "MPI_T_event_registration": "event",
}
THROUGH_POINTER = {"AT", "EACH", "PER_TARGET", "PER_SOURCE", "NEW", "NEW_EACH", "BORROWED",
                   "FREE", "UPDATE", "UPDATE_EACH"}
# An array of predefined datatypes, as a result.
EXEMPT = {("MPI_T_event_get_info", 4)}
BINDINGS = {"mpich": ["libmpichfort.so", "libmpichcxx.so"],
            "openmpi": ["libmpi_mpifh.so", "libmpi_cxx.so"]}
INNER = re.compile(r"MPII_\w+_attr|MPII_Grequest\w+|ompi_attr_\w+|ompi_errhandler_create")


def output(*command: str, text: str = "") -> str:
    return subprocess.run(command, input=text, text=True, capture_output=True, check=True).stdout


def prototypes(mpi: str) -> dict[str, list[str]]:
    source = "#define OMPI_OMIT_MPI1_COMPAT_DECLS 0\n#include <mpi.h>\n"
    source += "#ifdef OPEN_MPI\n#include <mpi-ext.h>\n#endif\n"
    header = output(f"mpicc.{mpi}", "-E", "-P", "-x", "c", "-", text=source)
    return {name: [" ".join(each.split()) for each in parameters.split(",")]
            for name, parameters in re.findall(r"\w\s+(MPI[XO]?_\w+)\s*\(([^()]*)\)", header)}


def rows(table: Path) -> dict[str, list[str]]:
    found = {}
    text = re.sub(r",\s*\n\s*", ", ", table.read_text())
    for macro, inside in re.findall(r"^([A-Z_]+)\((.*)\)$", text, re.MULTILINE):
        name, *words = inside.split(", ")
        skipped = {"SPECIAL": 1, "INNER": 2}.get(macro, 0)
        found[name] = words[skipped:]
        if macro.endswith("LARGE"):
            found[name + "_c"] = found[name]
    return found


def kind_of(function: str, parameter: str) -> str:
    words = re.findall(r"\w+", parameter.replace("const ", "")) or ["..."]
    if words[0] == "int" and "keyval" in words[-1]:
        family = function.split("_")[1].lower()
        return f"{family if family in ('type', 'win') else 'comm'}_keyval"
    return KINDS.get(words[0], "")


def faults(function: str, parameters: list[str], row: list[str]) -> list[str]:
    kinds = [kind_of(function, each) for each in parameters]
    if not row:
        return [f"{function} has no row"] if any(kinds) else []
    if len(row) != len(parameters):
        return [f"{function} has {len(parameters)} parameters, and its row {len(row)}"]
    wrong = []
    for index, (parameter, kind, word) in enumerate(zip(parameters, kinds, row)):
        *roles, named = re.findall(r"\w+", word)
        is_pointer = bool(re.search(r"[*\[]", parameter))
        if not kind:
            fits = named not in KINDS.values() or roles == ["FORTRAN"]
        else:
            frees = re.search(r"_free|_close|_disconnect|_finalize", function) and is_pointer
            fits = (named == kind and is_pointer == bool(THROUGH_POINTER & set(roles))
                    and bool(frees) == ("FREE" in roles))
        if not fits and (function, index) not in EXEMPT:
            wrong.append(f"{function}: {word} does not describe `{parameter}`")
    return wrong


def inner_functions(mpi: str) -> set[str]:
    paths = [output(f"mpicc.{mpi}", f"-print-file-name={name}").strip() for name in BINDINGS[mpi]]
    imports = "".join(output("nm", "-D", "-u", path) for path in paths if Path(path).exists())
    return set(INNER.findall(imports))


def main(mpi: str, table: Path) -> str:
    functions, described = prototypes(mpi), rows(table)
    wrong = [fault for function, parameters in functions.items()
             for fault in faults(function, parameters, described.get(function, []))]
    wrong += [f"{name} has no row" for name in sorted(inner_functions(mpi) - set(described))]
    if len(functions) < 400:
        wrong.append(f"only {len(functions)} prototypes were read")
    print(f"{len(functions)} prototypes, {len(set(functions) & set(described))} with a row")
    return "\n".join(wrong)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2])) or None)
