// The flame graph's section: its weights, views and search.

const MATCH_COLOR = "#e879f9";
const HOW_TO_ZOOM =
  "Click a box to zoom, or tap it twice. Arrow keys move, Enter zooms, and Esc goes back.";
const WEIGHTS = {
  time: { title: "Time", format: show.time },
  calls: { title: "Calls", format: show.calls },
  bytes: { title: "Bytes", format: show.bytes },
  cpu: { title: "CPU", format: show.time },
  wait: { title: "Wait", format: show.time },
  wall: { title: "Wall", format: show.time },
};
// If all else is less than this share of the run, as in a hang, the idle waits are the answer.
const NEXT_TO_NOTHING = 0.01;

function choice(name, title, change) {
  const box = element("input", { type: "checkbox", name, change });
  return Object.assign(box, { label: element("label", { class: "choice" }, box, title) });
}

function changeInWords(before, after, format) {
  const percent = Math.round((after / before - 1) * 1000) / 10;
  const change = `${percent < 0 ? "" : "+"}${percent.toFixed(1)}%`;
  return `${format(before)} → ${format(after)}, ${!before ? "new" : !after ? "gone" : change}`;
}

class FlameGraph {
  // `note` adds to what the width means.
  constructor(flame, duration_ns, note = "") {
    Object.assign(this, { flame, duration_ns, note, query: "", focus: 0, range: null });
    this.whole = new FlameTree(flame.labels, flame.depths);
    this.views = {};
    this.idleBoxes = new Set(flame.idle_boxes);
    this.plumbing = new Set(flame.plumbing_labels);
    this.ranks = new Int32Array(flame.names.length);
    const { names } = flame;
    const byName = [...names.keys()].sort((a, b) => (names[a] > names[b]) - (names[a] < names[b]));
    byName.forEach((label, rank) => (this.ranks[label] = rank));

    this.picture = new FlameCanvas(this);
    this.meaning = hint("");
    const content = [this.statusLine(), this.picture.node, this.meaning];
    this.node = section("flame", "Flame graph", this.tools(), content);
    this.node.addEventListener("keydown", ({ key, target }) => {
      if (key === "Escape" && target.type !== "search") this.zoom(0);
    });
    this.weigh(flame.weights.find(({ name }) => name === flame.weight) ?? flame.weights[0]);
    // Drawing sets the canvas's height, which an observer of sizes must not do itself.
    const redraw = () => requestAnimationFrame(() => this.draw());
    new ResizeObserver(redraw).observe(this.picture.scroller);
  }

  tools() {
    const update = () => this.update();
    this.withIdle = choice("idle", "Idle waits", update);
    this.withPlumbing = choice("plumbing", "Runtime plumbing", update);
    this.withPlumbing.checked = this.flame.shows_plumbing;
    this.withPlumbing.label.hidden = !this.plumbing.size;
    this.inverted = choice("inverted", "Inverted", update);
    this.buttons = this.flame.weights.map((weight) =>
      element("button", { click: () => this.weigh(weight) }, WEIGHTS[weight.name].title),
    );
    const search = searchBox("Search frames", (text) => this.search(text));
    search.addEventListener("keydown", ({ key, shiftKey }) => {
      if (key === "Enter") this.visitMatch(shiftKey ? -1 : 1);
    });
    const choices = [this.withIdle, this.withPlumbing, this.inverted].map(({ label }) => label);
    return [...choices, element("div", { class: "switch" }, this.buttons), search];
  }

  statusLine() {
    const button = (name, text, click) => element("button", { class: name, click }, text);
    const lift = () => {
      this.restrict(null);
      this.onLift?.();
    };
    this.keys = element("div", { class: "keys" });
    this.rangeLabel = element("span", { class: "range" });
    this.lift = button("lift", "Whole run", lift);
    this.matched = element("span", { class: "matched", role: "status" });
    this.steps = [
      button("previous", "Previous", () => this.visitMatch(-1)),
      button("next", "Next", () => this.visitMatch(1)),
    ];
    // The button goes with the zoom, and would take the keyboard's place on the page with it.
    this.unzoom = button("unzoom", "Reset zoom", () => {
      this.zoom(0);
      this.picture.canvas.focus({ preventScroll: true });
    });
    const parts = [this.keys, this.rangeLabel, this.lift, this.matched, this.steps, this.unzoom];
    return element("div", { class: "flame-status" }, parts);
  }

  // `range` is null, or {label, self}, where `self` has the self weights of DATA's boxes by weight.
  restrict(range) {
    this.range = range;
    const known = this.flame.weights.filter((weight) => this.selvesOf(weight));
    if (known.length && !known.includes(this.weight)) this.weigh(known[0]);
    else this.update();
  }

  selvesOf({ name, self }) {
    return this.range ? this.range.self[name] : self;
  }

  withoutIdle(selves) {
    return selves.map((self, box) => (this.idleBoxes.has(box) ? 0 : self));
  }

  weigh(weight) {
    this.weight = weight;
    const busy = sum(this.withoutIdle(weight.self)) + sum(this.withoutIdle(weight.old_self ?? []));
    this.withIdle.checked = busy < NEXT_TO_NOTHING * this.duration_ns;
    this.update();
  }

  view(isInverted, showsPlumbing) {
    const { flame, whole, weight, plumbing, ranks } = this;
    const hasWeight = (box) => flame.weights.some((of) => of.self[box] || of.old_self?.[box]);
    const isHidden = (box) => !showsPlumbing && plumbing.has(whole.labels[box]) && !hasWeight(box);
    // One function can be plumbing in some stacks only. Where both are shown, they are one box.
    const twins = new Map([...plumbing].map((label) => [flame.names[label], label]));
    const shown = flame.names.map((name, label) => (showsPlumbing && twins.get(name)) || label);
    const rules = { isHidden, labelOf: (box) => shown[whole.labels[box]], ranks };
    if (!isInverted) return whole.topDown(rules);
    const sizes = weight.self.map((self, box) => self + (weight.old_self?.[box] ?? 0));
    return whole.bottomUp(rules, sizes);
  }

  update() {
    const { weight, range, inverted, withIdle, withPlumbing } = this;
    const key = [inverted.checked && weight.name, withPlumbing.checked];
    const tree = (this.views[key] ??= this.view(inverted.checked, withPlumbing.checked));
    const keepsZoom = this.wasInverted === inverted.checked;
    this.focus = keepsZoom ? tree.boxAt(this.tree.pathTo(this.focus)) : 0;
    Object.assign(this, {
      tree,
      wasInverted: inverted.checked,
      format: WEIGHTS[weight.name].format,
    });

    const sides = [this.selvesOf(weight) ?? [], weight.old_self].filter(Boolean);
    const busy = sides.map((selves) => this.withoutIdle(selves));
    const idle = sum(sides.map(sum)) - sum(busy.map(sum));
    tree.weigh(...(withIdle.checked ? sides : busy));
    if (!tree.widths[this.focus]) this.focus = 0;

    withIdle.label.hidden = !idle;
    this.flame.weights.forEach((other, i) => {
      this.buttons[i].setAttribute("aria-pressed", other === weight);
      this.buttons[i].disabled = !this.selvesOf(other);
    });
    this.rangeLabel.textContent = range?.label ?? "";
    this.lift.hidden = !range;
    this.keys.replaceChildren(legend(this.kinds()));
    this.meaning.textContent = this.explain(withIdle.checked ? 0 : idle);
    this.search(this.query);
  }

  kinds() {
    const { changes, kinds } = this.flame;
    if (changes) return Object.entries(changes).map(([title, color]) => ({ title, color }));
    return kinds.filter(({ is_plumbing }) => !is_plumbing || this.withPlumbing.checked);
  }

  explain(hiddenIdle) {
    const without = hiddenIdle ? `, without ${this.format(hiddenIdle)} of idle waits` : "";
    const sides = this.flame.changes ? "both sides' " : "";
    const order = this.inverted.checked ? "Callers are below what they call. " : "";
    const nothing = this.tree.widths[0] ? "" : "No stack has any of this weight here. ";
    const width = `Width is ${sides}${this.weight.meaning}${without}${this.note}.`;
    return `${nothing}${width} ${order}${HOW_TO_ZOOM}`;
  }

  name(box) {
    return this.flame.names[this.tree.labels[box]];
  }

  describeAll(boxes) {
    const { now, before } = this.tree;
    const totalIn = ({ totals }) => sum(boxes.map((box) => totals[box]));
    if (before) return changeInWords(totalIn(before), totalIn(now), this.format);
    return `${this.format(totalIn(now))}, ${show.share(totalIn(now) / now.totals[0])}`;
  }

  describe(box) {
    const { selves, totals } = this.tree.now;
    const hasSelf = !this.inverted.checked && !this.tree.before && selves[box] > 0;
    const own = hasSelf && selves[box] < totals[box] ? ` (self ${this.format(selves[box])})` : "";
    return this.describeAll([box]) + own;
  }

  // Colours with their opacity, the lowest first.
  fills({ box, crowd, holdsMatch }) {
    const { labels, now, before } = this.tree;
    if (crowd ? holdsMatch : this.matchingLabels[labels[box]]) return [[MATCH_COLOR, 1]];
    if (crowd) return [[CROWD_COLOR, 1]];
    if (!before) return [[this.flame.colors[labels[box]], 1]];
    const { grew, unchanged, shrank } = this.flame.changes;
    const [from, to] = [before.totals[box], now.totals[box]];
    return [
      [unchanged, 1],
      [to > from ? grew : shrank, Math.abs(to - from) / Math.max(from, to)],
    ];
  }

  search(text) {
    const { widths } = this.tree;
    this.query = text;
    this.matchingLabels = this.flame.names.map(
      (name) => text !== "" && name.toLowerCase().includes(text),
    );
    const { all, outermost } = this.tree.search(this.matchingLabels);
    this.matches = all.sort((a, b) => widths[b] - widths[a]);
    this.matchedWeight = all.length && this.describeAll(outermost);
    this.draw();
  }

  matchesInWords() {
    const { matches, matchingLabels } = this;
    if (!this.query) return "";
    if (!matches.length)
      return matchingLabels.includes(true) ? "No match in this view" : "No match";
    const at = matches.indexOf(this.focus) + 1;
    const count = show.count(matches.length);
    const place = at ? `At match ${show.count(at)} of ${count}` : `In ${count}`;
    const boxes = at ? "" : matches.length > 1 ? " boxes" : " box";
    const hasHidden =
      !this.withPlumbing.checked && [...this.plumbing].some((label) => matchingLabels[label]);
    return `Matches: ${this.matchedWeight}${hasHidden ? ", without hidden plumbing" : ""}. ${place}${boxes}.`;
  }

  // The widest comes first.
  visitMatch(step) {
    const { matches } = this;
    if (!matches.length) return;
    const at = matches.indexOf(this.focus);
    this.zoom(matches.at(at < 0 ? Math.min(step, 0) : (at + step) % matches.length));
    this.picture.reveal(this.focus);
  }

  zoom(box) {
    this.focus = box;
    this.draw();
  }

  draw() {
    this.unzoom.hidden = this.focus === 0;
    this.matched.textContent = this.matchesInWords();
    for (const step of this.steps) step.hidden = !this.matches.length;
    this.picture.show(this.tree, this.focus);
  }
}
