#!/usr/bin/env python3
"""Holds the auditor's tables against one MPI's real headers and libraries.

usage: coverage.py HAFT MPI

Every function that the library exports must have a row in calls.def, as its prototype says.
Every inner function that a language binding calls must have a row, or be known to take no
proxy. Every constant of the ABI's description must be the header's.
"""
import re
import sys
import tempfile
from pathlib import Path

import harness
import mpis

ROOT = harness.HERE.parent.parent
TABLES = ROOT / "audit/mpi"
KINDS = {
    "MPI_Comm": "comm", "MPI_Datatype": "type", "MPI_Group": "group", "MPI_Request": "request",
    "MPI_Info": "info", "MPI_Op": "op", "MPI_Errhandler": "errhandler", "MPI_Win": "win",
    "MPI_File": "file", "MPI_Message": "message", "MPI_Session": "session",
    "MPI_T_pvar_session": "pvar_session", "MPI_T_pvar_handle": "pvar_handle",
    "MPI_T_cvar_handle": "cvar_handle", "MPI_T_event_registration": "event",
}
THROUGH_POINTER = {"AT", "EACH", "PER_TARGET", "PER_SOURCE", "NEW", "NEW_EACH", "BORROWED",
                   "FREE", "UPDATE", "UPDATE_EACH"}
BUFFERS = {"sent", "written", "fetched", "received", "compared", "replaced"}
# An array of predefined datatypes, as a result.
EXEMPT = {("MPI_T_event_get_info", 4)}
BINDINGS = ["libmpichfort.so*", "libmpichcxx.so*", "libmpifort.so*", "libmpicxx.so*",
            "libmpi_mpifh.so*", "libmpi_usempi*.so*", "libmpi_cxx.so*"]
# These make and free nothing, and take no request, group or message.
HARMLESS_INNER = re.compile(
    r"MPII_(Keyval|Errhandler|Op)_set_\w+|MPIR_Err_\w+|MPIR_Dup_fn|impi_(free|malloc|realloc)"
    r"|ompi_(fortran|info_get|errhandler_invoke|op_set_cxx|datatype_match_size|mpi_errors_)\w*"
    r"|ompi_coll_base_add_release_arrays_cb|mpi_conversion_fn_null_|mpirinitf_")
PUBLIC = re.compile(r"P?(MPIX?_\w*[a-z]\w*)")
HEADERS = """#define OMPI_OMIT_MPI1_COMPAT_DECLS 0
#include <mpi.h>
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif
"""


def output(folder: Path, *command: object) -> str:
    done = harness.run(command, folder)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def prototypes(header: str) -> dict[str, list[str]]:
    return {name: [" ".join(each.split()) for each in parameters.split(",")]
            for name, parameters in re.findall(r"\w[\s*]+(MPI[XO]?_\w+)\s*\(([^()]*)\)", header)}


def table(folder: Path) -> tuple[dict[str, list[str]], set[str]]:
    """The words of each row, and the functions that need no wrapper."""
    text = output(folder, "cc", "-E", "-P", "-xc", "-DROW(name, a, b, ...)=@name: __VA_ARGS__;",
                  "-DINNER=ROW", "-DPASS(name)=@name;", TABLES / "calls/calls.def")
    return ({name: re.sub(r"ONLY\(\w+, ", "ONLY(", words).replace(",", " ").split()
             for name, words in re.findall(r"@\s*(\w+)\s*:([^;]*);", text)},
            set(re.findall(r"@\s*(\w+)\s*;", text)))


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
            if named in BUFFERS or {"READ", "WRITE", "KEEP"} & set(roles):
                fits = "void" in parameter and ("const" in parameter) <= (
                    named in ("sent", "compared") or "READ" in roles)
            elif named in ("peer", "root"):
                fits = bool(re.fullmatch(r"int \w*(dest|source|rank|root|leader)", parameter))
        else:
            frees = re.search(r"_free|_close|_disconnect|_finalize", function) and is_pointer
            fits = (named == kind and is_pointer == bool(THROUGH_POINTER & set(roles))
                    and bool(frees) == ("FREE" in roles))
        if not fits and (function, index) not in EXEMPT:
            wrong.append(f"{function}: {word} does not describe `{parameter}`")
    return wrong


def symbols(folder: Path, library: Path, types: str) -> set[str]:
    return set(re.findall(rf" [{types}] (\w+)", output(folder, "nm", "-D", library)))


def export_faults(folder: Path, library: Path, abi: str, described: set[str],
                  unwrapped: set[str]) -> list[str]:
    exported = symbols(folder, library, "TWi")
    for inner_library in library.parent.glob("libopen_mpi.so.*") if abi == "openmpi" else []:
        exported |= symbols(folder, inner_library, "TWi")
    public = {match[1] for match in map(PUBLIC.fullmatch, exported) if match}
    # Debian keeps both families' bindings in one folder, and the standard ABI has none.
    bindings = {path.resolve() for pattern in BINDINGS for path in library.parent.glob(pattern)
                if abi != "standard" and pattern.startswith("libmpi_") == (abi == "openmpi")}
    inner = {name for path in bindings for name in symbols(folder, path, "U") & exported
             if not PUBLIC.fullmatch(name) and not HARMLESS_INNER.fullmatch(name)}
    print(f"{library}: {len(public)} functions, {len(bindings)} bindings")
    return ([f"{name} has no row" for name in sorted((public | inner) - described - unwrapped)]
            + [f"{name} has two rows" for name in described & unwrapped]
            + ["too few exports were read"] * (len(public) < 400))


def build_comparison(mpi: str, folder: Path, header: str) -> Path:
    """A program that prints each constant on which the description and the header differ."""
    abi = mpis.KNOWN[mpi].abi
    macros = output(folder, *mpis.KNOWN[mpi].compilers[".c"], "-E", "-dM", "headers.c")
    rows = (TABLES / "abi/constants.def").read_text()
    names = re.findall(r"^(?:HANDLE\(|CONSTANT\(\w+, )(\w+),", rows, re.MULTILINE)
    present = [name for name in names if re.search(rf"\bMPI_{name}\b", header + macros)]
    if not names or len(present) < len(names) - 4:
        sys.exit(f"the header lacks {set(names) - set(present)}")
    constants = " ".join(f"COMPARE({name})" for name in present)
    return harness.build(mpi, Path(__file__).resolve().parent / "programs/description.c", folder,
                         f"-I{ROOT}", f"-I{ROOT}/include", "-D_GNU_SOURCE",
                         f"-DCONSTANTS={constants}",
                         f"-DDESCRIPTION=audit_abi_{abi}", TABLES / "abi/abi.c")


def main(mpi: str, folder: Path) -> str:
    known = mpis.require(mpi)
    (folder / "headers.c").write_text(HEADERS)
    header = output(folder, *known.compilers[".c"], "-E", "-P", "headers.c")
    functions, (described, unwrapped) = prototypes(header), table(folder)
    wrong = [fault for function, parameters in functions.items()
             for fault in faults(function, parameters, described.get(function, []))]
    if len(functions) < 400:
        wrong.append(f"only {len(functions)} prototypes were read")
    library, *differences = output(folder, build_comparison(mpi, folder, header)).splitlines()
    return "\n".join(wrong + differences
                     + export_faults(folder, Path(library), known.abi, set(described), unwrapped))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(sys.argv[2], Path(scratch)) or None)
