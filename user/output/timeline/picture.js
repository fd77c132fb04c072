// One frame of the timeline: the map of the run, the ruler, the lanes and what lies over them.

class TimelinePicture {
  constructor(view) {
    Object.assign(this, { view, run: view.run, words: view.words });
  }

  // Returns the pen, which knows where the plot lies; null while there is no room.
  paint() {
    const { canvas, groups, from, to } = this.view;
    const last = groups.at(-1);
    const width = canvas.clientWidth;
    if (width < 100) return null;
    this.height = last ? last.y + last.height : Timeline.TOP;
    canvas.width = width * devicePixelRatio;
    canvas.height = this.height * devicePixelRatio;
    canvas.style.height = `${this.height}px`;
    const [context, style] = [canvas.getContext("2d"), getComputedStyle(canvas)];
    const left = width > 760 ? 190 : Math.min(116, Math.floor(width / 3));
    const plot = { left, width: width - left };
    const pen = (this.pen = new TimelinePen(context, style, { ...plot, from, to }));

    context.scale(devicePixelRatio, devicePixelRatio);
    groups.forEach((group) => this.names(group));
    context.beginPath();
    context.rect(left, 0, plot.width, this.height);
    context.clip();
    this.map(new TimelinePen(context, style, { ...plot, from: 0, to: this.run.end }));
    this.ruler();
    for (const { lanes } of groups) for (const lane of lanes) lane.paint(pen, lane.y);
    this.pauses();
    this.arrows();
    this.marks();
    return pen;
  }

  names(group) {
    const { pen, words } = this;
    const { track, y } = group;
    const isWide = pen.left > 150;
    const room = pen.left - (isWide ? 64 : 8);
    const hidden = track && !track.isOpen ? track.rows.length - TimelineLanes.FIRST_ROWS : 0;
    const title = group.title ?? words.trackTitle(track);
    const detail = group.detail?.(pen) ?? (track ? words.trackDetail(track) : "");
    const isDevice = track?.kind === "device";
    pen.fill(pen.line, 0, y, pen.left + pen.width, 1);
    pen.text(title, 0, y + 18, isDevice ? pen.left - 8 : room, pen.ink, "600 12px");
    pen.text(detail, 0, y + 32, isDevice ? pen.left - 8 : room, pen.faint, "11px");
    if (hidden > 0) pen.text(`▸ ${hidden} more rows`, 0, y + 48, room, pen.accent, "11px");
    pen.context.textAlign = "right";
    for (const { note, y: top, height } of group.lanes)
      if (note && (isWide || top > y + 34))
        pen.text(note, pen.left - 7, top + height / 2 + 3, 56, pen.faint, "10px");
    pen.context.textAlign = "left";
    if (group !== this.view.groups[0]) return;
    const { end } = this.run;
    pen.text(`Whole run: ${show.time(end)}`, 0, 17, pen.left - 8, pen.faint, "11px");
    pen.text(`In view: ${show.time(pen.to - pen.from)}`, 0, 49, pen.left - 8, pen.faint, "11px");
  }

  // How much goes on at each time: the devices' work if there is any, or else the threads'.
  activity(pen) {
    const { run } = this;
    if (run.activity?.length === pen.width) return run.activity;
    const kindsIf = (...kinds) =>
      [...run.slices, ...run.cells].filter(({ kind }) => kinds.includes(kind));
    const spans = ["execution", "running", "call", "sample", "blocked"].reduce(
      (found, kind) => (found.length ? found : kindsIf(kind)),
      [],
    );
    const shares = pen.shares(new Spans(spans)).get(0) ?? new Float32Array(pen.width);
    const smooth = shares.slice(0, pen.width).map((_, x) => {
      const near = shares.subarray(Math.max(0, x - 2), Math.min(x + 3, pen.width));
      return sum(near) / near.length;
    });
    const most = Math.max(...smooth, 1e-9);
    return (run.activity = smooth.map((share) => share / most));
  }

  map(pen) {
    const { from, to, range } = this.view;
    const height = Timeline.MAP - 6;
    pen.fill(pen.wash, pen.left, 0, pen.width, height);
    pen.pile([["#8c98ad88", this.activity(pen)]], 2, height - 2);
    for (const stretch of this.run.stretches.all)
      pen.fill(pen.accent, pen.x(stretch.start) - 1, height + 1, this.span(pen, stretch) + 2, 3);
    if (range) pen.band(pen.accent, range, 0, height, 0.3);
    if (to - from >= this.run.end) return;
    const width = Math.max(this.span(pen, { start: from, end: to }), 3);
    const x = Math.min(pen.x(from), pen.left + pen.width - width);
    pen.fill(pen.accent, x, 0, width, height, 0.15);
    pen.context.strokeStyle = pen.accent;
    pen.context.lineWidth = 1.5;
    pen.context.strokeRect(x + 0.75, 0.75, width - 1.5, height - 1.5);
  }

  span(pen, { start, end }) {
    return pen.x(end) - pen.x(start);
  }

  ruler() {
    const { pen } = this;
    const { MAP, TOP } = Timeline;
    const sample = this.words.moment(pen.to, (pen.to - pen.from) / 20);
    const least = Math.max((6.5 * sample.length + 30) * pen.step, 1);
    const power = 10 ** Math.floor(Math.log10(least));
    const step = [1, 2, 5, 10].map((times) => times * power).find((ns) => ns >= least);
    this.run.stretches.each(pen.from, pen.to, (stretch) => {
      if (this.span(pen, stretch) > 8) pen.band(pen.accent, stretch, MAP + 3, TOP - MAP - 3, 0.12);
    });
    for (let tick = Math.ceil(pen.from / step); tick * step <= pen.to; tick++) {
      const x = Math.round(pen.x(tick * step));
      const words = this.words.moment(tick * step, step, pen.to);
      pen.fill(pen.line, x, MAP + 8, 1, this.height, 0.75);
      if (x + 6 * words.length < pen.left + pen.width)
        pen.text(words, x + 4, TOP - 9, 200, pen.faint, "11px");
    }
  }

  pauses() {
    const { pen, height } = this;
    const { TOP } = Timeline;
    this.run.pauses.each(pen.from, pen.to, (pause) => {
      const x = Math.max(pen.x(pause.start), pen.left);
      const width = pen.x(pause.end) - x;
      pen.band(pen.card, pause, TOP + 1, height, 0.6);
      pen.band(pen.faint, pause, TOP + 1, height, 0.2);
      if (width > 40) pen.text("not traced", x + 6, TOP + 18, width - 10, pen.ink);
    });
  }

  laneOf(thing) {
    const track = this.run.trackOf(thing);
    const group = this.view.groups.find((one) => one.track === track);
    const holds = ({ spans }) => spans?.within(thing.start, thing.end + 1).includes(thing);
    if (thing.kind === "call" || thing.kind === "execution")
      return group?.lanes.find(({ spans }) => spans === track.rows[thing.row]);
    return group?.lanes.find(holds);
  }

  arrow(execution, isStrong) {
    const { pen, view } = this;
    const { context } = pen;
    const to = this.laneOf(execution);
    const from =
      (execution.partner && this.laneOf(execution.partner)) ??
      view.groups.find(({ track }) => track === execution.launcher)?.lanes[0];
    if (!to || !from) return;
    const far = (time) => pen.left + Math.max(-5e3, Math.min((time - pen.from) / pen.step, 9e3));
    const [x0, y0] = [far(execution.enqueued) + 0.5, from.y];
    const [x1, y1] = [far(execution.start) + 0.5, to.y + to.height];
    const middle = (y0 + y1) / 2;
    context.strokeStyle = context.fillStyle = isStrong ? pen.accent : pen.ink;
    context.globalAlpha = isStrong ? 1 : 0.45;
    context.lineWidth = isStrong ? 1.75 : 0.9;
    context.beginPath();
    context.moveTo(x0, y0);
    context.bezierCurveTo(x0, middle, x1, middle, x1, y1 + 5);
    context.stroke();
    context.fill(new Path2D(`M${x1} ${y1 - 1}l3 6h-6z`));
    context.globalAlpha = 1;
  }

  // The arrows in view, if all were kept and can be told apart, and those of what is pointed at.
  arrows() {
    const { pen, view } = this;
    const queues = view.groups.filter(({ track }) => track?.kind === "queue");
    const all = queues.flatMap(({ track }) =>
      track.rows.flatMap((row) => row.within(pen.from, pen.to).filter(({ launcher }) => launcher)),
    );
    const isWhole = queues.every(({ track }) => !track.leftOut.total(pen.from, pen.to));
    view.arrows = isWhole && all.length <= pen.width / 16 ? all : [];
    for (const execution of view.arrows) this.arrow(execution, false);
    for (const thing of [view.picked, view.pointed].filter(Boolean)) {
      const next = thing.kind === "gap" ? this.words.nextCommand(thing) : thing.partner;
      const execution = thing.kind === "execution" ? thing : next;
      if (execution?.launcher) this.arrow(execution, true);
    }
  }

  outline(thing, color) {
    const { pen } = this;
    const lane = this.laneOf(thing);
    if (!lane) return;
    const width = Math.max(this.span(pen, thing), 2);
    pen.context.strokeStyle = color;
    pen.context.lineWidth = 2;
    pen.context.strokeRect(pen.x(thing.start), lane.y, width, lane.height - 1);
  }

  edges({ start, end }, top, alpha) {
    const { pen } = this;
    for (const time of [start, end])
      pen.fill(pen.accent, pen.x(time) - 0.5, top, 1, this.height, alpha);
  }

  marks() {
    const { pen, height } = this;
    const { picked, pointed, dragged, range = null } = this.view;
    const { MAP, TOP } = Timeline;
    const selected = dragged ?? range;
    if (selected) {
      pen.band(pen.card, { start: pen.from, end: selected.start }, TOP + 1, height, 0.6);
      pen.band(pen.card, { start: selected.end, end: pen.to }, TOP + 1, height, 0.6);
      pen.band(pen.accent, selected, MAP + 3, TOP - MAP - 3, 0.25);
      this.edges(selected, MAP + 3, 1);
    }
    if (picked && !picked.causes && !this.laneOf(picked)) this.edges(picked, TOP, 0.7);
    // A gap is carried down through the threads, to show what they did meanwhile.
    if (picked?.causes) {
      pen.band(pen.accent, picked, TOP, height, 0.08);
      this.edges(picked, TOP, 0.6);
    }
    if (pointed) this.outline(pointed, pen.faint);
    if (picked) this.outline(picked, pen.ink);
  }
}
