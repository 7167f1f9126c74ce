// The flame graph: its zoom, its search and its keys. It is drawn anew from the whole tree, which
// html_flame.c writes as data, so totals include the frames that are too narrow to draw.
//
// A frame is { label, bytes, own, parent, children }, and a label is a <span> of the template.

const LEAST_SHARE = 300; // of what is zoomed to; narrower frames are drawn as one box
const LEAST_LABELLED = 30; // pixels; a narrower frame would show a stray letter
const LEAST_CHILDREN = 30; // drawn under what is zoomed to, so that each zoom shows something new

const widestFirst = (one, other) => other.bytes - one.bytes;
const sumOf = (frames) => frames.reduce((sum, frame) => sum + frame.bytes, 0);

function readTree(template) {
  const labels = [...template.content.children];
  const numbers = template.dataset.tree.split(" ").map(Number).values();
  const take = () => numbers.next().value;
  return (function read(parent) {
    const frame = { label: labels[take()], own: take(), parent };
    frame.children = Array.from({ length: take() }, () => read(frame));
    frame.bytes = frame.own + sumOf(frame.children);
    return frame;
  })(null);
}

// Calls visit for each frame, and passes over the children of those for which it returns true.
function walk(frame, visit) {
  if (!visit(frame)) frame.children.forEach((child) => walk(child, visit));
}

// The same stacks from their other end. A cut then hides nothing near the top.
function inverted(tree) {
  const newFrame = (label, parent) => ({ label, bytes: 0, parent, byLabel: new Map() });
  const root = { ...newFrame(tree.label, null), bytes: tree.bytes };
  walk(tree, (end) => {
    for (let from = end, at = root; end.own > 0 && from.parent; from = from.parent) {
      if (!at.byLabel.has(from.label)) at.byLabel.set(from.label, newFrame(from.label, at));
      at = at.byLabel.get(from.label);
      at.bytes += end.own;
    }
  });
  walk(root, (frame) => { frame.children = [...frame.byLabel.values()].sort(widestFirst); });
  return root;
}

// Stands for some children of a frame. Zooming to it spreads them over the whole width.
function bundle(parent, children) {
  const label = document.createElement("span");
  label.className = "total";
  label.textContent = `${children.length} narrow frame${children.length > 1 ? "s" : ""}`;
  return { label, bytes: sumOf(children), parent, children };
}

class FlameGraph {
  constructor(card) {
    this.view = card.querySelector("#flame");
    this.status = card.querySelector("#flame-status");
    this.input = card.querySelector("input");
    this.output = card.querySelector("output");
    this.buttons = Object.fromEntries(all("button", card).map((button) => [button.name, button]));
    this.tree = this.root = this.zoomed = readTree(card.querySelector("template"));
    this.history = [];
    this.frames = new WeakMap(); // by the span that shows each
    this.listen();
    this.search();
    card.querySelector("#flame-tools").hidden = false;
  }

  listen() {
    const actions = {
      previous: () => this.step(-1), next: () => this.step(1), back: () => this.back(),
      whole: () => this.zoom(this.root), invert: () => this.invert(),
    };
    for (const name in actions) this.buttons[name].addEventListener("click", actions[name]);
    this.input.addEventListener("input", () => this.search());
    this.input.addEventListener("keydown", ({ key, shiftKey }) => {
      if (key === "Enter") this.step(shiftKey ? -1 : 1);
    });
    const frameAt = ({ target }) => this.frames.get(target.closest("span"));
    this.view.addEventListener("click", (event) => frameAt(event) && this.zoom(frameAt(event)));
    this.view.addEventListener("keydown", (event) => this.obey(event));
    for (const type of ["pointerover", "pointerleave", "focusin"])
      this.view.addEventListener(type, (event) => this.describe(frameAt(event) ?? this.zoomed));
  }

  obey(event) {
    const box = event.target.parentElement;
    const moveTo = (other) => other?.matches("#flame div") && this.choose(other.firstChild, true);
    const action = {
      ArrowUp: () => moveTo(box.parentElement), ArrowDown: () => moveTo(box.children[1]),
      ArrowLeft: () => moveTo(box.previousSibling), ArrowRight: () => moveTo(box.nextSibling),
      Enter: () => this.zoom(this.frames.get(event.target)), Backspace: () => this.back(),
      Escape: () => this.zoom(this.root), n: () => this.step(1), N: () => this.step(-1),
      "/": () => this.input.focus(),
    }[event.key];
    if (!action || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    action();
  }

  // The whole graph is one stop for the Tab key, at the chosen frame.
  choose(span, focus) {
    this.view.querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
    span.tabIndex = 0;
    if (focus) span.focus();
  }

  share(bytes) {
    return `${formats.bytes(bytes)}, ${(100 * bytes / this.root.bytes).toFixed(1)}%`;
  }

  describe(frame) {
    const hint = frame === this.root
      ? ". Width is bytes. Click a frame to zoom, or use the arrow keys and Enter." : "";
    this.status.textContent = `${frame.label.textContent.trim()}: ${this.share(frame.bytes)}${hint}`;
  }

  zoom(frame) {
    if (frame !== this.zoomed) this.history.push(this.zoomed);
    this.zoomed = frame;
    this.draw();
  }

  back() {
    this.zoomed = this.history.pop() ?? this.root;
    this.draw();
  }

  invert() {
    this.root = this.zoomed = this.root === this.tree ? inverted(this.tree) : this.tree;
    this.history = [];
    this.search();
  }

  // To the next largest match, or to the one before.
  step(by) {
    const count = this.matches.length;
    if (count === 0) return;
    this.match = this.match < 0 && by < 0 ? count - 1 : (this.match + by + count) % count;
    this.zoom(this.matches[this.match]);
  }

  // The graph's own remarks match nothing.
  fits({ label }) {
    if (!this.fitting.has(label))
      this.fitting.set(label, this.wanted !== "" && !label.matches(".total, .cut")
        && label.textContent.toLowerCase().includes(this.wanted));
    return this.fitting.get(label);
  }

  // A match under another is counted once.
  search() {
    this.wanted = this.input.value.trim().toLowerCase();
    this.fitting = new WeakMap();
    this.matches = [];
    this.match = -1;
    this.leading = new Set(); // the matches, and the frames above them
    walk(this.root, (frame) => this.fits(frame) && this.matches.push(frame));
    for (const match of this.matches.sort(widestFirst))
      for (let at = match; at && !this.leading.has(at); at = at.parent) this.leading.add(at);
    this.draw();
  }

  // What the search found, and how much may be missing from that since its callers are unknown.
  summary() {
    if (this.wanted === "") return "";
    const count = this.matches.length;
    const place = this.matches[this.match] === this.zoomed ? `match ${this.match + 1} of ${count}`
      : `${count} match${count > 1 ? "es" : ""}`;
    let unsure = 0;
    for (const cut of this.tree.children.filter(({ label }) => label.matches(".cut")))
      walk(cut, (frame) => {
        if (!this.fits(frame)) unsure += frame.own;
        return this.fits(frame);
      });
    return (count ? `found: ${this.share(sumOf(this.matches))}; ${place}` : "not found")
      + (unsure ? `; it may also be an outer caller of ${formats.bytes(unsure)} in cut stacks` : "");
  }

  box(frame, share) {
    const box = document.createElement("div");
    const span = box.appendChild(frame.label.cloneNode(true));
    box.style.width = `${Math.floor(1e4 * share) / 100}%`;
    box.classList.toggle("thin", this.width * frame.bytes < LEAST_LABELLED * this.zoomed.bytes);
    Object.assign(span, { tabIndex: -1, role: "button" });
    span.classList.toggle("found", this.fits(frame));
    span.classList.toggle("leads", frame.children.some((child) => this.leading.has(child)));
    this.frames.set(span, frame);
    return box;
  }

  fill(box, frame) {
    const narrow = frame.children.findIndex((child, index) =>
      child.bytes * LEAST_SHARE < this.zoomed.bytes && (frame !== this.zoomed || index >= LEAST_CHILDREN));
    for (const child of frame.children.slice(0, narrow < 0 ? undefined : narrow))
      this.fill(box.appendChild(this.box(child, child.bytes / frame.bytes)), child);
    if (narrow < 0) return;
    const rest = bundle(frame.children[0].parent, frame.children.slice(narrow));
    box.append(this.box(rest, rest.bytes / frame.bytes));
  }

  draw() {
    const hadFocus = this.view.contains(document.activeElement);
    this.width = this.view.offsetWidth;
    const zoomed = this.box(this.zoomed, 1);
    this.fill(zoomed, this.zoomed);
    let top = zoomed;
    for (let frame = this.zoomed.parent; frame; frame = frame.parent) {
      const above = this.box(frame, 1);
      above.className = "above";
      above.append(top);
      top = above;
    }
    // A graph that shrank would move the page under the pointer.
    this.view.style.minHeight = `${Math.min(this.view.offsetHeight, innerHeight / 2)}px`;
    this.view.replaceChildren(top);
    this.view.classList.toggle("searched", this.wanted !== "");
    this.choose(zoomed.firstChild, hadFocus);
    if (this.zoomed !== this.root) zoomed.firstChild.scrollIntoView({ block: "nearest" });
    this.describe(this.zoomed);
    this.output.textContent = this.summary();
    const { previous, next, back, whole, invert } = this.buttons;
    // Not `disabled`, which would take the focus from the button that was just pressed.
    previous.ariaDisabled = next.ariaDisabled = this.matches.length === 0;
    back.ariaDisabled = this.history.length === 0;
    whole.ariaDisabled = this.zoomed === this.root;
    invert.ariaPressed = this.root !== this.tree;
  }
}

all("#flame-card").forEach((card) => new FlameGraph(card));
