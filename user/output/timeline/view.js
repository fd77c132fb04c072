// The timeline's section: what is in view, what is picked or selected, and the ways to change that.

// The page's one Timeline, or null. Findings link to it by show() and showLongestGap().
let timeline = null;

class Timeline {
  constructor(run, { report, flame }, graph) {
    Object.assign(this, { run, flame, graph, from: 0, to: run.end, page: 0 });
    this.words = new TimelineWords(run, report);
    this.lanes = new TimelineLanes(run, this.words);
    this.pointers = new Map();
    this.ranked = [...run.tracksOf("queue"), ...run.tracksOf("thread")].sort(
      (a, b) => Boolean(b.launches) - Boolean(a.launches) || b.work - a.work,
    );
    this.places = this.notablePlaces();
    this.listed = this.tracksInView();
    this.build();
    this.turnPage(0);
    if (graph) graph.onLift = () => this.select(null);
    // Drawing sets the canvas's height, which an observer of sizes must not do itself.
    new ResizeObserver(() => this.redraw()).observe(this.node);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.redraw());
  }

  build() {
    const button = (text, label, click) =>
      element("button", { click, title: label, "aria-label": label }, text);
    this.canvas = element("canvas", {
      tabindex: 0,
      role: "application",
      "aria-label": `Timeline. ${Timeline.KEYS}`,
      pointerdown: (event) => this.press(event),
      pointermove: (event) => this.move(event),
      pointerup: (event) => this.release(event),
      pointercancel: (event) => this.release(event),
      pointerleave: () => this.point(null),
      dblclick: (event) => this.zoomAt(event),
      keydown: (event) => this.key(event),
    });
    this.canvas.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    this.tip = element("div", { class: "tooltip", hidden: "" });
    this.details = element("div", { class: "timeline-details", hidden: "", "aria-live": "polite" });
    this.pageWords = element("span");
    this.pager = element("div", { class: "timeline-pager" }, [
      button("‹", "Busier threads", () => this.turnPage(this.page - 1)),
      this.pageWords,
      button("›", "Less busy threads", () => this.turnPage(this.page + 1)),
    ]);
    const zoom = element("div", { class: "timeline-zoom" }, [
      button("−", "Zoom out", () => this.zoom(2)),
      button("+", "Zoom in", () => this.zoom(0.5)),
      button("All", "Show the whole run", () => this.look(0, this.run.end)),
    ]);
    const caveats = this.words.caveats().map((text) => element("p", { class: "lacks" }, text));
    const how = hint(`${Timeline.POINTING} ${Timeline.KEYS}`);
    const stage = element("div", {}, this.canvas, this.pager, this.details);
    const content = [legend(this.keys()), caveats, stage, how, this.tip];
    this.node = section("timeline", "Timeline", [this.menu(), zoom], content);
  }

  keys() {
    const { run, words, lanes } = this;
    const { BY_KIND, STATES, IDLE, LAUNCH } = TimelinePalette;
    const titles = { marker: "marker", function: "function", api: "GPU call" };
    const colors = new Set();
    for (const spans of [run.slices, run.cells])
      for (const span of spans)
        if (span.kind === "call" || span.kind === "execution")
          colors.add(lanes.palette.ofOperation(span));
    const keys = Object.entries(BY_KIND)
      .filter(([, shades]) => shades.some((color) => colors.has(color)))
      .map(([kind, [color]]) => [titles[kind] ?? kind, color]);
    const idle = [
      ["idle: host", IDLE.host],
      ["idle: launches", IDLE.launches],
      ["idle: builds", IDLE.builds],
    ];
    return [
      ...keys,
      ...(colors.has(LAUNCH) ? [["launch", LAUNCH]] : []),
      ...(run.tracksOf("device").some((device) => words.isExplained(device)) ? idle : []),
      ...(run.tracks.some(({ states }) => states.all.length) ? Object.entries(STATES) : []),
    ].map(([title, color]) => ({ title, color }));
  }

  // Those between two commands come first: the others are the start and the end of the run.
  longestGaps() {
    const gaps = this.run.tracksOf("device").flatMap(({ gaps }) => gaps.all);
    const isBetween = ({ start, end }) => start > 0 && end < this.run.end;
    return gaps.sort((a, b) => isBetween(b) - isBetween(a) || b.own - a.own);
  }

  notablePlaces() {
    const { run, words } = this;
    const length = ({ start, end }) => end - start;
    const calls = run.slices.filter(({ kind }) => kind === "call" || kind === "execution");
    const waits = run.slices.filter((slice) => slice.kind === "blocked" && !isSpread(slice));
    const longestOfEach = (slices, keyOf) =>
      groupSpans(slices, keyOf, length)
        .map(({ spans }) => spans.reduce((most, one) => (length(one) > length(most) ? one : most)))
        .sort((a, b) => length(b) - length(a))
        .slice(0, 20);
    const at = (span) => words.moment(span.start, run.end / 1000, run.end);
    const drawn = run.cells.length || run.notices.all.length ? ", of those drawn" : "";
    const lists = [
      [`Longest idle gaps${drawn}`, this.longestGaps().slice(0, 8), (gap) => words.gapLine(gap)],
      [
        `Slowest of each operation${drawn}`,
        longestOfEach(calls, ({ kind, name }) => `${kind} ${name}`),
        (call) => `${show.time(length(call))} · ${words.title(call)}`,
      ],
      [
        `Longest wait in each place${drawn}`,
        longestOfEach(waits, (wait) => words.waitPlace(wait)),
        (wait) => `${show.time(wait.own)} · ${words.waitPlace(wait)}`,
      ],
      ["Traced parts", run.tracedParts().slice(0, 50), (part) => words.range(part)],
      ["Kept whole", run.stretches.all, (one) => `${at(one)} · ${[...one.whys].join(", ")}`],
    ];
    return lists.flatMap(([group, spans, title]) =>
      spans.map((span) => ({ group, span, title: shortened(title(span)).slice(0, 90) })),
    );
  }

  menu() {
    const groups = new Map(this.places.map(({ group }) => [group, []]));
    this.places.forEach(({ group, title }, value) =>
      groups.get(group).push(element("option", { value }, title)),
    );
    const options = [...groups].map(([label, items]) => element("optgroup", { label }, items));
    const change = ({ target }) => target.value && this.visit(Number(target.value));
    const first = element("option", { value: "" }, "Go to…");
    this.choice = element("select", { "aria-label": "Go to", change }, first, options);
    return this.places.length && this.choice;
  }

  // What other sections may call.

  // Picks the call, execution or gap that has just these times, if there is one.
  show(from_ns, to_ns) {
    const isIt = ({ start, end, kind }) =>
      start === from_ns && end === to_ns && /^(call|execution|gap)$/.test(kind);
    const thing = this.run.slices.find(isIt) ?? this.longestGaps().find(isIt);
    this.frame({ start: from_ns, end: to_ns });
    this.pick(thing ?? null);
    this.node.scrollIntoView();
  }

  showLongestGap() {
    const [gap] = this.longestGaps();
    if (gap) this.frame(gap);
    this.pick(gap ?? null);
    this.node.scrollIntoView();
  }

  // What is in view.

  look(from, to) {
    const length = Math.min(Math.max(to - from, Timeline.NARROWEST_NS), this.run.end);
    this.from = Math.min(Math.max((from + to - length) / 2, 0), this.run.end - length);
    this.to = this.from + length;
    this.relist();
    this.point(null);
    this.redraw();
  }

  frame({ start, end }, margin = 0.6) {
    const room = Math.max((end - start) * margin, end > start ? 0 : 1000);
    this.look(start - room, end + room);
  }

  zoom(factor, about = this.centre()) {
    const length = this.to - this.from;
    factor = Math.max(factor, Timeline.NARROWEST_NS / length);
    this.look(about - (about - this.from) * factor, about + (this.to - about) * factor);
  }

  // What is picked stays in view while zooming.
  centre() {
    const middle = this.picked && (this.picked.start + this.picked.end) / 2;
    return middle > this.from && middle < this.to ? middle : (this.from + this.to) / 2;
  }

  pan(ns) {
    this.look(this.from + ns, this.to + ns);
  }

  visit(index) {
    if (!this.places.length) return;
    this.visited = (index + this.places.length) % this.places.length;
    const { span } = this.places[this.visited];
    this.frame(span, span.kind ? undefined : 0.02);
    this.pick(span.kind ? span : null);
    this.choice.value = this.visited;
  }

  // With a thread for each request, most have nothing to show at any one time.
  tracksInView() {
    const { run, ranked, from, to } = this;
    const isPaged = { thread: false, queue: false };
    for (const kind in isPaged) isPaged[kind] = run.tracksOf(kind).length > Timeline.PAGE;
    const isWhole = to - from >= run.end;
    return ranked.filter(
      ({ kind, start, end }) => isWhole || !isPaged[kind] || (start <= to && end >= from),
    );
  }

  relist() {
    const [before, now] = [this.listed, this.tracksInView()];
    if (now.length === before.length && now.every((track, i) => track === before[i])) return;
    const followed = this.picked && this.run.trackOf(this.picked)?.isShown && this.picked;
    this.listed = now;
    this.turnPage(this.page);
    if (followed) this.reveal(followed);
  }

  // Queues and threads are shown a page at a time, the busiest first.
  turnPage(page) {
    const { PAGE } = Timeline;
    const { listed } = this;
    const ofKind = (kind) => listed.filter((track) => track.kind === kind);
    const [queues, threads] = [ofKind("queue"), ofKind("thread")];
    const most = Math.max(queues.length, threads.length);
    const lastPage = (count) => Math.max(0, Math.ceil(count / PAGE) - 1);
    this.page = Math.max(0, Math.min(page, lastPage(most)));
    const first = (all) => Math.min(this.page, lastPage(all.length)) * PAGE;
    const part = (all) => all.slice(first(all), first(all) + PAGE);
    const words = (all, noun) =>
      all.length > PAGE &&
      `${noun} ${first(all) + 1}–${first(all) + part(all).length} of ${all.length}`;
    for (const track of this.run.tracks) track.isShown = track.kind === "device";
    for (const track of [...part(queues), ...part(threads)]) track.isShown = true;
    this.groups = this.lanes.layOut(part(threads), Timeline.TOP);
    this.pager.hidden = most <= PAGE && listed.length === this.ranked.length;
    const parts = [words(queues, "queues"), words(threads, "threads")].filter(Boolean);
    const which = listed.length < this.ranked.length ? " with something in view" : "";
    this.pageWords.textContent = parts.length
      ? `${parts.join(", ")}${which}, busiest first`
      : `only those${which}`;
    this.redraw();
  }

  reveal(thing) {
    const track = this.run.trackOf(thing);
    if (!this.listed.includes(track)) return;
    track.isOpen ||= thing.row >= TimelineLanes.FIRST_ROWS;
    const index = this.listed.filter(({ kind }) => kind === track.kind).indexOf(track);
    // Laying out makes the boxes of samples anew, and a picked one would lose its outline.
    if (!track.isShown) this.turnPage(Math.floor(index / Timeline.PAGE));
    else if (track.isOpen) this.turnPage(this.page);
  }

  // What is picked, and what is selected.

  pick(thing) {
    this.picked = thing;
    this.choice.value = "";
    if (thing) this.reveal(thing);
    this.explain();
  }

  select(range) {
    this.range = range;
    this.picked = null;
    this.explain();
    if (!this.graph) return;
    if (!range) return this.graph.restrict(null);
    const { stack_ends, depths } = this.flame;
    // The whole run also has what began or ended just outside it.
    const to = range.end < this.run.end ? range.end : Infinity;
    const weights = this.run.weights(range.start, to, stack_ends, depths.length);
    this.graph.restrict({ label: this.words.rangeLabel(range, weights), self: weights.self });
  }

  explain() {
    const thing = this.picked ?? this.range;
    this.details.hidden = !thing;
    this.redraw();
    if (!thing) return this.details.replaceChildren();
    const about = this.picked ? this.words.describe(thing) : this.words.aboutRange(thing);
    const button = (text, click) => element("button", { click }, text);
    const { start, end } = thing;
    const toFlames = () => {
      if (this.picked) this.select({ start, end });
      this.graph.node.scrollIntoView();
    };
    const title = element("p", {}, element("b", {}, about.title), about.line && ` ${about.line}`);
    const buttons = element("div", { class: "timeline-zoom" }, [
      button("Zoom to it", () => this.frame(thing, this.picked ? 0.15 : 0.02)),
      this.graph && end > start && button("Flame graph of this time", toFlames),
      button(this.picked ? "Close" : "Clear", () => this.dismiss()),
    ]);
    const head = element("div", { class: "head" }, title, buttons);
    const notes = (about.notes?.() ?? []).filter(Boolean);
    const list = facts([["When", this.words.range(thing)], ...(about.facts?.() ?? [])]);
    const lacks = notes.map((text) => element("p", { class: "lacks" }, text));
    const body = [element("div", {}, list, lacks), about.panels?.()];
    this.details.replaceChildren(head, element("div", { class: "body" }, body));
  }

  dismiss() {
    if (this.picked) this.pick(null);
    else if (this.range) this.select(null);
  }

  // The mouse, fingers and keys.

  spot({ clientX, clientY }) {
    const box = this.canvas.getBoundingClientRect();
    const [x, y] = [clientX - box.left, clientY - box.top];
    const share = Math.min(Math.max((x - this.pen.left) / this.pen.width, 0), 1);
    const area = y < Timeline.MAP ? "map" : y < Timeline.TOP ? "ruler" : "lanes";
    const time = this.from + share * (this.to - this.from);
    return { x, y, share, time, area: x < this.pen.left ? "names" : area };
  }

  groupAt(y) {
    return this.groups.find((group) => y >= group.y && y < group.y + group.height);
  }

  thingAt({ time, y, area }, pixels = 3) {
    if (area !== "lanes") return null;
    const lane = this.groupAt(y)?.lanes.find((one) => y >= one.y && y < one.y + one.height);
    const thing = lane?.at(time, (pixels * (this.to - this.from)) / this.pen.width);
    return thing ?? this.run.pauses.within(time, time + 1)[0] ?? null;
  }

  dragKind({ area }, event) {
    const isWhole = this.to - this.from >= this.run.end;
    if (area === "map" || area === "names") return area;
    return area === "ruler" || event.shiftKey || isWhole ? "select" : "pan";
  }

  press(event) {
    if (event.button) return;
    const spot = this.spot(event);
    this.canvas.setPointerCapture(event.pointerId);
    this.pointers.set(event.pointerId, spot);
    const kind = this.pointers.size > 1 ? "pinch" : this.dragKind(spot, event);
    this.drag = { kind, first: spot, hasMoved: kind === "pinch" };
    this.dragged = null;
  }

  move(event) {
    const spot = this.spot(event);
    const held = this.pointers.get(event.pointerId);
    if (!held || !this.drag) return this.point(event);
    const { drag } = this;
    if (!(drag.hasMoved ||= Math.abs(spot.x - drag.first.x) > 4)) return;
    // Each finger stays on the time at which it came down.
    held.share = spot.share;
    if (drag.kind === "pinch") this.pinch(...this.pointers.values());
    else if (drag.kind === "pan") this.pan(drag.first.time - spot.time);
    else if (drag.kind === "map") this.centreOn(spot.share * this.run.end);
    else if (drag.kind === "select") {
      const [start, end] = [drag.first.time, spot.time].map(Math.round).sort((a, b) => a - b);
      this.dragged = { start, end };
      this.point(null);
      this.redraw();
    }
  }

  pinch(one, other) {
    const length = other && (other.time - one.time) / (other.share - one.share);
    if (length > 0 && Number.isFinite(length))
      this.look(one.time - one.share * length, one.time + (1 - one.share) * length);
  }

  centreOn(time) {
    this.pan(time - (this.from + this.to) / 2);
  }

  release(event) {
    const { drag, dragged } = this;
    this.pointers.delete(event.pointerId);
    this.drag = this.dragged = null;
    this.redraw();
    if (!drag || event.type === "pointercancel") return;
    const spot = this.spot(event);
    if (dragged?.end > dragged?.start) this.select(dragged);
    else if (drag.hasMoved) return;
    else if (spot.area === "map") this.centreOn(spot.share * this.run.end);
    else if (spot.area === "names") this.fold(this.groupAt(spot.y)?.track);
    else this.pick(this.thingAt(spot, event.pointerType === "touch" ? 10 : 3));
  }

  fold(track) {
    if (track) track.isOpen = !track.isOpen;
    this.turnPage(this.page);
  }

  zoomAt(event) {
    const spot = this.spot(event);
    const thing = this.thingAt(spot);
    const isNarrow = thing && thing.end - thing.start < (this.to - this.from) / 2;
    if (isNarrow) this.frame(thing, 0.15);
    else if (spot.area !== "names") this.zoom(0.25, spot.time);
  }

  // A plain wheel scrolls the page. A pinch on a touchpad comes as a wheel with Ctrl.
  wheel(event) {
    const unit = event.deltaMode ? 30 : 1;
    const sideways = event.shiftKey ? event.deltaX || event.deltaY : event.deltaX;
    if (event.ctrlKey || event.metaKey) {
      const turn = Math.min(Math.max(event.deltaY * unit, -50), 50);
      this.zoom(Math.exp(turn / 100), this.spot(event).time);
    } else if (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY)) {
      this.pan((sideways * unit * (this.to - this.from)) / this.pen.width);
    } else return;
    event.preventDefault();
  }

  key(event) {
    const step = (this.to - this.from) / 5;
    const view = { start: Math.round(this.from), end: Math.round(this.to) };
    const actions = [
      ["arrowleft a", () => this.pan(-step)],
      ["arrowright d", () => this.pan(step)],
      ["+ = w", () => this.zoom(0.5)],
      ["- s", () => this.zoom(2)],
      ["0 home", () => this.look(0, this.run.end)],
      ["n", () => this.visit((this.visited ?? -1) + 1)],
      ["p", () => this.visit((this.visited ?? 0) - 1)],
      ["enter", () => this.select(view)],
      ["escape", () => this.dismiss()],
    ];
    const action = actions.find(([keys]) => keys.split(" ").includes(event.key.toLowerCase()));
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    event.stopPropagation();
    action[1]();
  }

  tipAt(spot, thing) {
    const track = spot.area === "names" && this.groupAt(spot.y)?.track;
    if (track) return { title: this.words.trackName(track), line: track.host ?? "" };
    return thing && this.words.describe(thing);
  }

  point(event) {
    const spot = event && event.pointerType !== "touch" && this.spot(event);
    const thing = spot ? this.thingAt(spot) : null;
    const about = spot && this.tipAt(spot, thing);
    if (thing !== this.pointed) this.redraw();
    this.pointed = thing;
    this.tip.hidden = !about;
    if (spot) {
      const cursors = { map: "pointer", select: "crosshair", pan: "grab" };
      this.canvas.style.cursor = thing ? "pointer" : (cursors[this.dragKind(spot, event)] ?? "");
    }
    if (!about) return;
    const { style } = this.tip;
    this.tip.replaceChildren(element("b", {}, about.title.slice(0, 400)), about.line);
    style.left = "0";
    const rightmost = document.documentElement.clientWidth - this.tip.offsetWidth - 8;
    const fitsBelow = event.clientY + this.tip.offsetHeight + 24 < window.innerHeight;
    style.left = `${Math.min(event.clientX + 12, rightmost)}px`;
    style.top = `${event.clientY + (fitsBelow ? 18 : -this.tip.offsetHeight - 10)}px`;
  }

  redraw() {
    this.isDue ||= requestAnimationFrame(() => {
      this.isDue = false;
      this.pen = new TimelinePicture(this).paint() ?? this.pen;
    });
  }

  static MAP = 30;
  static TOP = 58;
  static PAGE = 10;
  static NARROWEST_NS = 100;
  static POINTING =
    "Click anything for details. Drag along the ruler to select a range for the flame graph. " +
    "Ctrl+wheel, a pinch or a double click zooms, and a drag then pans.";
  static KEYS =
    "Keys: + − zoom, ← → pan, 0 all, N P notable places, Enter selects the view, Esc clears.";
}

function timelineSection(data, graph) {
  const { slice_count, overview, notices } = data.timeline ?? {};
  if (!(slice_count || overview?.size || notices?.size)) return null;
  timeline = new Timeline(new TimelineRun(data.timeline), data, graph || null);
  return timeline.node;
}
