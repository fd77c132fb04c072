// The sections about what the run used. Each gives nothing if the run has nothing for it.

const DIRECTIONS = [
  { key: "h2d", title: "To device", color: "var(--series-1)" },
  { key: "d2h", title: "From device", color: "var(--series-2)" },
  { key: "d2d", title: "On device", color: "var(--series-3)" },
];
const SPACES = [
  { key: "device", title: "Device memory", color: "var(--device)" },
  { key: "heap", title: "Heap", color: "var(--series-1)" },
];

// Finer steps show the beat of single transfers, and hide the trend.
const BANDWIDTH_BARS = 100;

function bandwidthChart(directions, intervals, interval_ns) {
  if (!intervals.some(({ total }) => total)) return null;
  const merged = Math.ceil(intervals.length / BANDWIDTH_BARS);
  const step_ns = merged * interval_ns;
  const series = directions.map((direction) => {
    const values = new Array(Math.ceil(intervals.length / merged)).fill(0);
    intervals.forEach(
      (bytes, i) => (values[Math.floor(i / merged)] += bytes[direction.key] / step_ns),
    );
    return { ...direction, values };
  });
  const showRate = (gbps) => `${show.number(gbps)} GB/s`;
  const note = `Each bar is the mean over ${show.time(step_ns)}, idle time included.`;
  return [chart(series, showRate, (i) => show.time(i * step_ns)), hint(note)];
}

function bandwidthSection({ report, intervals, interval_ns }) {
  const { bandwidth } = report;
  if (!bandwidth.total.bytes) return null;
  const used = DIRECTIONS.filter(({ key }) => bandwidth[key].bytes);
  const parts = [...used, { key: "total", title: "Total" }];
  const rows = parts.map((part) => ({ ...part, ...bandwidth[part.key] }));
  const columns = [
    column("Direction", (row) => row.title),
    ...declared("bandwidth", "bytes gbps at_least_gbps share_of_peak"),
  ];
  const history = bandwidthChart(used, intervals, interval_ns);
  const table = new Table(columns, rows, { arrange: keepingInPlace(({ key }) => key === "total") });
  const note = partialNote("transfers");
  return section("bandwidth", "Bandwidth", legend(used), table.node, note, history);
}

function devicesSection({ devices }) {
  const atLeast = (format) => (value, device) => (device.complete ? "" : "≥ ") + format(value);
  const formats = { busy_ns: atLeast(show.time), busy_share: atLeast(show.share) };
  const columns = [
    ...declared("device_use", "name commands busy_ns busy_share", formats),
    { ...declared("device_use", "idle_share")[0], title: "Idle, of the whole run" },
    ...declared("device_use", "kernels_ns transfers_ns builds_ns other_idle_ns bound_by"),
  ];
  return withNote(tableSection("devices", "Devices", columns, devices), partialNote("commands"));
}

const showStep = (step) => (step == null ? show.text(step) : strong(shortened(step)));

function idleCauses(device) {
  const { name, verdict, idle } = device;
  const cause = (words, { estimated }) => withCaveat(words, estimated && "estimated");
  // Host code outside any traced call has the stack of the call that followed it.
  const precedes = ({ kind }) => /^(host|start)$/.test(kind);
  const where = (item) => item.place && (precedes(item) ? `before ${item.place}` : item.place);
  const columns = [
    ...declared("idle_cause", "cause step total_ns share steady_ns", { cause, step: showStep }),
    column("Where", where),
  ];
  const details = (item) => [
    precedes(item) && item.stack.length && hint("The command that followed came from:"),
    frameList(item.stack),
  ];
  const options = { details, sortedBy: "Idle for", firstRows: 6 };
  const node = element("div", {}, element("h3", {}, name));
  const reveal = () => node.scrollIntoView({ block: "nearest" });
  HOLDERS.push({ node, rowOf: (item) => item === device, reveal });
  return fill(node, {}, [
    element("p", { class: "verdict faint" }, verdict),
    idle.length && new Table(columns, idle, options).node,
  ]);
}

function starvingSection({ devices }) {
  const explained = devices.filter(({ idle }) => idle).map(idleCauses);
  return explained.length && section("starving", "Why a device was idle", null, explained);
}

function memorySection({ report, intervals, interval_ns }) {
  const spaces = SPACES.filter(({ key }) => report.memory[key]);
  if (!spaces.length) return null;
  const heapOf = ({ title, heap, covered_share, self_includes_partial }) => {
    const shares = [covered_share, report.memory.heap?.covered_share].filter((s) => s != null);
    const least = shares.length ? Math.min(...shares) : null;
    return { title, ...heap, covered_share: least, self_includes_partial };
  };
  const rows = [
    ...spaces.map(({ key, title }) => ({ title, isTotal: true, ...report.memory[key] })),
    ...report.operations.filter(({ heap }) => heap).map(heapOf),
  ];
  const name = (title, row) => [
    row.isTotal ? strong(title) : shortened(title),
    caveat(joined(partialWords(row), row.self_includes_partial && DATA.partial.heap)),
  ];
  const [allocations, allocated_bytes] = [show.count, show.bytes].map(atLeastIfPartial);
  const formats = { allocations, allocated_bytes };
  const columns = [
    column("Where", (row) => row.title, name, true),
    ...declared("memory_use", "allocations allocated_bytes live_bytes peak_bytes", formats),
  ];
  const edge = (i) => show.time(i * interval_ns);
  const curves = spaces
    .map((space) => ({ ...space, values: intervals.map((step) => step[space.key]) }))
    .filter(({ values }) => values.some(Boolean))
    .map((curve) => [
      element("h3", {}, `${curve.title} in use`, caveat(partialWords(report.memory[curve.key]))),
      chart([curve], show.bytes, edge),
    ])
    .map((parts) => element("div", {}, parts));
  const panels = element("div", { class: "panels" }, curves);
  const limit = hint("Only what was allocated while tracing.");
  const table = new Table(columns, rows, { arrange: keepingInPlace(({ isTotal }) => isTotal) });
  return section("memory", "Memory", null, panels, table.node, limit);
}

function cachesSection({ caches }) {
  const hit_rate = (share) => [show.share(share), meter(share, DEVICE_COLOR)];
  const name = (text, cache) => withCaveat(text, partialWords(cache));
  const names = "name lookups hits misses evictions hit_rate";
  const columns = declared("cache", names, { name, hit_rate });
  return tableSection("caches", "Caches", columns, caches);
}

function countersSection({ counters }) {
  const columns = [
    column("Counter", ([name]) => name),
    column("Sum", ([, sum]) => sum, show.count),
  ];
  const node = tableSection("counters", "Counters", columns, Object.entries(counters));
  return withNote(node, partialNote("markers"));
}
