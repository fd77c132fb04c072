// A run as data.c wrote it, sorted into tracks, with the sums that the pictures need. Slices and
// cells both become spans: {start, end, own}, where `own` is the time that one stands for.

const overlapOf = (span, from, to) =>
  Math.max(0, Math.min(span.end, to) - Math.max(span.start, from));

// The share of a span that lies in a range. One without length lies where it starts.
function shareWithin(span, from, to) {
  if (span.end > span.start) return overlapOf(span, from, to) / (span.end - span.start);
  return Number(span.start >= from && span.start < to);
}

// Whether it is the sum of brief states, which lie somewhere in it.
const isSpread = ({ start, end, own }) => own < end - start;

// Spans by start, which may overlap.
class Spans {
  constructor(all = []) {
    this.all = all.sort((a, b) => a.start - b.start);
    this.reaches = new Float64Array(all.length);
    for (let i = 0, reach = 0; i < all.length; i++)
      this.reaches[i] = reach = Math.max(reach, all[i].end);
  }

  each(from, to, visit) {
    let at = 0;
    for (let above = this.all.length; at < above; ) {
      const middle = (at + above) >> 1;
      if (this.reaches[middle] < from) at = middle + 1;
      else above = middle;
    }
    for (; at < this.all.length && this.all[at].start <= to; at++)
      if (this.all[at].end >= from) visit(this.all[at]);
  }

  within(from, to) {
    const found = [];
    this.each(from, to, (span) => shareWithin(span, from, to) && found.push(span));
    return found;
  }

  total(from, to) {
    let total = 0;
    this.each(from, to, (span) => (total += span.own * shareWithin(span, from, to)));
    return total;
  }

  // For each key, the share of each of `count` steps that its spans fill.
  shares(from, step, count, keyOf = () => 0) {
    const byKey = new Map();
    this.each(from, from + step * count, (span) => {
      const key = keyOf(span);
      if (!byKey.has(key)) byKey.set(key, new Float32Array(count + 1));
      const shares = byKey.get(key);
      const [left, right] = [(span.start - from) / step, (span.end - from) / step];
      if (right === left) return void (shares[Math.floor(left)] += span.own / step);
      const density = span.own / (span.end - span.start);
      for (let at = Math.max(0, Math.floor(left)); at < Math.min(right, count); at++)
        shares[at] += density * (Math.min(right, at + 1) - Math.max(left, at));
    });
    return byKey;
  }
}

// The sums of `amount` by key, largest first, each with the spans that have that key.
function groupSpans(spans, keyOf, amount) {
  const groups = new Map();
  for (const span of spans) {
    const key = keyOf(span);
    if (!groups.has(key)) groups.set(key, { key, total: 0, spans: [] });
    groups.get(key).total += amount(span);
    groups.get(key).spans.push(span);
  }
  return [...groups.values()].sort((a, b) => b.total - a.total);
}

class TimelineRun {
  constructor(data) {
    this.data = data;
    this.slices = this.readSlices(data);
    this.end = Math.max(data.end_ns, 1);
    this.stretches = this.joinStretches(data.stretches);
    this.pauses = new Spans(this.slices.filter(({ kind }) => kind === "untraced"));
    // Nothing that was left out lies in these, so a cell's time belongs to the rest of it.
    this.complete = new Spans([...(data.quick_ns ? [] : this.stretches.all), ...this.pauses.all]);
    this.shortest_ns = Math.max(data.threshold_ns, data.quick_ns);
    this.cells = this.readCells(data.overview, (track) => !data.tracks[track]?.is_shared);
    const hasShared = data.tracks.some((track) => track?.is_shared);
    this.stackCells = new Spans(this.readCells(data.by_stack, () => !hasShared));
    // The last sums may be reported after tracing has ended.
    const inRun = (cell) =>
      cell.start < this.end ? cell : { ...cell, start: this.end - 1, end: this.end };
    this.notices = new Spans(this.readCells(data.notices, () => false).map(inRun));
    this.weighed = new Spans(this.slices.filter(({ stack }) => stack));
    this.untraced = new Spans([
      ...this.pauses.all,
      ...this.cells.filter(({ kind }) => kind === "untraced"),
    ]);
    this.tracks = this.sortIntoTracks(data.tracks);
    for (const track of this.tracks) this.joinLaunches(track);
  }

  readSlices({ slices: columns, slice_count, kinds }) {
    let start = 0;
    return Array.from({ length: slice_count }, (_, i) => {
      const duration = columns.duration_ns[i] ?? 0;
      start += columns.after_ns[i] ?? 0;
      return {
        index: i,
        start,
        end: start + duration,
        own: duration - (columns.not_own_ns[i] ?? 0),
        kind: kinds[columns.kind[i] ?? 0],
        track: columns.track[i] ?? 0,
        name: columns.name[i] ?? 0,
        stack: columns.stack[i] ?? 0,
        row: 0,
        inner: null, // the calls just inside it
        partner: null, // a launch's execution, and the reverse
      };
    });
  }

  // The columns that only the details need stay where they are.
  fact(slice, column) {
    return this.data.slices[column][slice.index] ?? 0;
  }

  has(slice, trait) {
    return Boolean((this.fact(slice, "traits") >> this.data.traits.indexOf(trait)) & 1);
  }

  label(slice, column) {
    return this.data.labels[this.fact(slice, column)];
  }

  joinStretches(stretches) {
    const joined = [];
    for (const { from_ns: start, to_ns: end, why } of stretches) {
      const last = joined.at(-1);
      if (last?.end >= start) Object.assign(last, { end, whys: last.whys.add(why) });
      else if (end > start) joined.push({ start, end, whys: new Set([why]) });
    }
    return new Spans(joined);
  }

  readCells({ interval_ns, size, ...columns }, avoidsComplete) {
    const cells = [];
    for (let i = 0, interval = 0; i < size; i++) {
      interval += columns.after[i] ?? 0;
      const start = interval * interval_ns;
      const cell = {
        start,
        end: start < this.end ? Math.min(start + interval_ns, this.end) : start + interval_ns,
        own: columns.ns[i] ?? 0,
        count: columns.count[i] ?? 0,
        kind: this.data.kinds[columns.kind[i] ?? 0],
        track: columns.track[i] ?? 0,
        name: columns.name[i] ?? 0,
        isCell: true,
      };
      cells.push(...(avoidsComplete(cell.track) ? this.outsideComplete(cell) : [cell]));
    }
    return cells;
  }

  outsideComplete(cell) {
    const pieces = [];
    let from = cell.start;
    this.complete.each(cell.start, cell.end, ({ start, end }) => {
      if (start > from) pieces.push([from, start]);
      from = Math.max(from, end);
    });
    if (from < cell.end) pieces.push([from, cell.end]);
    if (from === cell.start || !pieces.length) return [cell];
    const room = sum(pieces.map(([start, end]) => end - start));
    return pieces.map(([start, end]) => {
      const share = (end - start) / room;
      return { ...cell, start, end, own: cell.own * share, count: cell.count * share };
    });
  }

  sortIntoTracks(declared) {
    const tracks = declared.map((track) => ({ ...track, slices: {}, cells: {} }));
    for (const slice of this.slices) (tracks[slice.track].slices[slice.kind] ??= []).push(slice);
    for (const cell of this.cells) (tracks[cell.track].cells[cell.kind] ??= []).push(cell);
    this.numbered = tracks;
    return tracks.slice(1).map((track) => {
      const of = (source, ...kinds) => kinds.flatMap((kind) => source[kind] ?? []);
      const both = (...kinds) => [...of(track.slices, ...kinds), ...of(track.cells, ...kinds)];
      const all = [track.slices, track.cells].flatMap((source) => Object.values(source).flat());
      return Object.assign(track, {
        start: all.reduce((least, { start }) => Math.min(least, start), Infinity),
        end: all.reduce((most, { end }) => Math.max(most, end), 0),
        rows: this.stackUp(of(track.slices, "call", "execution"), track.kind === "thread"),
        leftOut: new Spans(of(track.cells, "call", "execution")),
        states: new Spans(both("running", "runnable", "blocked")),
        waits: new Spans(of(track.slices, "blocked")),
        samples: new Spans(both("sample")),
        idle: new Spans(both("idle")),
        gaps: new Spans(this.joinGaps(of(track.slices, "idle"))),
        work: sum(both("call", "execution", "sample", "running").map(({ own }) => own)),
      });
    });
  }

  // A call lies below the one around it, and what only overlaps takes the next row that is free.
  stackUp(slices, nests) {
    const rows = [];
    for (const slice of slices) {
      let outer = nests ? rows.length - 1 : -1;
      const holds = (last) => last.end >= slice.end && last.end > slice.start;
      while (outer >= 0 && !holds(rows[outer].at(-1))) outer--;
      if (outer >= 0) (rows[outer].at(-1).inner ??= []).push(slice);
      slice.row = outer + 1;
      while (slice.row < TimelineRun.MOST_ROWS && rows[slice.row]?.at(-1).end > slice.start)
        slice.row++;
      slice.row = Math.min(slice.row, TimelineRun.MOST_ROWS);
      (rows[slice.row] ??= []).push(slice);
    }
    return rows.map((row) => new Spans(row));
  }

  joinGaps(causes) {
    const gaps = [];
    for (const cause of causes) {
      const { start, end, track } = cause;
      if (gaps.at(-1)?.start !== start)
        gaps.push({ start, end, own: end - start, kind: "gap", track, causes: [] });
      if (cause.name) gaps.at(-1).causes.push(cause);
    }
    return gaps;
  }

  joinLaunches(queue) {
    for (const execution of queue.slices.execution ?? []) {
      const thread = this.numbered[this.fact(execution, "launcher")];
      if (!thread.rows) continue;
      const start = (execution.enqueued = execution.start - this.fact(execution, "queued_ns"));
      execution.launcher = thread;
      thread.launches = true;
      thread.callAt ??= new Map((thread.slices.call ?? []).map((call) => [call.start, call]));
      execution.partner = thread.callAt.get(start) ?? null;
      if (execution.partner) execution.partner.partner ??= execution;
    }
  }

  // None if tracing was never off.
  tracedParts() {
    const edges = [0, ...this.pauses.all.flatMap(({ start, end }) => [start, end]), this.end];
    const parts = edges.flatMap((start, i) => (i % 2 ? [] : [{ start, end: edges[i + 1] }]));
    return parts.length > 1 ? parts.filter(({ start, end }) => end > start) : [];
  }

  trackOf(thing) {
    return thing.owner ?? this.numbered[thing.track];
  }

  tracksOf(kind) {
    return this.tracks.filter((track) => track.kind === kind);
  }

  // Outermost first.
  frames(node) {
    const { names, labels, steps_to_caller } = this.data.frames;
    const frames = [];
    for (; node; node -= steps_to_caller[node]) frames.unshift(names[labels[node]]);
    return frames;
  }

  stackOf(slice) {
    return this.frames(this.data.stack_frames[slice.stack - 1] ?? 0);
  }

  // Of the time that was traced in that range; null if none was.
  busyShare(device, from, to) {
    [from, to] = [Math.max(from, 0), Math.min(to, this.end)];
    const traced = to - from - this.untraced.total(from, to);
    const busy = Math.round(traced - device.idle.total(from, to));
    return traced >= 1 ? Math.min(Math.max(busy / traced, 0), 1) : null;
  }

  // A call's self time lies where no call inside it does. If some of those were left out, or the
  // span is a sum, the result is an estimate.
  ownWithin(span, from, to) {
    const share = shareWithin(span, from, to);
    if (share === 0 || share === 1) return { ns: span.own * share, isExact: true };
    const inner = span.inner ?? [];
    const free = span.end - span.start - sum(inner.map(({ start, end }) => end - start));
    const part = overlapOf(span, from, to) - sum(inner.map((call) => overlapOf(call, from, to)));
    const ns = span.own * (free > 0 ? Math.min(1, Math.max(0, part / free)) : share);
    return { ns, isExact: !span.isCell && Math.abs(span.own - free) <= 0.01 * free };
  }

  // The flame graph's self weights for a range. `ends` is its stack_ends.
  weights(from, to, ends, boxes) {
    const self = {};
    const doubts = { isEstimate: false, unplaced_ns: 0 };
    const add = (name, box, amount) => ((self[name] ??= new Array(boxes).fill(0))[box] += amount);
    const weigh = (span, stack) => {
      const { ns, isExact } = this.ownWithin(span, from, to);
      const isSecond = span.kind === "execution" || span.kind === "runnable";
      const box = ends[2 * (stack - 1) + isSecond];
      doubts.isEstimate ||= !isExact || Boolean(span.isCell && this.data.quick_ns);
      if (!stack) doubts.unplaced_ns += ns;
      if (!box) return;
      for (const name of TimelineRun.WEIGHTS[span.kind]) add(name, box, ns);
      if (span.kind !== "call") return;
      if (span.isCell) add("calls", box, span.count * shareWithin(span, from, to));
      else if (span.start >= from && span.start < to && !this.has(span, "resumed"))
        add("calls", box, 1);
    };
    for (const names of [["calls"], ...Object.values(TimelineRun.WEIGHTS)])
      for (const name of names) add(name, 0, 0);
    this.weighed.each(from, to, (slice) => weigh(slice, slice.stack));
    this.stackCells.each(from, to, (cell) => weigh(cell, cell.name));
    return { self, ...doubts };
  }

  // How many of these kinds there were, of cells or notices.
  count(spans, ...kinds) {
    return Math.round(sum(spans.map(({ kind, count }) => (kinds.includes(kind) ? count : 0))));
  }

  static MOST_ROWS = 63;
  static WEIGHTS = {
    call: ["time"],
    execution: ["time"],
    sample: ["cpu", "wall"],
    blocked: ["wait", "wall"],
    runnable: ["wait", "wall"],
  };
}
