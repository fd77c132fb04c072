// Each operation's FLOP/s over its FLOPs per byte, under the two peaks of the device that ran it.

const PLOT = { width: 560, height: 320, left: 52, right: 22, top: 14, bottom: 40 };
const POINTS_SHOWN = 12;
const NEGLIGIBLE = 0.001; // of the longest row's time; such a point would only stretch the axes

const hasRoofs = (row) => row.peak_gbps > 0 && row.peak_gflops > 0;
const roofOf = (row) => Math.min(row.peak_gflops, row.peak_gbps * row.flops_per_byte);

// Why a row with some work has no point; null if it has one.
function whyNoPoint(row, longest_ns) {
  if (!row.flops) return "no FLOPs are given";
  if (!row.flops_per_byte) return "no bytes are given";
  if (row.clock === "enqueue") return "only enqueue times are known";
  if (!row.gflops) return "no time is known";
  return timesOf(row).total_ns < NEGLIGIBLE * longest_ns ? "next to no time went there" : null;
}

// It takes in the values with a margin, and ends at powers of ten.
function logAxis(values, from, to) {
  const low = Math.floor(Math.log10(Math.min(...values) / 1.5));
  const high = Math.ceil(Math.log10(Math.max(...values) * 1.5));
  const stride = Math.ceil((high - low) / 7);
  const label = (power) => (Math.abs(power) > 4 ? `1e${power}` : String(Number(`1e${power}`)));
  const ticks = [];
  for (let power = low; power <= high; power += stride) ticks.push(power);
  return {
    least: 10 ** low,
    most: 10 ** high,
    ticks: ticks.map((power) => [10 ** power, label(power)]),
    at: (value) => from + ((Math.log10(value) - low) / (high - low)) * (to - from),
  };
}

function grid(x, y) {
  const [left, right, top, bottom] = [x.at(x.least), x.at(x.most), y.at(y.most), y.at(y.least)];
  const label = (words, attributes) => shape("text", { class: "tick", ...attributes }, words);
  const rule = (d) => shape("path", { class: "rule", d });
  return [
    x.ticks.flatMap(([value, words]) => [
      rule(`M${x.at(value)} ${top}V${bottom}`),
      label(words, { x: x.at(value), y: bottom + 15 }),
    ]),
    y.ticks.flatMap(([value, words]) => [
      rule(`M${left} ${y.at(value)}H${right}`),
      label(words, { x: left - 6, y: y.at(value) + 4, style: "text-anchor: end" }),
    ]),
    label("FLOPs per byte", { x: (left + right) / 2, y: bottom + 34 }),
    label("GFLOP/s", { transform: `translate(10 ${(top + bottom) / 2}) rotate(-90)` }),
  ];
}

function roofs({ peak_gbps, peak_gflops }, x, y) {
  const start = Math.max(x.least, y.least / peak_gbps);
  const [x0, y0] = [x.at(start), y.at(start * peak_gbps)];
  const [x1, y1] = [x.at(peak_gflops / peak_gbps), y.at(peak_gflops)];
  const line = `M${x0} ${y0}L${x1} ${y1}H${x.at(x.most)}`;
  const angle = (Math.atan2(y1 - y0, x1 - x0) * 180) / Math.PI;
  const transform = `translate(${(x0 + x1) / 2} ${(y0 + y1) / 2}) rotate(${angle})`;
  const atEnd = { x: x.at(x.most) - 4, y: y1 - 6, style: "text-anchor: end" };
  return [
    shape("path", { class: "reach", d: `${line}V${y.at(y.least)}H${x0}z` }),
    shape("path", { class: "roof", d: line }),
    shape("text", { class: "peak", transform, y: 15 }, `${show.number(peak_gbps)} GB/s`),
    shape("text", { class: "peak", ...atEnd }, `${show.number(peak_gflops)} GFLOP/s`),
  ];
}

function rooflinePlot(rows, onPick) {
  const [first] = rows;
  const ridge = hasRoofs(first) ? first.peak_gflops / first.peak_gbps : null;
  const around = ridge ? [ridge / 3, ridge * 3] : [];
  const across = [...rows.map((row) => row.flops_per_byte), ...around];
  const up = [...rows.map((row) => row.gflops), ...(ridge ? [first.peak_gflops] : [])];
  const x = logAxis(across, PLOT.left, PLOT.width - PLOT.right);
  const y = logAxis(up, PLOT.height - PLOT.bottom, PLOT.top);
  const points = rows.map((row, i) => {
    const transform = `translate(${x.at(row.flops_per_byte)} ${y.at(row.gflops)})`;
    const style = `--color: ${colorOf(row)}`;
    const kind = rateCaveats(row) ? "point doubtful" : "point";
    const figures = `${show.number(row.gflops)} GFLOP/s, ${show.number(row.flops_per_byte)} a byte`;
    return shape(
      "g",
      { class: kind, transform, style, click: () => onPick(row) },
      shape("circle", { r: i < POINTS_SHOWN ? 9 : 4 }),
      i < POINTS_SHOWN && shape("text", { y: 4 }, String(i + 1)),
      shape("title", {}, `${shortened(row.title)}\n${figures}`),
    );
  });
  const viewBox = `0 0 ${PLOT.width} ${PLOT.height}`;
  const attributes = { class: "roofline", viewBox, role: "img", "aria-label": "Roofline" };
  return shape("svg", attributes, grid(x, y), ridge && roofs(first, x, y), points.reverse());
}

function roofNotes(rows) {
  const [first] = rows;
  if (!first.device) return "It has no roofs: “kprof-bpf peak” measures devices, not host code.";
  if (!hasRoofs(first))
    return (
      "It has no roofs: “kprof-bpf peak” had not measured the device, the device's name is not " +
      "known, or these rows ran on several."
    );
  const notes = [
    "The roofs are what “kprof-bpf peak” measured:",
    `${show.number(first.peak_gbps)} GB/s and ${show.number(first.peak_gflops)} GFLOP/s in FP32.`,
    rows.some((row) => row.gflops > roofOf(row)) &&
      "A point above them has its data in a cache, faster arithmetic, or too large a formula.",
  ];
  return notes.filter(Boolean).join(" ");
}

function rooflineOf(title, rows) {
  const numbers = new Map(rows.map((row, i) => [row, i + 1]));
  const name = (text, row) => [
    element("span", { class: "faint" }, `${numbers.get(row)}\u2002`),
    withCaveat(text, rateCaveats(row)),
  ];
  const side = (row) => (roofOf(row) < row.peak_gflops ? "memory" : "compute");
  const share = (row) => (hasRoofs(row) ? row.gflops / roofOf(row) : null);
  const columns = [
    ...declared("row", "title flops_per_byte gflops", { title: name }),
    column("Its roof", (row) => (hasRoofs(row) ? side(row) : null)),
    column("Of that roof", share, show.share),
  ];
  const table = new Table(columns, rows, { firstRows: POINTS_SHOWN });
  const plot = rooflinePlot(rows, (row) => table.reveal(row));
  const both = element("div", { class: "beside" }, plot, table.node);
  return [element("h3", {}, title), both, hint(roofNotes(rows))];
}

function rooflineSection({ operations }) {
  const working = operations.filter((row) => row.kind !== "transfer" && (row.flops || row.bytes));
  if (!working.some((row) => row.flops && row.flops_per_byte)) return null;
  const groups = new Map();
  const missing = new Map();
  const add = (lists, key, row) => (lists.get(key) ?? lists.set(key, []).get(key)).push(row);
  for (const row of working.sort((a, b) => timesOf(b).total_ns - timesOf(a).total_ns)) {
    const place = row.peak_device ?? (row.device ? "On a device" : "On the host");
    const reason = whyNoPoint(row, groups.has(place) ? timesOf(groups.get(place)[0]).total_ns : 0);
    if (reason) add(missing, reason, row);
    else add(groups, place, row);
  }
  const absent = [...missing].map(([reason, rows]) => {
    const named = rows.slice(0, 5).map((row) => shortened(row.title));
    const more = rows.length > named.length ? ` and ${rows.length - named.length} more` : "";
    return hint(`${named.join(", ")}${more}: not drawn, as ${reason}.`);
  });
  const plots = [...groups].map(([title, rows]) => rooflineOf(title, rows));
  return section("roofline", "Roofline", null, plots, absent);
}
