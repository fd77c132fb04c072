// The timeline in words: the names on its boxes, and what a pointer or a click tells of each thing.

class TimelineWords {
  constructor(run, report) {
    Object.assign(this, { run, report, data: run.data });
  }

  // A moment, with the digits that tell it from one `precision` later.
  moment(ns, precision, largest = ns) {
    const unit = Math.min(3, Math.max(0, Math.floor(Math.log10(Math.max(largest, 1)) / 3)));
    const digits = Math.max(0, 3 * unit - Math.floor(Math.log10(Math.max(precision, 1)) + 1e-9));
    const [whole, fraction] = (ns / 1000 ** unit).toFixed(digits).split(".");
    const number = fraction ? `${whole}.${fraction.match(/\d{1,3}/g).join("\u202f")}` : whole;
    return `${number} ${["ns", "µs", "ms", "s"][unit]}`;
  }

  range({ start, end }) {
    const [from, to] = [start, end].map((ns) => this.moment(ns, (end - start) / 100, end));
    return end > start ? `${from} to ${to}` : from;
  }

  counted(count, noun) {
    return `${show.count(count)} ${noun}${Math.round(count) === 1 ? "" : "s"}`;
  }

  trackTitle(track) {
    if (track.is_shared) return `Later ${track.kind}s`;
    if (track.kind === "device") return this.report.devices[track.device].name;
    return track.name ?? (track.kind === "queue" ? "unknown queue" : (track.process ?? "thread"));
  }

  trackDetail({ kind, tid, pid, process, is_shared }) {
    const isOneProcess = this.report.processes.length < 2;
    if (is_shared) return "added together";
    if (kind === "thread" && !tid) return "all its threads";
    if (kind !== "thread") return isOneProcess || !process ? "" : `${process} ${pid}`;
    return isOneProcess || tid === pid ? `thread ${tid}` : `thread ${tid} of ${pid}`;
  }

  trackName(track) {
    const detail = this.trackDetail(track);
    return this.trackTitle(track) + (detail ? ` (${detail})` : "");
  }

  operation({ name }) {
    return this.data.operations[name] ?? { title: "[other]" };
  }

  isLaunch(span) {
    return span.kind === "call" && this.operation(span).kind === "kernel";
  }

  title(span) {
    return (this.isLaunch(span) ? "launch " : "") + this.operation(span).title;
  }

  // The frame that says most: the innermost of Python, or else of the program's named functions.
  placeOf(node) {
    const { names, ranks, labels, steps_to_caller } = this.data.frames;
    let best = labels[node];
    for (let at = node; at; at -= steps_to_caller[at])
      if (ranks[labels[at]] > ranks[best]) best = labels[at];
    return node ? names[best] : "";
  }

  place(slice) {
    return this.placeOf(this.data.stack_frames[slice.stack - 1] ?? 0) || "[no stack]";
  }

  waitPlace(wait) {
    return `${this.data.wait_reasons[wait.name]} · ${this.place(wait)}`;
  }

  isExplained({ device }) {
    return Boolean(this.report.devices[device]?.idle);
  }

  busy(device, from, to) {
    const share = this.run.busyShare(device, from, to);
    const isRounded = device.idle
      .within(from, to)
      .some((span) => span.isCell && shareWithin(span, from, to) < 1);
    const sign = device.doubt ? "≥ " : isRounded ? "≈ " : "";
    return (share == null ? "" : sign) + show.share(share);
  }

  causeLine(name) {
    const { words, kind, frames } = this.data.causes[name];
    const place = /^(cpu|wait)$/.test(kind) && this.placeOf(frames);
    return place ? `${words} · ${place}` : words;
  }

  mainCause({ own, causes: [cause] }) {
    const percent = cause && Math.round((100 * cause.own) / own);
    return cause && (percent < 99 ? `${percent}% ` : "") + this.causeLine(cause.name);
  }

  gapLine(gap) {
    return [show.time(gap.own), this.mainCause(gap)].filter(Boolean).join(" · ");
  }

  // Each gives {title, line, facts, notes, panels}. A tooltip shows the first two.
  describe(thing) {
    const about = {
      call: this.aboutCall,
      execution: this.aboutExecution,
      gap: this.aboutGap,
      samples: this.aboutSamples,
      sums: this.aboutSums,
      notices: this.aboutNotices,
      untraced: () => ({ title: "Not traced", line: `${show.time(thing.own)}: tracing was off` }),
    };
    return (about[thing.kind] ?? this.aboutState).call(this, thing);
  }

  // A heading with its share, and a stack that opens beneath it.
  item(title, share, color, frames, isOpen) {
    const head = [meter(Math.min(share, 1), color), element("span", {}, title)];
    if (!frames?.length) return element("div", { class: "item" }, head);
    const summary = element("summary", { class: "item" }, head);
    return element("details", { open: isOpen ? "" : null }, summary, this.stack(frames));
  }

  stack(frames) {
    const line = (frame, i) =>
      element("div", { class: "code", title: frame }, i ? `← ${frame}` : frame);
    return element("div", { class: "frames" }, [...frames].reverse().map(line));
  }

  // `groups` are those of the items, if their totals are times.
  panel(title, items, groups) {
    const { MOST_ITEMS } = TimelineWords;
    const hidden = groups && show.time(sum(groups.slice(MOST_ITEMS).map(({ total }) => total)));
    const more = `And ${items.length - MOST_ITEMS} smaller${hidden ? `, ${hidden} in all` : ""}.`;
    const rest = items.length > MOST_ITEMS && hint(more);
    const shown = items.slice(0, MOST_ITEMS).map((make, i) => make(i === 0));
    return items.length && element("div", {}, element("h3", {}, title), shown, rest);
  }

  stackPanel(slice, title) {
    const frames = this.run.stackOf(slice);
    const isBorrowed = this.run.has(slice, "borrowed");
    const make = () => this.stack(frames);
    return frames.length && this.panel(isBorrowed ? `${title}, of one like it` : title, [make]);
  }

  waitsPanel(track, { start, end }) {
    const amount = (wait) => wait.own * shareWithin(wait, start, end);
    const groups = groupSpans(track.waits.within(start, end), ({ stack }) => stack, amount);
    const items = groups.map(({ total, spans }) => (isFirst) => {
      const [wait] = spans;
      const waker = this.run.label(wait, "label");
      // A sum of brief waits is any number of them, and may lie partly outside.
      const brief = spans.filter(isSpread);
      const about = brief.some((one) => shareWithin(one, start, end) < 1) ? "about " : "";
      const times = spans.length > 1 && `${show.count(spans.length)} times`;
      const title = [
        `${about}${show.time(total)} on ${this.data.wait_reasons[wait.name]}`,
        brief.length ? "with brief waits added up" : times || (waker && `ended by ${waker}`),
        spans.some((one) => this.run.has(one, "borrowed")) && "with a sampled stack",
      ];
      const [share, color] = [total / (end - start), TimelinePalette.STATES.blocked];
      const words = title.filter(Boolean).join(", ");
      return this.item(words, share, color, this.run.stackOf(wait), isFirst);
    });
    return this.panel("Waits", items, groups);
  }

  samplesPanel(samples) {
    const groups = groupSpans(samples, ({ stack }) => stack, () => 1);
    const items = groups.map(({ total, spans: [sample] }) => (isFirst) => {
      const title = `${total} in ${this.place(sample)}`;
      const [share, color] = [total / samples.length, TimelinePalette.STATES.running];
      return this.item(title, share, color, this.run.stackOf(sample), isFirst);
    });
    return this.panel(this.counted(samples.length, "CPU sample"), items);
  }

  callsPanel(outer) {
    const { inner, start, end } = outer;
    const groups = groupSpans(inner ?? [], ({ name }) => name, (call) => call.end - call.start);
    const items = groups.map(({ total, spans }) => () => {
      const title = `${show.time(total)} in ${show.calls(spans.length)} of ${this.title(spans[0])}`;
      return this.item(title, total / (end - start), "var(--host)");
    });
    const title = this.sharesThread(outer) ? "Calls on its thread meanwhile" : "Calls inside it";
    return this.panel(title, items, groups);
  }

  isHostCode(call) {
    return /^(function|marker)$/.test(this.operation(call).kind);
  }

  // Its self time leaves no room for the calls below it, so they are another goroutine's.
  sharesThread(call) {
    const below = (call.inner ?? []).filter((one) => this.isHostCode(one));
    const taken = call.own + sum(below.map(({ start, end }) => end - start));
    return taken > call.end - call.start && !this.run.has(call, "began_earlier");
  }

  // The median is of the report's row, and so only of an operation that has just one.
  comparison(slice, group) {
    const figures = this.report.operations[this.operation(slice).row]?.[group];
    if (!(figures?.count > 4 && figures.median_ns && slice.end > slice.start)) return null;
    if (this.run.has(slice, "began_earlier")) return null;
    const ratio = (slice.end - slice.start) / figures.median_ns;
    const times = ratio < 10 ? ratio.toPrecision(2) : show.count(ratio);
    return `${times} times the median (${show.time(figures.median_ns)})`;
  }

  workFacts(slice) {
    const bytes = this.run.fact(slice, "bytes");
    return [
      ["Tags", slice.kind === "call" && this.run.label(slice, "label")],
      ["Shape", this.run.label(slice, "shape")],
      ["Bytes", bytes && show.bytes(bytes)],
    ];
  }

  // Sums come after their calls. Probes may have been off before the mark too.
  mayHoldMissing(call) {
    const mayLieInside = ({ kind, end }) => kind === "dropped" || end > call.start;
    return this.isHostCode(call) && this.run.notices.all.some(mayLieInside);
  }

  lacksSome(call, ...lists) {
    return lists.some((spans) => spans.within(call.start, call.end).some(({ isCell }) => isCell));
  }

  // The report has all waits and samples of its slowest calls, also those that are sums here.
  explanationOf(call, track) {
    const isIt = ({ start_ns, duration_ns, tid, waits }) =>
      waits && tid === track.tid && start_ns === call.start && start_ns + duration_ns === call.end;
    const isNeeded = this.lacksSome(call, track.states, track.samples);
    return isNeeded && this.report.slowest_calls.find(isIt);
  }

  explanationPanels({ waits, cpu_stacks, duration_ns }) {
    const { blocked, running } = TimelinePalette.STATES;
    const all = sum(cpu_stacks.map(({ samples }) => samples));
    const waitItem = ({ total_ns, waited_for, stack }) => (isFirst) => {
      const title = `${show.time(total_ns)} on ${waited_for}`;
      return this.item(title, total_ns / duration_ns, blocked, stack, isFirst);
    };
    const sampleItem = ({ samples, stack }) => (isFirst) =>
      this.item(`${samples} in ${stack.at(-1)}`, samples / all, running, stack, isFirst);
    return [
      this.panel("Waits", waits.map(waitItem)),
      this.panel(this.counted(all, "CPU sample"), cpu_stacks.map(sampleItem)),
    ];
  }

  callNotes(call, track) {
    const { is_partial, is_only_queued, probes } = this.operation(call);
    const lacksSome = this.lacksSome(call, track.leftOut, track.states, track.samples);
    const isTimed = call.end > call.start && this.isHostCode(call);
    const mayHaveMoved = isTimed && track.states.all.length && !this.run.has(call, "split");
    return [
      (mayHaveMoved || this.sharesThread(call)) &&
        "The lists are of its thread, which may have run other goroutines or coroutines meanwhile.",
      is_only_queued && "This is only the time to queue the work. Its device time is not known.",
      is_partial && "Its probes were off for a part of the run, so some of its calls are missing.",
      this.mayHoldMissing(call) && "It may hold calls that are not drawn; see the red marks.",
      probes && `${probes[0].toUpperCase()}${probes.slice(1)}.`,
      !call.stack && "--warmup or --iterations leaves it out of the report's figures.",
      lacksSome && `The lists may lack what took under ${show.time(this.run.shortest_ns)}.`,
    ];
  }

  aboutCall(call) {
    const { run } = this;
    const track = run.numbered[call.track];
    const length = call.end - call.start;
    const [runnable, blocked] = ["runnable_ns", "blocked_ns"].map((key) => run.fact(call, key));
    const split = [
      `${show.time(length - runnable - blocked)} running`,
      `${show.time(runnable)} runnable`,
      `${show.time(blocked)} blocked`,
    ];
    const isCut = run.has(call, "began_earlier");
    const isQueuing = this.isLaunch(call) || call.partner || this.operation(call).is_only_queued;
    const purpose = isQueuing && !run.has(call, "blocking") ? " to queue the work" : "";
    const line =
      (run.has(call, "unfinished") && "not seen to return, so it has no time") ||
      (run.has(call, "untimed") && "counted, but not timed") ||
      (isCut && `over ${show.time(length)}: it began before the start`) ||
      show.time(length) + purpose;
    const samples = () => track.samples.within(call.start, call.end).filter((one) => !one.isCell);
    const inside = (explanation) =>
      explanation
        ? this.explanationPanels(explanation)
        : [this.waitsPanel(track, call), this.samplesPanel(samples())];
    return {
      title: this.title(call),
      line: [line, run.label(call, "label")].filter(Boolean).join(" · "),
      facts: () => [
        ["Thread", this.trackName(track)],
        ["Took", this.comparison(call, "host")],
        ["Self time", call.own !== length && show.time(call.own)],
        ["Split", run.has(call, "split") && !isCut && split.join(", ")],
        ...this.workFacts(call),
        ["Error", run.fact(call, "error") && String(run.fact(call, "error"))],
        ["On the device", call.partner && show.time(call.partner.own)],
      ],
      notes: () => this.callNotes(call, track),
      panels: () => [
        ...inside(this.explanationOf(call, track)),
        this.callsPanel(call),
        this.stackPanel(call, "Callers"),
      ],
    };
  }

  aboutExecution(execution) {
    const { launcher, own } = execution;
    const bytes = this.run.fact(execution, "bytes");
    return {
      title: this.title(execution),
      line: `${show.time(own)} on the device`,
      facts: () => [
        ["Queue", this.trackName(this.run.numbered[execution.track])],
        ["Took", this.comparison(execution, "device")],
        ...this.workFacts(execution),
        ["Rate", bytes && own && `${show.number(bytes / own)} GB/s`],
        ["Launched by", launcher && this.trackName(launcher)],
        ["Started", launcher && `${show.time(execution.start - execution.enqueued)} after that`],
      ],
      panels: () => [this.stackPanel(execution, "Launched from")],
    };
  }

  causesPanel(title, causes) {
    const groups = groupSpans(causes, ({ name }) => name, ({ own }) => own);
    const all = sum(groups.map(({ total }) => total));
    const items = groups.map(({ key, total }) => (isFirst) => {
      const { kind, bound, frames, is_estimate } = this.data.causes[key];
      // Host code outside any traced call has the stack of the call that followed it.
      const isOfNext = /^(host|start)$/.test(kind) && frames;
      const words = `${show.time(total)}: ${this.causeLine(key)}`;
      const caveats = [is_estimate && "estimated", isOfNext && "the stack is of that command"];
      const caveat = caveats.filter(Boolean).join("; ");
      const color = TimelinePalette.IDLE[bound] ?? TimelinePalette.PLAIN;
      const heading = caveat ? `${words} (${caveat})` : words;
      return this.item(heading, total / all, color, this.run.frames(frames), isFirst);
    });
    return this.panel(title, items, groups);
  }

  estimatesNote(causes) {
    const isSampled = causes.some(({ name }) => this.data.causes[name].kind === "cpu");
    return isSampled && "Each gap is divided by its own CPU samples. The whole run's may differ.";
  }

  // The command with which the gap ended, if it was kept.
  nextCommand(gap) {
    const { device } = this.run.numbered[gap.track];
    return this.run
      .tracksOf("queue")
      .filter((queue) => queue.device === device)
      .flatMap(({ rows }) => rows.flatMap((row) => row.within(gap.end, gap.end + 1)))
      .find(({ start }) => start === gap.end);
  }

  aboutGap(gap) {
    const device = this.run.numbered[gap.track];
    const [cause] = gap.causes;
    const next = this.nextCommand(gap);
    const unexplained = device.doubt
      ? `The device may not have been idle, since ${device.doubt}.`
      : "The report gives no causes for this device's idle time.";
    return {
      title: `${device.doubt ? "No command seen" : "Idle"} for ${show.time(gap.own)}`,
      line: this.mainCause(gap) ?? "the cause is not known",
      facts: () => [
        ["Device", this.trackTitle(device)],
        ["Ended by", next && this.title(next)],
        ["Launched by", next?.launcher && this.trackName(next.launcher)],
      ],
      notes: () => [cause ? this.estimatesNote(gap.causes) : unexplained],
      panels: () => [this.causesPanel("What the host was doing", gap.causes)],
    };
  }

  aboutState(slice) {
    const { run } = this;
    const track = run.numbered[slice.track];
    const length = slice.end - slice.start;
    const titles = {
      running: "Running",
      runnable: "Waiting for a CPU",
      blocked: `Blocked on ${this.data.wait_reasons[slice.name]}`,
    };
    const isWait = slice.kind === "blocked";
    const waker = run.has(slice, "unfinished")
      ? "nothing that was seen"
      : (run.label(slice, "label") ?? (run.has(slice, "interrupted") && "an interrupt"));
    const samples = () => track.samples.within(slice.start, slice.end).filter((one) => !one.isCell);
    return {
      title: titles[slice.kind],
      line: isSpread(slice)
        ? `${show.time(slice.own)}, somewhere in these ${show.time(length)}`
        : show.time(length) + (isWait ? ` in ${this.place(slice)}` : ""),
      facts: () => [
        ["Thread", this.trackName(track)],
        ["Ended by", isWait && !isSpread(slice) && waker],
      ],
      panels: () => [
        slice.kind === "running" ? this.samplesPanel(samples()) : this.stackPanel(slice, "Stack"),
      ],
    };
  }

  aboutSamples({ place, samples, owner }) {
    return {
      title: place,
      line: this.counted(samples.length, "CPU sample"),
      facts: () => [["Thread", this.trackName(owner)]],
      panels: () => [this.samplesPanel(samples)],
    };
  }

  aboutSums({ cells, start, end, owner }) {
    const nameOf = (cell) => {
      if (cell.kind === "blocked") return `blocked on ${this.data.wait_reasons[cell.name]}`;
      if (cell.kind === "sample") return "CPU samples";
      if (cell.kind !== "idle") return /^run/.test(cell.kind) ? cell.kind : this.title(cell);
      const bound = this.isExplained(owner) && this.data.idle_bounds[cell.name];
      return bound ? `idle for ${bound === "host" ? "the host" : bound}` : "no command seen";
    };
    const groups = groupSpans(cells, nameOf, ({ own }) => own);
    const words = ({ key, total, spans: [cell] }) => {
      const amount = `${show.time(total)} ${cell.kind === "call" ? "of self time in" : "in"}`;
      const isCounted = cell.kind === "call" || cell.kind === "execution";
      return isCounted
        ? `${amount} ${show.count(cell.count)} × ${key}`
        : `${show.time(total)} ${key}`;
    };
    const items = groups.map(
      (group) => () => this.item(words(group), group.total / (end - start), "var(--host)"),
    );
    const why = owner.is_shared
      ? "There were too many to give each a line."
      : this.data.quick_ns
        ? "Estimated from the recording's sums, whose intervals differ from these."
        : `Each took under ${show.time(this.run.shortest_ns)}, so the page has only their sums.`;
    return {
      title: `Sums over ${show.time(end - start)}`,
      line: groups.slice(0, 3).map(words).join("; "),
      notes: () => [why],
      panels: () => [this.panel(this.trackName(owner), items)],
    };
  }

  noticeLine({ kind, name }, count) {
    const { title } = this.operation({ name });
    if (kind === "dropped") return `${title} lacks its probes for a part of the run`;
    if (kind === "lost") return `${this.counted(count, "event")} lost, and not even counted`;
    const noun = kind === "summed_calls" ? "call" : "execution";
    return `${this.counted(count, noun)} of ${title}, reported here as a sum without times`;
  }

  aboutNotices({ cells }) {
    const groups = groupSpans(cells, ({ kind, name }) => `${kind} ${name}`, ({ count }) => count);
    const lines = groups.map(({ total, spans }) => this.noticeLine(spans[0], total));
    return {
      title: "Not drawn",
      line: lines[0] + (lines.length > 1 ? `; and ${lines.length - 1} more` : ""),
      notes: () => lines.slice(1, 20),
    };
  }

  aboutRange(range) {
    const { start, end } = range;
    const devices = this.run.tracksOf("device").filter(({ is_shared }) => !is_shared);
    // A gap's causes have no places in it, so one that the range cuts has to count whole.
    const causesOf = (device) => device.gaps.within(start, end).flatMap(({ causes }) => causes);
    const lacksGaps = (device) => device.idle.within(start, end).some(({ isCell }) => isCell);
    const title = (device) =>
      `Why ${this.trackTitle(device)} was idle, in all of each gap that this touches` +
      (lacksGaps(device) ? `, of ${show.time(this.run.shortest_ns)} or more` : "");
    return {
      title: `${show.time(end - start)} selected`,
      line: "The flame graph shows this time, of all threads.",
      facts: () =>
        devices.map((one) => [this.trackTitle(one), `busy ${this.busy(one, start, end)}`]),
      notes: () => [this.estimatesNote(devices.flatMap(causesOf))],
      panels: () => devices.map((one) => this.causesPanel(title(one), causesOf(one))),
    };
  }

  // What the range's flame graph is of, with its doubts.
  rangeLabel(range, { isEstimate, unplaced_ns }) {
    const later = this.run.notices.within(range.start, Infinity);
    const summed = this.run.count(later, "summed_calls", "summed_executions");
    return [
      this.range(range),
      isEstimate && "estimated at its edges",
      unplaced_ns >= 1 && `without ${show.time(unplaced_ns)} whose stacks found no room`,
      summed && "without the calls that came as sums",
      this.run.count(later, "lost") && "without lost events",
      this.run.count(this.run.notices.all, "dropped") && "without calls that lacked probes",
    ]
      .filter(Boolean)
      .join(", ");
  }

  leftOut() {
    const { run, data } = this;
    const kinds = { call: "call", execution: "execution", blocked: "wait", idle: "idle gap" };
    // A sum of brief waits counts as one.
    const list = Object.entries({ ...kinds, sample: "CPU sample" })
      .map(([kind, noun]) => [run.count(run.cells, kind), noun])
      .filter(([count]) => count)
      .map(([count, noun]) => this.counted(count, noun) + (noun === "wait" ? " or more" : ""));
    const whole = sum(run.stretches.all.map(({ start, end }) => end - start)) / run.end;
    const shared = run.tracks.filter(({ is_shared }) => is_shared);
    const stretches = this.counted(run.stretches.all.length, "stretch").replace(/hs$/, "hes");
    return [
      data.quick_ns &&
        `The recording has only calls of over ${show.time(data.quick_ns)} singly (--only-slow), ` +
          "so the places of all else are estimates.",
      data.threshold_ns &&
        `This run is too long to keep whole. The page has all that took ` +
          `${show.time(data.threshold_ns)} or more, and everything in ${stretches} ` +
          `(${show.share(whole)} of the run, marked in blue above the ruler). ` +
          "The middle of a long call or gap may lie between two of them.",
      ...shared.map(
        ({ kind }) => `Only the first ${run.tracksOf(kind).length - 1} ${kind}s have a line.`,
      ),
      run.cells.length &&
        `The rest is drawn as sums over each ${show.time(data.overview.interval_ns)}` +
          (list.length ? `: ${list.join(", ")}.` : "."),
    ]
      .filter(Boolean)
      .join(" ");
  }

  // A command that comes after its gap was settled counts as busy in the report, but not here.
  disagreements() {
    return this.run.tracksOf("device").map((device) => {
      const { name, busy_share } = this.report.devices[device.device] ?? {};
      const here = this.run.busyShare(device, 0, this.run.end);
      const words = `Some commands came too late for the busy line of ${name}, which adds up to`;
      return Math.abs(here - busy_share) > 0.005 && `${words} ${show.share(here)}.`;
    });
  }

  // What the picture lacks.
  caveats() {
    const { run, data } = this;
    const { all } = run.notices;
    const few = (titles) => titles.slice(0, 3).join(", ") + (titles.length > 3 ? " and more" : "");
    const titlesIf = (flag) => data.operations.filter((one) => one?.[flag]).map((one) => one.title);
    const drops = all.filter(({ kind }) => kind === "dropped");
    const dropped = [...new Set(drops.map((drop) => this.operation(drop).title))];
    const [calls, executions, lost] = ["summed_calls", "summed_executions", "lost"].map((kind) =>
      run.count(all, kind),
    );
    const queued = titlesIf("is_only_queued");
    const summed = [
      calls && show.calls(calls),
      executions && this.counted(executions, "execution"),
    ];
    const unseen = "Some device work is not traced, and is not drawn.";
    return [
      this.leftOut(),
      (calls || executions) &&
        `${summed.filter(Boolean).join(" and ")} came as sums without times, and are not drawn. ` +
          "Red marks show when they were reported; they ran before that.",
      lost && `${this.counted(lost, "event")} were lost, and not even counted.`,
      dropped.length && `Some calls of ${few(dropped)} are missing: probes were dropped.`,
      queued.length && `Only the time to queue the work is known of ${few(queued)}.`,
      this.report.unseen_work && unseen,
      ...this.disagreements(),
    ].filter(Boolean);
  }

  static MOST_ITEMS = 6;
}
