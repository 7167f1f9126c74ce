"""The results as Markdown tables, padded so that they read well in a terminal too."""
import re

from .peers import Failure
from .results import Record


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}" if abs(value) >= 10 \
        else f"{value:.2f}"


def with_spread(figure: Record | None) -> str:
    if figure is None:
        return ""
    spread = (figure["high"] - figure["low"]) / 2
    return number(figure["median"]) + (f" ±{spread / figure['median']:.0%}" if spread else "")


def table(lines: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines)]
    lines = [lines[0], ["-" * width for width in widths], *lines[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def target(row: Record, key: str, met: str, missed: str) -> str:
    if row[key] is None:
        return ""
    sign = ">=" if row["kind"] in ("speed", "least") else "<="
    return f"{sign} {row[key]:.4g} {met if row[key + '_met'] else missed}".strip()


def ratio(row: Record) -> str:
    """In words that say who won."""
    if row["kind"] not in ("speed", "cost"):
        return ""
    speed = row["score"]["median"] if row["kind"] == "speed" else 1 / row["score"]["median"]
    return f"{number(speed)}x faster" if speed >= 1 else f"{number(1 / speed)}x slower"


def beside_peers(rows: list[Record]) -> str:
    names = list(dict.fromkeys(name for row in rows for name in row["peers"]
                               if name != row["subject"]))

    def figure(row: Record, name: str) -> str:
        text = number(row["peers"][name]["median"]) if name in row["peers"] else ""
        return f"**{text}**" if name == row["rival"] and ratio(row) else text

    return table([["workload", "haft is", "haft", *names]] + [
        [row["title"] + ("" if row["unit"] == "ns" else f", {row['unit']}"), ratio(row),
         *(figure(row, name) for name in [row["subject"], *names])] for row in rows])


def targets(rows: list[Record]) -> str:
    def score(row: Record) -> str:
        median, low, high = (number(row["score"][key]) for key in ("median", "low", "high"))
        unit = f"x {row['kind']}" if row["kind"] in ("speed", "cost") else f" {row['unit']}"
        return f"{median}{unit} ({low} to {high})"

    return table([["workload", "median (quartiles)", "must", "aim"]] + [
        [row["title"], score(row), target(row, "must", "met", "MISSED"),
         target(row, "aim", "met", "not met")] for row in rows])


def growth(series: Record) -> str:
    return f"{series['title']}:\n\n" + table(
        [[series["axis"], *series["points"][0]["peers"]]] +
        [[f"{point['at']:,}", *map(with_spread, point["peers"].values())]
         for point in series["points"]])


def instructions(paths: list[Record]) -> str:
    return table([["path", "instructions"]] + [
        [path["title"],
         f"{path['count']:.1f}" + (f", LONGER than {path['recorded']}" if path["longer"] else "")]
        for path in paths])


def machine(facts: Record) -> str:
    packages = ", ".join(f"{name} {version}" for name, version in facts["packages"].items())
    return "\n".join([
        f"- Measured on {facts['date']}: {facts['processor']}, {facts['cores']} "
        f"{'virtual ' if facts['virtual'] else ''}cores.",
        f"- One uncontended compare-and-swap: {number(facts['compare_and_swap_ns']['median'])} ns.",
        f"- Compiler: {facts['toolchain']}.",
        *([f"- Peers: {packages}."] if packages else [])])


def sections(results: Record) -> dict[str, str]:
    """The text of each part that these results have, by the name of its marker. The manual shows
    those that it has markers for; the terminal shows all."""
    parts = {"machine": machine(results["machine"])}
    if results["rows"]:
        parts.update(peers=beside_peers(results["rows"]), targets=targets(results["rows"]))
    if results["growth"]:
        parts.update(growth="\n\n".join(map(growth, results["growth"])))
    if results["instructions"]:
        parts.update(instructions=instructions(results["instructions"]))
    return parts | {name: text if text.startswith("|") else f"```\n{text}\n```"
                    for name, text in results["programs"].items()}


def fill_in(page: str, results: Record) -> str:
    """Replaces what lies between <!-- figures: NAME --> and <!-- end -->."""
    parts = sections(results)

    def fill(marker: re.Match[str]) -> str:
        if marker[1] not in parts:
            raise Failure(f"these results have no '{marker[1]}'; the manual needs a whole run")
        return f"<!-- figures: {marker[1]} -->\n{parts[marker[1]]}\n<!-- end -->"

    return re.sub(r"(?s)<!-- figures: ([\w-]+) -->.*?<!-- end -->", fill, page)
