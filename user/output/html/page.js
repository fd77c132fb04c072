// The summary, and the order of the page.

function tile(label, value, detail) {
  const [above, below] = [label, detail].map((text) => element("p", {}, text));
  return element("div", { class: "tile" }, above, element("b", { title: value }, value), below);
}

function bandwidthTile({ key, title }, bandwidth) {
  const { bytes, gbps, at_least_gbps } = bandwidth[key];
  const rate = gbps ?? at_least_gbps;
  if (!bytes) return null;
  if (rate == null) return tile(title, show.bytes(bytes), "rate not measured");
  return tile(title, `${showGbps(rate, { gbps })} GB/s`, show.bytes(bytes));
}

function tiles({ summary, operations, bandwidth, devices, cpu, overhead, probe_per_call_ns }) {
  // On the host the most time goes to waiting for the device, which tells little.
  const costliest =
    operations
      .filter((row) => row.device)
      .sort((a, b) => b.device.total_ns - a.device.total_ns)[0] ??
    operations.find((row) => timesOf(row).count);
  const [device] = devices;
  const busy = device && (device.complete ? "" : "≥ ") + show.share(device.busy_share);
  const total =
    costliest &&
    `${show.time(timesOf(costliest).total_ns)} in ${show.calls(timesOf(costliest).count)}`;
  const perCall = probe_per_call_ns == null ? "" : `, ${show.time(probe_per_call_ns)} a call`;
  const most = costliest && `Most ${costliest.device ? "device" : costliest.clock} time`;
  const rate = `${show.number(summary.ops_per_second)} a second`;
  const hottest = cpu?.functions[0] && `most in ${cpu.functions[0].name}`;
  const all = [
    most && tile(most, costliest.title, [total, costliest.time_caveat].filter(Boolean).join(", ")),
    operations.length && tile("Calls", show.count(summary.total_operations), rate),
    cpu && tile("CPU samples", show.count(cpu.samples), hottest),
    device && tile("Device busy", busy, device.name),
    DIRECTIONS.map((direction) => bandwidthTile(direction, bandwidth)),
    overhead != null &&
      tile("Tracing overhead", show.share(overhead), `of CPU time${perCall}, estimated`),
  ];
  return element("div", { class: "tiles" }, all);
}

function introduction({ title, version, report }) {
  const hosts = [...new Set(report.processes.map(({ host }) => host))].join(", ");
  const about = [
    `Traced for ${show.time(report.duration_ns)}`,
    report.paused_ns && `paused for ${show.time(report.paused_ns)}`,
    hosts,
    report.timestamp.replace("T", " ").replace("Z", " UTC"),
    `kprof-bpf ${version}`,
  ];
  const line = element("p", { class: "faint" }, about.filter(Boolean).join(" · "));
  return [element("h1", {}, title), line];
}

function listSection(id, title, texts) {
  const items = texts.map((text) => element("li", {}, text));
  return texts.length && section(id, title, null, element("ul", {}, items));
}

function originsSection(id, title, uses = []) {
  const totals = id === "operators" ? " total_device_ns total_samples" : "";
  const name = (text, use) => withCaveat(text, use.sampled_stacks && "estimated");
  const names = `title device_ns device_share samples cpu_ns cpu_share${totals} caller_file`;
  const columns = declared("origin_use", names, { title: name });
  return tableSection(id, title, columns, uses, { firstRows: 15 });
}

function summarySection({ report: { summary, processes, operations }, slow_ns }) {
  if (!summary.all.count) return null;
  const named = processes.slice(0, 50).map(({ name, pid, container, unit }) => {
    const workload = container ?? unit;
    return `${name} (${pid})${workload ? ` in ${workload}` : ""}`;
  });
  const qualified = (name) => {
    const caveat = operations.find((row) => row.name === name && row.time_caveat)?.time_caveat;
    return caveat ? `${name} (${caveat})` : name;
  };
  const about = facts([
    ["Slowest on average", qualified(summary.slowest)],
    ["Fastest on average", qualified(summary.fastest)],
    ["Bottlenecks", summary.bottlenecks.join(", ") || "none"],
    [`Calls over ${show.time(slow_ns)}`, show.count(summary.slow_operations)],
    ["Host time of all calls", figureList(declarations("stats"), summary.all)],
    ["Processes", named.join(", ") + (processes.length > named.length ? ", …" : "")],
  ]);
  return section("summary", "Summary", null, about);
}

function buildPage(data) {
  const { report, flame } = data;
  report.operations.forEach((row, i) => Object.assign(row, data.row_extras[i]));
  const waits = (report.waits ?? []).map((wait, i) => ({ ...wait, ...data.wait_extras[i] }));
  const waitsIf = (isIdle) => waits.filter(({ idle }) => idle === isIdle);
  const graph = flame.weights.length && new FlameGraph(flame, report.duration_ns);
  const sections = [
    listSection("warnings", "Warnings", data.notes),
    threadsSection(report),
    originsSection("operators", "By operator", report.operators),
    originsSection("callers", "By caller", report.callers),
    operationsSection(report),
    splitsSection(report),
    timelineSection(data, graph),
    graph?.node,
    listSection("findings", "Findings", report.findings),
    waitsSection("waits", "Blocked on", waitsIf(false)),
    waitsSection("idle", "Idle, or stuck, on", waitsIf(true)),
    totalsSection(report),
    hotSection("python", "Hot in Python", report.cpu?.python_functions),
    hotSection("lines", "Hot lines in Python", report.cpu?.python_lines),
    hotSection("hot", "Hot functions", report.cpu?.functions),
    hotSection("linux", "Hot in Linux", report.cpu?.kernel_functions),
    transfersSection(report),
    bandwidthSection(data),
    devicesSection(report),
    starvingSection(report),
    treeSection(report),
    ratesSection(report),
    memorySection(data),
    cachesSection(report),
    countersSection(report),
    callsSection("slowest", "Slowest calls", report.slowest_calls),
    callsSection("recent", "Latest calls", report.recent_calls),
    summarySection(data),
  ].filter(Boolean);
  const hasData = report.operations.length || report.cpu || report.split || report.memory.heap;
  const nothing = !hasData && hint("No calls were seen while tracing.");
  const links = sections.map((node) =>
    element("a", { href: `#${node.id}` }, node.querySelector("h2").textContent),
  );

  document.title = `${data.title} · kprof-bpf`;
  fill(document.querySelector("nav"), {}, links);
  fill(document.querySelector("main"), {}, [introduction(data), tiles(report), nothing, sections]);
  if (graph) graph.draw();
}

buildPage(DATA);
