// What the page adds to its markup: the theme, the filter and the charts' cursor. Like flame.js, it
// writes text only through textContent, so nothing from a report can become markup.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function startTheme() {
  const button = document.getElementById("theme");
  let dark = matchMedia("(prefers-color-scheme: dark)").matches;
  button.hidden = false;
  button.setAttribute("aria-pressed", dark);
  button.addEventListener("click", () => {
    dark = !dark;
    document.documentElement.className = dark ? "dark" : "light";
    button.setAttribute("aria-pressed", dark);
  });
}

// Source lines are left out: "free" would match nearly every finding.
function searchableText(finding) {
  return all(":scope > summary > *, .clue > p, .stack li", finding)
    .map((part) => part.textContent).join(" ").toLowerCase();
}

// data-ranks holds runs such as "0-9998 in steps of 2, 17", and ends in "more" if it was too long.
function hasRank({ dataset: { ranks } }, rank) {
  return ranks.endsWith("more") || ranks.split(",").some((run) => {
    const [first, last = first, stride = 1] = (run.match(/\d+/g) ?? []).map(Number);
    return rank >= first && rank <= last && (rank - first) % stride === 0;
  });
}

function startFilter() {
  const filter = document.getElementById("filter");
  if (!filter) return;
  const input = filter.querySelector("input");
  const findings = all("#findings .finding");
  const texts = findings.map(searchableText);
  const chosen = new Set();

  function apply() {
    const ranks = [];
    const words = input.value.toLowerCase()
      .replace(/\brank[\s:=]*(\d+)/g, (_, rank) => { ranks.push(Number(rank)); return " "; })
      .split(/\s+/);
    findings.forEach((finding, index) => {
      finding.hidden = (chosen.size > 0 && !chosen.has(finding.dataset.problem))
        || !words.every((word) => texts[index].includes(word))
        || !ranks.every((rank) => hasRank(finding, rank));
    });
    const shown = findings.filter((finding) => !finding.hidden).length;
    filter.querySelector("output").textContent = `${shown} of ${findings.length}`;
  }

  const counts = new Map();
  for (const { dataset } of findings) counts.set(dataset.problem, (counts.get(dataset.problem) ?? 0) + 1);
  for (const [problem, count] of counts.size > 1 ? counts : []) {
    const button = document.getElementById("problems").appendChild(document.createElement("button"));
    button.textContent = `${problem} ${count}`;
    button.setAttribute("aria-pressed", false);
    button.addEventListener("click", () => {
      if (!chosen.delete(problem)) chosen.add(problem);
      button.setAttribute("aria-pressed", chosen.has(problem));
      apply();
    });
  }

  input.addEventListener("input", apply);
  document.addEventListener("keydown", (event) => {
    const isTaken = event.defaultPrevented || event.target.matches("input") || event.ctrlKey || event.metaKey;
    if (event.key !== "/" || isTaken) return;
    event.preventDefault();
    input.focus();
  });
  filter.hidden = false;
  apply();
}

function openLinkedFinding() {
  const target = document.getElementById(location.hash.slice(1));
  if (!target?.matches(".finding")) return;
  target.hidden = false;
  target.open = true;
  target.querySelector("summary").focus();
}

// As units_bytes and units_time write them, so that an amount reads the same all over the page.
function inUnits(amount, units) {
  const [name, size] = Object.entries(units).findLast(([, least], index) => index === 0 || amount >= least);
  const digits = amount >= 999 * size ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  const style = { ...digits, roundingMode: "halfEven", useGrouping: false };
  return `${(amount / size).toLocaleString("en", style)} ${name}`;
}

const formats = {
  objects: (count) => count.toLocaleString("en"),
  bytes: (bytes) => inUnits(bytes, { B: 1, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30, TiB: 2 ** 40 }),
  time: (ns) => inUnits(ns, { ns: 1, us: 1e3, ms: 1e6, s: 1e9, min: 60e9, h: 3600e9 }),
};

const places = {
  time: (step, ns) => `at ${formats.time(step * ns)}`,
  ranks: (step, ranks) => ranks === 1 ? `rank ${step}` : `ranks ${step * ranks}\u2013${(step + 1) * ranks - 1}`,
};

// An empty value repeats the one before it.
function readValues(entry) {
  let last = 0;
  return entry.dataset.values.split(",").map((value) => (last = value ? Number(value) : last));
}

function startChart(chart) {
  const plot = chart.querySelector(".plot");
  const cursor = chart.querySelector(".cursor");
  const entries = all("[data-values]", chart);
  const series = entries.map(readValues);
  const steps = series[0].length;
  const figures = all(".when, b", chart.querySelector(".legend"));
  const highest = figures.map((figure) => figure.textContent);
  let step = series[0].indexOf(Math.max(...series[0]));

  function show(texts) {
    figures.forEach((figure, index) => { figure.textContent = texts[index]; });
    cursor.hidden = texts === highest;
    plot.setAttribute("aria-valuenow", step);
    plot.setAttribute("aria-valuetext", all("li", chart).map((item) => item.textContent).join(", "));
  }

  function moveTo(wanted) {
    step = Math.max(0, Math.min(steps - 1, wanted));
    cursor.style.left = `${100 * (step + 0.5) / steps}%`;
    show([places[chart.dataset.over](step, Number(chart.dataset.step)),
      ...series.map((values) => formats[chart.dataset.unit](values[step]))]);
  }

  plot.tabIndex = 0;
  plot.setAttribute("role", "slider");
  plot.setAttribute("aria-valuemax", steps - 1);
  plot.addEventListener("pointermove", (event) => {
    const box = plot.getBoundingClientRect();
    moveTo(Math.floor(steps * (event.clientX - box.left) / box.width));
  });
  for (const type of ["pointerleave", "blur"]) plot.addEventListener(type, () => show(highest));
  plot.addEventListener("keydown", (event) => {
    if (event.key === "Escape") show(highest);
    const stride = event.shiftKey ? 16 : 1;
    const wanted = { ArrowLeft: step - stride, ArrowRight: step + stride, Home: 0, End: steps - 1 }[event.key];
    if (wanted === undefined || event.altKey) return;
    event.preventDefault();
    moveTo(wanted);
  });
  show(highest);
}

startTheme();
startFilter();
all(".chart").forEach(startChart);
addEventListener("hashchange", openLinkedFinding);
openLinkedFinding();
