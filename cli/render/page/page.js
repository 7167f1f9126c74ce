// What the page adds to its markup: the theme, the filter, the charts' cursor and the flame graph's
// zoom and search. It writes text only through textContent, so nothing from a report can become
// markup.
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
    if (event.key !== "/" || event.target === input || event.ctrlKey || event.metaKey) return;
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

function inUnits(amount, units) {
  const [name, size] = Object.entries(units).findLast(([, least], index) => index === 0 || amount >= least);
  return `${Number((amount / size).toPrecision(4))} ${name}`;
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
  const highest = series[0].map((_, step) => Math.max(...series.map((values) => values[step])));
  const peak = highest.indexOf(Math.max(...highest));
  let step = peak;

  function moveTo(wanted) {
    step = Math.max(0, Math.min(steps - 1, wanted));
    cursor.style.left = `${100 * (step + 0.5) / steps}%`;
    const where = places[chart.dataset.over](step, Number(chart.dataset.step));
    chart.querySelector(".when").textContent = `${step === peak ? "highest, " : ""}${where}`;
    entries.forEach((entry, index) => {
      entry.querySelector("b").textContent = formats[chart.dataset.unit](series[index][step]);
    });
    plot.setAttribute("aria-valuenow", step);
    plot.setAttribute("aria-valuetext", all("li", chart).map((item) => item.textContent).join(", "));
  }

  plot.tabIndex = 0;
  plot.setAttribute("role", "slider");
  plot.setAttribute("aria-valuemax", steps - 1);
  plot.addEventListener("pointermove", (event) => {
    const box = plot.getBoundingClientRect();
    moveTo(Math.floor(steps * (event.clientX - box.left) / box.width));
  });
  plot.addEventListener("pointerleave", () => moveTo(peak));
  plot.addEventListener("keydown", (event) => {
    const stride = event.shiftKey ? 16 : 1;
    const wanted = {
      ArrowLeft: step - stride, ArrowRight: step + stride, Home: 0, End: steps - 1, Escape: peak,
    }[event.key];
    if (wanted === undefined || event.altKey) return;
    event.preventDefault();
    moveTo(wanted);
  });
  cursor.hidden = false;
  moveTo(peak);
}

// Each frame is a div that holds its label, a span, and then the frames that it called.
function startFlameGraph() {
  const graph = document.getElementById("flame");
  if (!graph) return;
  const tools = document.getElementById("flame-tools");
  const status = document.getElementById("flame-status");
  const hint = `${status.textContent} Click a frame to zoom to it.`;
  const labels = all("span", graph);
  const share = (bytes) => `${formats.bytes(bytes)}, ${(100 * bytes / labels[0].dataset.bytes).toFixed(1)}%`;

  function describe({ target }) {
    const label = target.closest("span");
    status.textContent = label ? `${label.textContent.trim()}: ${share(Number(label.dataset.bytes))}` : hint;
  }

  function zoom(label) {
    for (const frame of all("div", graph)) {
      frame.classList.toggle("zoomed", frame.contains(label));
      frame.hidden = !frame.contains(label) && !label.parentElement.contains(frame);
    }
  }

  // A match below another is counted once.
  function search({ target }) {
    const wanted = target.value.trim().toLowerCase();
    let bytes = 0;
    let outermost = null;
    for (const label of labels) {
      const fits = wanted !== "" && label.textContent.toLowerCase().includes(wanted);
      label.classList.toggle("found", fits);
      if (!fits || outermost?.contains(label)) continue;
      outermost = label.parentElement;
      bytes += Number(label.dataset.bytes);
    }
    graph.classList.toggle("searched", wanted !== "");
    tools.querySelector("output").textContent = wanted && `found: ${share(bytes)}`;
  }

  for (const label of labels) Object.assign(label, { tabIndex: 0, role: "button" });
  graph.addEventListener("click", ({ target }) => target.closest("span") && zoom(target.closest("span")));
  graph.addEventListener("keydown", ({ key, target }) => {
    if (key === "Enter" || key === "Escape") zoom(key === "Enter" ? target : labels[0]);
  });
  for (const event of ["pointerover", "pointerleave", "focusin"]) graph.addEventListener(event, describe);
  tools.addEventListener("input", search);
  tools.hidden = false;
  status.textContent = hint;
}

startTheme();
startFlameGraph();
startFilter();
all(".chart").forEach(startChart);
addEventListener("hashchange", openLinkedFinding);
openLinkedFinding();
