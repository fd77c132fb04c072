// The timeline's lanes, in a group for each track. A lane can paint itself, and say what lies at a
// time. What is narrower than a pixel is added up, so a frame draws a few boxes for each pixel.

class TimelinePalette {
  constructor(run) {
    const used = {};
    this.run = run;
    this.operations = run.data.operations.map((operation) => {
      const colors = TimelinePalette.BY_KIND[operation?.kind] ?? [TimelinePalette.PLAIN];
      return colors[(used[operation?.kind] = (used[operation?.kind] ?? -1) + 1) % colors.length];
    });
    this.functions = new Map();
  }

  // On the host, a kernel or a transfer is only the call that queues it.
  ofOperation({ kind, name }) {
    const isCommand = ["kernel", "transfer"].includes(this.run.data.operations[name]?.kind);
    return kind === "call" && isCommand ? TimelinePalette.LAUNCH : this.operations[name];
  }

  ofFunction(name) {
    const colors = TimelinePalette.SAMPLES;
    if (!this.functions.has(name))
      this.functions.set(name, colors[this.functions.size % colors.length]);
    return this.functions.get(name);
  }

  ofIdle(bound) {
    return TimelinePalette.IDLE[bound] ?? TimelinePalette.PLAIN;
  }

  // The hues of the flame graph's kinds. All are light enough for dark text.
  static BY_KIND = {
    function: ["#fa9c7e", "#fdc08a", "#f58272", "#f7b2a0", "#f0a35e", "#e8a08f"],
    marker: ["#f4aed3", "#e7a0e8", "#fbd0e4", "#ee92b8", "#dcb4e6", "#f7bcc4"],
    api: ["#d2c4fa", "#c4bdf0", "#ddd0f7"],
    kernel: ["#7bd38d", "#b5e69a", "#63c9a0", "#9bd96f", "#a5e3b9"],
    transfer: ["#68cfda", "#a0e6ea", "#7fc4ee"],
  };
  static PLAIN = "#c8ced8";
  static LAUNCH = "#a78bf5";
  static SAMPLES = ["#fcd98f", "#b4d7f8", "#d5dca0", "#f9bd85", "#9fc4f2", "#e6cfa8"];
  static IDLE = { host: "#fdd3a0", launches: "#cdbff7", builds: "#f6a9a0" };
  static STATES = { running: "#3fb873", runnable: "#f2cf1f", blocked: "#bcc6da" };
  static NOTICE = "#f0654f";
  static TEXT = "#1b2230";
}

// What a frame is drawn with. `from` and `to` are the times at the plot's edges.
class TimelinePen {
  constructor(context, style, { left, width, from, to }) {
    Object.assign(this, { context, left, width, from, to, step: (to - from) / width });
    this.family = style.fontFamily;
    for (const name of ["ink", "faint", "line", "wash", "card", "accent", "device"])
      this[name] = style.getPropertyValue(`--${name}`);
  }

  x(time) {
    return this.left + Math.min(Math.max((time - this.from) / this.step, -4), this.width + 4);
  }

  fill(color, x, y, width, height, alpha = 1) {
    this.context.globalAlpha = alpha;
    this.context.fillStyle = color;
    this.context.fillRect(x, y, width, height);
    this.context.globalAlpha = 1;
  }

  band(color, { start, end }, y, height, alpha) {
    this.fill(color, this.x(start), y, Math.max(this.x(end) - this.x(start), 1), height, alpha);
  }

  // Cut to the room that it has. Returns its width.
  text(words, x, y, room, color, font = "11.5px") {
    const { context } = this;
    context.font = `${font} ${this.family}`;
    let shown = words.length > room / 2 ? `${words.slice(0, room / 2)}…` : words;
    for (let width; (width = context.measureText(shown).width) > room && shown.length > 1; )
      shown = `${shown.slice(0, Math.min(shown.length - 2, (shown.length * room) / width))}…`;
    context.fillStyle = color;
    if (shown.length > 2 || shown === words) context.fillText(shown, x, y);
    return context.measureText(shown).width;
  }

  label(words, span, y, height, color = TimelinePalette.TEXT) {
    const x = Math.max(this.x(span.start), this.left);
    const room = Math.min(this.x(span.end), this.left + this.width) - x - 8;
    if (room > 18) this.text(squeezed(words(span), room), x + 4, y + height / 2 + 4, room, color);
  }

  // Those under a pixel share a column, which is the stronger the more of it they fill.
  boxes(spans, y, height, colorOf, words) {
    let column = null;
    const flush = () => {
      if (column) this.fill(colorOf(column.widest), column.x, y, 1, height, column.strength);
      column = null;
    };
    spans.each(this.from, this.to, (span) => {
      const x = this.x(span.start);
      const width = this.x(span.end) - x;
      if (width >= 1.5) {
        this.fill(colorOf(span), x, y, width > 5 ? width - 0.75 : width, height);
        return this.label(words, span, y, height);
      }
      if (column?.x !== Math.floor(x)) {
        flush();
        column = { x: Math.floor(x), widest: span, strength: 0.6 };
      }
      if (span.end - span.start > column.widest.end - column.widest.start) column.widest = span;
      column.strength = Math.min(1, column.strength + width / 2);
    });
    flush();
  }

  // Shares by colour for each pixel, piled up from the bottom.
  pile(layers, y, height, least = 0) {
    const tops = new Float32Array(this.width);
    for (const [color, shares] of layers) {
      for (let x = 0, run = 1; x < this.width; x += run) {
        const [base, share] = [tops[x], shares[x]];
        const isAlike = (at) =>
          Math.abs(shares[at] - share) < 1e-4 * share && Math.abs(tops[at] - base) < 1e-4;
        for (run = 1; x + run < this.width && isAlike(x + run); ) run++;
        if (!(share > 0)) continue;
        const top = Math.min(1, Math.max(base + share, least));
        this.fill(color, this.left + x, y + height * (1 - top), run, height * (top - base));
        tops.fill(top, x, x + run);
      }
    }
  }

  shares(spans, keyOf) {
    return spans.shares(this.from, this.step, this.width, keyOf);
  }
}

class TimelineLanes {
  constructor(run, words) {
    Object.assign(this, { run, words, palette: new TimelinePalette(run) });
  }

  // The span under the pointer, or else the longest that is within `slack` of it.
  nearest(spans, time, slack) {
    let best = null;
    const rank = ({ start, end }) => (start <= time && time <= end ? 1e18 : 0) + end - start;
    spans.each(time - slack, time + slack, (span) => {
      if (!best || rank(span) > rank(best)) best = span;
    });
    return best;
  }

  // The sums at a time, as one thing to point at.
  sumsAt(spans, time, track) {
    const cells = spans.within(time, time + 1).filter(({ isCell }) => isCell);
    const [first] = cells;
    return first && { kind: "sums", start: first.start, end: first.end, cells, owner: track };
  }

  // Up close, a sum would pass for one long call.
  markSums(pen, cells, y, height) {
    if (this.run.data.overview.interval_ns < 40 * pen.step) return;
    const intervals = new Map(cells.within(pen.from, pen.to).map((cell) => [cell.start, cell]));
    for (const cell of intervals.values()) {
      const words = `average over ${show.time(cell.end - cell.start)}`;
      pen.band(pen.card, cell, y, height, 0.5);
      pen.fill(pen.card, pen.x(cell.start), y, 1, height);
      pen.label(() => words, cell, y, height, pen.ink);
    }
  }

  boxLane(spans, colorOf, words, height = 18) {
    return {
      height,
      spans,
      paint: (pen, y) => pen.boxes(spans, y, height - 1, colorOf, words),
      at: (time, slack) => this.nearest(spans, time, slack),
    };
  }

  operationLanes(track) {
    const colorOf = (span) => this.palette.ofOperation(span);
    const shown = track.isOpen ? track.rows : track.rows.slice(0, TimelineLanes.FIRST_ROWS);
    const lanes = shown.map((row) => this.boxLane(row, colorOf, (span) => this.words.title(span)));
    if (!track.leftOut.all.length) return lanes;
    const height = lanes.length > 1 ? 26 : 40;
    const paint = (pen, y) => {
      const layers = [...pen.shares(track.leftOut, colorOf)].sort(([a], [b]) => (a < b ? -1 : 1));
      pen.fill(pen.wash, pen.left, y, pen.width, height - 1);
      pen.pile(layers, y, height - 1, 2 / height);
      this.markSums(pen, track.leftOut, y, height - 1);
    };
    const at = (time) => this.sumsAt(track.leftOut, time, track);
    return [...lanes, { height, paint, at, note: track.is_shared ? "sums" : "shorter" }];
  }

  stateLane(track) {
    const height = 15;
    const paint = (pen, y) => {
      const shares = pen.shares(track.states, ({ kind }) => kind);
      const states = Object.entries(TimelinePalette.STATES).filter(([kind]) => shares.has(kind));
      const layers = states.map(([kind, color]) => [color, shares.get(kind)]);
      pen.pile(layers, y, height - 2);
      track.waits.each(pen.from, pen.to, (wait) => {
        if (!isSpread(wait)) pen.label(() => this.words.waitPlace(wait), wait, y - 0.5, height - 2);
      });
    };
    const at = (time) => {
      const slices = track.states.within(time, time + 1).filter(({ isCell }) => !isCell);
      return slices.sort((a, b) => b.own - a.own)[0] ?? this.sumsAt(track.states, time, track);
    };
    return { height, spans: track.states, paint, at, note: "state" };
  }

  // Samples that follow one another in one function make one box.
  sampleLane(track) {
    const series = [];
    for (const sample of track.slices.sample ?? []) {
      const { start, own } = sample;
      const place = this.words.place(sample).replace(/:\d+\)$/, ")");
      const last = series.at(-1);
      if (last?.place === place && start - last.end < 1.6 * own) last.end = start;
      else series.push({ kind: "samples", start, end: start, place, samples: [], owner: track });
      series.at(-1).samples.push(sample);
    }
    const colorOf = ({ place }) => this.palette.ofFunction(place);
    const lane = this.boxLane(new Spans(series), colorOf, ({ place }) => place, 16);
    const cells = new Spans(track.cells.sample);
    const paint = (pen, y) => {
      pen.pile(pen.shares(cells, () => TimelinePalette.SAMPLES[0]), y, 15, 0.1);
      lane.paint(pen, y);
      lane.spans.each(pen.from, pen.to, (box) => {
        const isSparse = box.samples[0].own > 4 * pen.step && box.end - box.start < 2 * pen.step;
        if (isSparse) pen.fill(colorOf(box), pen.x(box.start) - 1.5, y, 3, 15);
      });
    };
    const at = (time, slack) => lane.at(time, slack) ?? this.sumsAt(cells, time, track);
    return { ...lane, paint, at, note: "samples" };
  }

  // Its steps are fixed in time, so that the bars do not flicker while panning.
  paintBusy(pen, device, y, height) {
    const step = 2 ** Math.ceil(Math.log2(2 * pen.step));
    const from = Math.floor(pen.from / step) * step;
    const count = Math.ceil((Math.min(pen.to, this.run.end) - from) / step);
    const [idle, untraced] = [device.idle, this.run.untraced].map(
      (spans) => spans.shares(from, step, count).get(0) ?? [],
    );
    pen.fill(pen.device, pen.left, y, pen.width, height, 0.07);
    for (let i = 0; i < count; i++) {
      const start = from + i * step;
      const traced = Math.min(1, (this.run.end - start) / step) - (untraced[i] ?? 0);
      const share = traced > 0.001 ? 1 - (idle[i] ?? 0) / traced : 0;
      const [left, right] = [start, start + step].map((time) => Math.round(pen.x(time)));
      const tall = Math.max(share * height, 1);
      if (share > 1e-4) pen.fill(pen.device, left, y + height - tall, right - left, tall);
    }
  }

  deviceGroup(device) {
    const { data } = this.run;
    const boundOf = (span) =>
      span.isCell ? data.idle_bounds[span.name] : data.causes[span.causes[0]?.name]?.bound;
    const colorOf = (span) => this.palette.ofIdle(this.words.isExplained(device) && boundOf(span));
    const gaps = this.boxLane(device.gaps, colorOf, (gap) => this.words.gapLine(gap));
    const cells = new Spans(device.cells.idle);
    const at = (time, slack) => gaps.at(time, slack) ?? this.sumsAt(cells, time, device);
    const paint = (pen, y) => {
      pen.pile([...pen.shares(cells, colorOf)].sort(), y, gaps.height - 1);
      this.markSums(pen, cells, y, gaps.height - 1);
      gaps.paint(pen, y);
    };
    const busy = { height: 38, paint: (pen, y) => this.paintBusy(pen, device, y, 36), at };
    return {
      track: device,
      detail: (pen) => `busy ${this.words.busy(device, pen.from, pen.to)} in view`,
      lanes: [busy, { ...gaps, paint, at, note: device.doubt ? "none seen" : "idle" }],
    };
  }

  threadGroup(track) {
    const lanes = [
      ...this.operationLanes(track),
      track.states.all.length && this.stateLane(track),
      track.samples.all.length && this.sampleLane(track),
    ];
    return { track, lanes: lanes.filter(Boolean) };
  }

  noticeGroup() {
    const { notices } = this.run;
    const paint = (pen, y) =>
      notices.each(pen.from, pen.to, ({ start }) => {
        const x = Math.min(pen.x(start), pen.left + pen.width - 2);
        pen.fill(TimelinePalette.NOTICE, x - 1.5, y + 1, 3, 13);
      });
    const at = (time, slack) => {
      const cells = notices.within(time - 2 * slack, time + 2 * slack);
      const [start, end] = [cells[0]?.start, cells.at(-1)?.end];
      return cells.length ? { kind: "notices", start, end, cells } : null;
    };
    return { title: "Not drawn", lanes: [{ height: 16, paint, at }] };
  }

  // Each device with its queues, and then the threads that are given. Sets each `y` and `height`.
  layOut(threads, top) {
    const { run } = this;
    const queueGroup = (track) => ({ track, lanes: this.operationLanes(track) });
    const others = [...run.tracksOf("device"), ...run.tracksOf("queue")]
      .filter((track) => track.isShown)
      .sort((a, b) => (a.device ?? 1e9) - (b.device ?? 1e9));
    const groups = [
      ...(run.notices.all.length ? [this.noticeGroup()] : []),
      ...others.map((track) =>
        track.kind === "device" ? this.deviceGroup(track) : queueGroup(track),
      ),
      ...threads.map((track) => this.threadGroup(track)),
    ].filter(({ lanes }) => lanes.length);
    for (const group of groups) {
      let y = (group.y = top) + 6;
      for (const lane of group.lanes) y = (lane.y = y) + lane.height;
      top += group.height = Math.max(y + 5 - top, group.track ? 38 : 0);
    }
    return groups;
  }

  static FIRST_ROWS = 8;
}
