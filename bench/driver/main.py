"""The benchmark's command line: picks the parts, shows progress, prints and saves the results."""
import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from . import instructions
from .chart import chart
from .peers import ROOT, Failure, is_available, output_of
from .results import Record, machine_record, row_record, series_record
from .rows import ROWS, SERIES
from .tables import fill_in, sections

MANUAL = ROOT / "docs/performance.md"
MANUAL_DATA = MANUAL.with_suffix(".json")
PARTS = {**{row.name: row.title for row in ROWS},
         **{series.name: series.title for series in SERIES},
         "instructions": "instruction counts of the fast paths",
         "event-log": "what the event log costs, and a report on 10^8 events",
         "mpi-audit": "what haft run costs an MPI program",
         "malloc": "what haft run --heap costs, beside other heap tools",
         "buffers": "what haft run --buffers costs",
         "accesses": "what naming bad reads and writes costs, beside Memcheck and AddressSanitizer"}
# These parts time whole programs. They print a table for the manual, and on standard error whether
# their targets are met.
SCRIPTS = {"event-log": "bench/log", "mpi-audit": "bench/audit", "malloc": "bench/heap",
           "buffers": "bench/buffers", "accesses": "bench/accesses"}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./run bench", formatter_class=argparse.RawDescriptionHelpFormatter,
        description="Measures haft beside its peers. Fails if a fast path has grown longer than "
                    "recorded.",
        epilog="parts:\n" + "\n".join(f"  {name:22}{title}" for name, title in PARTS.items()))
    parser.add_argument("parts", nargs="*", metavar="PART", help="only these; the default is all")
    parser.add_argument("--quick", action="store_true", help="take about a tenth of the samples")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the results there too")
    parser.add_argument("--record", action="store_true",
                        help="keep these instruction counts as the ones to compare with")
    parser.add_argument("--docs", nargs="?", type=Path, const=MANUAL_DATA, metavar="FILE",
                        help="measure nothing; make the manual's tables and chart from this JSON, "
                             "or again from docs/performance.json")
    options = parser.parse_intermixed_args()
    options.parts = options.parts or list(PARTS)
    for name in options.parts:
        if name not in PARTS:
            parser.error(f"there is no part '{name}'; the parts are {', '.join(PARTS)}")
    if options.record and "instructions" not in options.parts:
        parser.error("--record needs the part 'instructions'")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"there is no folder {options.json.parent}")
    return options


def write_manual(source: Path) -> None:
    try:
        results = json.loads(source.read_text())
        page, picture = fill_in(MANUAL.read_text(), results), chart(results)
    except (ValueError, KeyError, TypeError) as error:
        raise Failure(f"{source} was not written by ./run bench --json: {error!r}") from error
    MANUAL.write_text(page)
    MANUAL.with_suffix(".svg").write_text(picture)
    MANUAL_DATA.write_text(json.dumps(results, indent=1) + "\n")


def script_table(script: str) -> str:
    output_of(ROOT / "run", "build")
    done = subprocess.run([ROOT / script, ROOT / "build"], text=True, stdout=subprocess.PIPE)
    if done.returncode != 0:
        raise Failure(f"{script} failed")
    return done.stdout.rstrip()


def benchmark(options: argparse.Namespace) -> bool:
    started = time.monotonic()
    names = [name for name in PARTS if name in options.parts]
    if os.getloadavg()[0] > len(os.sched_getaffinity(0)) / 2:
        print("The machine has been busy in the last minute. If it still is, the rows with several "
              "threads will mean little.", file=sys.stderr)

    def begins(name: str) -> bool:
        if name in names:
            print(f"[{names.index(name) + 1}/{len(names)}, {time.monotonic() - started:.0f} s] "
                  f"{name}: {PARTS[name]}", file=sys.stderr)
        return name in names

    results: Record = {
        "version": 1,
        "machine": machine_record(),
        "rows": [row_record(row, options.quick) for row in ROWS
                 if begins(row.name) and all(map(is_available, row.rivals))],
        "growth": [series_record(one, options.quick) for one in SERIES if begins(one.name)],
        "instructions": instructions.instruction_records() if begins("instructions") else [],
        "programs": {name: script_table(script) for name, script in SCRIPTS.items()
                     if begins(name)}}
    if options.record:
        instructions.record(results["instructions"])
    print("", *sections(results).values(), sep="\n\n", end="\n\n", flush=True)
    if options.json:
        options.json.write_text(json.dumps(results, indent=1) + "\n")
    return not any(path["longer"] for path in results["instructions"])


def main() -> int:
    options = arguments()
    try:
        if options.docs:
            write_manual(options.docs)
        elif not benchmark(options):
            raise Failure("a fast path has grown longer; if that is meant, run "
                          "./run bench instructions --record")
    except (Failure, OSError) as error:
        print(f"./run bench: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
