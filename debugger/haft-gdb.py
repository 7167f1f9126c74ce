# mypy: disable-error-code="import", allow-subclassing-any
"""gdb commands for haft's tables: `haft tables`, `haft handle` and `haft objects`.

Load them with `source haft-gdb.py`. They only read memory, so they work on a core file and on a
process that is stopped anywhere. They need the library's debug information, from which they take
every offset; handlemem/table.h explains the state word that they decode.
"""
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

import gdb

PAYLOAD_BITS = 26
INVALID, BUILTIN, DIRECT, INDIRECT = range(4)
HANDLE_MASK = (1 << 32) - 1
HOLDER, RETAIN, CLAIMED = 1 << 32, 1 << 33, 1 << 63
SITE_LIMIT, IS_PLACE = 1 << 22, (1 << 32) - 1


def text(pointer: gdb.Value) -> str:
    """A C string, with nothing in it that could drive the terminal."""
    return "".join(c if c.isprintable() else "?" for c in pointer.string(errors="replace"))


def length(array: gdb.Value) -> int:
    return int(array.type.sizeof // array[0].type.sizeof)


def nonzero(array: gdb.Value) -> list[gdb.Value]:
    return [array[i] for i in range(length(array)) if int(array[i])]


class Slot(NamedTuple):
    page: gdb.Value
    position: int

    def address(self, start: str, stride: str) -> int:
        return int(self.page[start]) + self.position * int(self.page[stride])

    def object(self) -> int:
        return self.address("objects", "object_stride")

    def state(self) -> int:
        word = gdb.selected_inferior().read_memory(self.address("states", "state_stride"), 8)
        return int.from_bytes(word, sys.byteorder)

    def history(self) -> gdb.Value | None:
        histories = self.page["histories"]
        return histories[self.position] if int(histories) else None


def is_live(state: int) -> bool:
    return 1 < state < CLAIMED


class Sites:
    """The stored sites of one copy of the library; finding/site/site.c explains them."""

    def __init__(self, objfile: gdb.Objfile) -> None:
        self.symbols = objfile.lookup_static_symbol("stored_sites").symtab.static_block()

    def numbered(self, table: str, kind: str, number: int) -> gdb.Value:
        blocks = self.symbols[table].value()["blocks"]
        block, position = divmod(number, SITE_LIMIT // length(blocks))
        return blocks[block].cast(gdb.lookup_type(kind, self.symbols).pointer())[position]

    def describe(self, number: int) -> tuple[str, list[str]]:
        """A site's own place, and the frames of its stack."""
        frames: list[str] = []
        while number:
            node = self.numbered("stored_sites", "site_node", number)
            number = int(node["outer"])
            if number == IS_PLACE:
                place = self.numbered("stored_places", "haft_site", int(node["groups"][0]))
                file, function = text(place["file"]), text(place["function"])
                if file or not frames:
                    line = f"{file}:{int(place['line'])}"
                    return line + (f" in {function}" if function else ""), frames
                break
            for group in map(int, nonzero(node["groups"])):
                points = self.numbered("stored_groups", "frame_group", group)["frames"]
                frames += [frame_text(int(point["address"]) - 1) for point in nonzero(points)]
        return frames[0] if frames else "an unknown place", frames


class Table:
    def __init__(self, pointer: gdb.Value, sites: Sites) -> None:
        self.pointer = pointer
        self.sites = sites
        self.layout = pointer["layout"]
        self.params = self.layout["params"]
        self.name = text(self.params["name"])
        self.kind = int(self.params["kind"])
        self.page_slots = 1 << int(self.layout["page_shift"])
        self.page_count = int(pointer["page_count"])

    def slots(self) -> Iterator[Slot]:
        for position in range(int(self.params["direct_count"])):
            yield Slot(self.pointer["direct"], position)
        for number in range(self.page_count):
            page = self.pointer["directory"][number].dereference()
            if not page["trimmed"]:
                yield from (Slot(page, position) for position in range(self.page_slots))

    def slot_of(self, handle: int) -> Slot | None:
        payload = handle % (1 << PAYLOAD_BITS)
        if handle >> 30 == DIRECT and payload < int(self.params["direct_count"]):
            return Slot(self.pointer["direct"], payload)
        number, position = divmod(handle & int(self.layout["slot_mask"]), self.page_slots)
        if handle >> 30 == INDIRECT and number < self.page_count and \
                payload <= int(self.layout["payload_mask"]):
            return Slot(self.pointer["directory"][number], position)
        return None

    def generation_of(self, handle: int) -> int:
        return (handle & int(self.layout["payload_mask"])) >> int(self.layout["slot_bits"])

    def was_issued(self, slot: Slot, handle: int) -> bool:
        state = slot.state()
        if state <= 1 and not slot.page["was_wiped"]:
            return False
        if handle >> 30 == DIRECT or slot.page["wrapped"]:
            return True
        carryover = self.pointer["central"]["carryover"]
        number = handle & int(self.layout["slot_mask"])
        following = first = int(carryover["first"])
        if state > 1:
            following = self.generation_of(~state if state & CLAIMED else state) + 1
        elif number < int(carryover["count"]):
            # A trimmed page has left each slot's next generation in the carryover.
            kind = "unsigned int" if int(carryover["generations"]) > 128 else "unsigned char"
            following = int(carryover["values"].cast(gdb.lookup_type(kind).pointer())[number])
        return first <= self.generation_of(handle) < following

    def clue(self, role: str, number: gdb.Value, remark: str = "") -> Iterator[str]:
        place, frames = self.sites.describe(int(number))
        yield f"  {role} at  {place}{remark}"
        yield from (f"      #{depth} {frame}" for depth, frame in enumerate(frames))

    def condition(self, state: int) -> str:
        if not self.params["counted"]:
            return "live"
        retains = state // RETAIN
        return ("live" if state & HOLDER else "freed by its user") + \
            f", {retains} retain{'' if retains == 1 else 's'}"

    def describe_live(self, slot: Slot, handle: int) -> Iterator[str]:
        yield f"{self.name} {handle:#010x}: {self.condition(slot.state())}"
        yield f"  object   (void *) {slot.object():#x}, {int(self.params['object_size'])} bytes"
        history = slot.history()
        if history is None:
            return
        yield from self.clue("created", history["created"], f" (allocation {history['number']})")
        if int(history["freed"]):
            yield from self.clue("freed", history["freed"])
        tally = history["tallies"]
        while int(tally):
            balance = int(tally["balance"])
            if balance:
                yield from self.clue("retained" if balance > 0 else "released", tally["site"],
                                     f" ({abs(balance)} time{'' if abs(balance) == 1 else 's'})")
            tally = tally["next"]

    def describe_freed(self, slot: Slot, handle: int) -> Iterator[str]:
        state = slot.state()
        yield f"{self.name} {handle:#010x}: freed" + \
            (f"; its slot now holds {state & HANDLE_MASK:#010x}" if is_live(state) else "")
        history = slot.history()
        if history is not None and int(history["last_handle"]) == handle:
            yield from self.clue("created", history["last_created"])
            yield from self.clue("freed", history["last_freed"])

    def examine(self, handle: int) -> tuple[int, int, list[str]]:
        """How well the handle fits this table, its object's address or 0, and what to print."""
        payload = handle % (1 << PAYLOAD_BITS)
        if handle >> 30 == BUILTIN and payload < int(self.params["builtin_count"]):
            size = int(self.params["object_size"])
            address = int(self.params["builtin_objects"]) + payload * size
            return 2, address, [f"{self.name} {handle:#010x}: builtin",
                                f"  object   (void *) {address:#x}, {size} bytes"]
        slot = self.slot_of(handle)
        if slot is not None and slot.state() & HANDLE_MASK == handle:
            return 2, slot.object(), list(self.describe_live(slot, handle))
        if slot is not None and self.was_issued(slot, handle):
            return 1, 0, list(self.describe_freed(slot, handle))
        return 0, 0, [f"{self.name} {handle:#010x}: never issued"]


def frame_text(address: int) -> str:
    place = gdb.find_pc_line(address)
    if place.symtab is None:
        return str(gdb.Value(address).cast(gdb.lookup_type("void").pointer()))
    # Step out of haft's inline functions: the symbol of an inlined one has the line of its call.
    file, line, block = place.symtab.filename, place.line, gdb.block_for_pc(address)
    while block is not None and re.search(r"haft/\w+_inline\.h$", file):
        if block.function is not None:
            file, line = block.function.symtab.filename, block.function.line
        block = block.superblock
    return f"{file}:{line}"


def tables() -> Iterator[Table]:
    """The open tables of every copy of the library; `haft run` brings one of its own."""
    lists = gdb.lookup_static_symbols("haft_table_list")
    if not lists:
        raise gdb.GdbError("haft is not loaded, or was built without debug information.")
    for symbol in lists:
        sites = Sites(symbol.symtab.objfile)
        places = symbol.value()
        for number in range(length(places)):
            if not int(places[number]):
                break
            if places[number]["open"]:
                yield Table(places[number], sites)


def evaluate(expression: str, usage: str) -> int:
    if not expression:
        raise gdb.GdbError(f"Usage: {usage}")
    try:
        return int(gdb.parse_and_eval(expression))
    except gdb.error as error:
        raise gdb.GdbError(f"{error} Usage: {usage}") from None


class Haft(gdb.Command):
    """Look into haft's tables."""

    def __init__(self) -> None:
        super().__init__("haft", gdb.COMMAND_DATA, prefix=True)


class Tables(gdb.Command):
    """List haft's tables.
Usage: haft tables"""

    def __init__(self) -> None:
        super().__init__("haft tables", gdb.COMMAND_DATA)

    def invoke(self, argument: str, from_tty: bool) -> None:
        lines = [f"{table.name}: (haft_table *) {int(table.pointer):#x}, kind {table.kind}, at "
                 f"most {table.params['max_objects']} objects of {table.params['object_size']} "
                 "bytes" for table in tables()]
        print("\n".join(lines) or "No table exists.")


class Handle(gdb.Command):
    """Print the state, object and sites of a handle, and set $object to its object.
Usage: haft handle EXPRESSION
Sites need HAFT_TRACE=1."""

    def __init__(self) -> None:
        super().__init__("haft handle", gdb.COMMAND_DATA, gdb.COMPLETE_EXPRESSION)

    def invoke(self, argument: str, from_tty: bool) -> None:
        handle = evaluate(argument, "haft handle EXPRESSION") & HANDLE_MASK
        kind = handle >> PAYLOAD_BITS & 15
        fits = [table.examine(handle) for table in tables() if table.kind == kind]
        if handle >> 30 == INVALID:
            fits = [(0, 0, [f"{handle:#010x}: a null handle"])]
        fits = fits or [(0, 0, [f"{handle:#010x}: no table has its kind, {kind}"])]
        best = max(fits)
        gdb.set_convenience_variable(
            "object", gdb.Value(best[1]).cast(gdb.lookup_type("void").pointer()))
        for fit, _, lines in fits:  # tables may share a kind
            if fit == best[0]:
                print("\n".join(lines))


class Objects(gdb.Command):
    """List the live objects of a table.
Usage: haft objects TABLE
TABLE is a table's name, or an expression of type haft_table *."""

    def __init__(self) -> None:
        super().__init__("haft objects", gdb.COMMAND_DATA, gdb.COMPLETE_EXPRESSION)

    def invoke(self, argument: str, from_tty: bool) -> None:
        chosen = [table for table in tables() if table.name == argument]
        if not chosen:
            address = evaluate(argument, "haft objects TABLE, as `haft tables` lists them")
            chosen = [table for table in tables() if int(table.pointer) == address]
        if not chosen:
            raise gdb.GdbError(f"{argument} is not a table, or was destroyed.")
        for table in chosen:
            count = 0
            for slot in table.slots():
                state = slot.state()
                if not is_live(state):
                    continue
                history = slot.history()
                site = table.sites.describe(int(history["created"]))[0] if history is not None \
                    else ""
                print(f"{state & HANDLE_MASK:#010x} at {slot.object():#x}: "
                      f"{table.condition(state)}{site and ', created at '}{site}")
                count += 1
            print(f"{table.name}: {count} live")


Haft()
Tables()
Handle()
Objects()
