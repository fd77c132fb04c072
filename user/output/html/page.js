// The summary, and the order of the page.

const WARNINGS_SHOWN = 5;
const UNDER_PARTIAL =
  " Those boxes stand under [partial]; the calls that they miss widen their callers.";

function tile(label, value, detail, caveats) {
  const [above, below] = [label, detail].map((text) => element("p", {}, text));
  const short = shortened(value);
  const kind = short.length > 16 ? "tile wide" : "tile";
  const figure = element("b", { title: value }, short);
  return element("div", { class: kind }, above, figure, below, caveat(caveats));
}

function bandwidthTile({ key, title }, bandwidth) {
  const { bytes, gbps, at_least_gbps } = bandwidth[key];
  const rate = gbps ?? at_least_gbps;
  if (!bytes) return null;
  const { transfers } = DATA.partial;
  const amount = (transfers ? "≥ " : "") + show.bytes(bytes);
  if (rate == null) return tile(title, amount, "rate not measured", transfers);
  return tile(title, `${showGbps(rate, { gbps })} GB/s`, amount, transfers);
}

function tiles({ summary, operations, bandwidth, devices, cpu, overhead, probe_per_call_ns }) {
  // On the host the most time goes to waiting for the device, which tells little.
  const costliest =
    operations
      .filter((row) => row.device)
      .sort((a, b) => b.device.total_ns - a.device.total_ns)[0] ??
    operations.find((row) => timesOf(row).count);
  // The answer has the shares of a device whose idle time is explained.
  const device = devices.find(({ verdict }) => !verdict);
  const busy = device && (device.complete ? "" : "≥ ") + show.share(device.busy_share);
  const total =
    costliest &&
    `${show.time(timesOf(costliest).total_ns)} in ${show.calls(timesOf(costliest).count)}`;
  const perCall = probe_per_call_ns == null ? "" : `, ${show.time(probe_per_call_ns)} a call`;
  const most = costliest && `Most ${costliest.device ? "device" : costliest.clock} time`;
  const atLeast = summary.partial ? "≥ " : "";
  const calls = atLeast + show.count(summary.total_operations);
  const rate = `${atLeast}${show.number(summary.ops_per_second)} a second`;
  const hot = cpu?.python_functions[0] ?? cpu?.functions[0];
  const hottest = hot && `most in ${shortened(hot.name)}`;
  const rivals =
    costliest &&
    joined(
      partialWords(costliest) ?? (summary.partial && "a partial row may have more"),
      costliest.time_caveat,
    );
  const all = [
    most && tile(most, costliest.title, total, rivals),
    operations.length && tile("Calls", calls, rate, DATA.partial.all),
    cpu && tile("CPU samples", show.count(cpu.samples), hottest),
    device && tile("Device busy", busy, device.name, DATA.partial.commands),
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

function warningsSection(texts) {
  const items = texts.map((text) => element("li", {}, shortened(text)));
  return texts.length && section("warnings", "Warnings", null, foldedList(items, WARNINGS_SHOWN));
}

function originsSection(id, title, uses = []) {
  const totals = id === "operators" ? " total_device_ns total_samples" : "";
  const name = (text, use) => withCaveat(text, use.sampled_stacks && "estimated");
  const names = `title device_ns device_share samples cpu_ns cpu_share${totals} caller_file`;
  const columns = declared("origin_use", names, { title: name });
  const node = tableSection(id, title, columns, uses, { firstRows: 15 });
  return withNote(node, partialNote("commands"));
}

function summarySection({ report: { summary, processes, operations }, slow_ns }) {
  if (!summary.all.count) return null;
  const named = processes.slice(0, 50).map(({ name, pid, container, unit }) => {
    const workload = container ?? unit;
    return `${name} (${pid})${workload ? ` in ${workload}` : ""}`;
  });
  const qualified = (name) => {
    const rows = operations.filter((row) => row.name === name);
    const caveats = joined(partialWords(rows[0]), rows.find((row) => row.time_caveat)?.time_caveat);
    return shortened(caveats ? `${name} (${caveats})` : name);
  };
  const about = facts([
    ["Slowest on average", qualified(summary.slowest)],
    ["Fastest on average", qualified(summary.fastest)],
    ["Bottlenecks", summary.bottlenecks.map(qualified).join(", ") || "none"],
    [`Calls over ${show.time(slow_ns)}`, show.count(summary.slow_operations)],
    ["Host time of all calls", figureList(declarations("stats"), summary.all)],
    ["Processes", named.join(", ") + (processes.length > named.length ? ", …" : "")],
  ]);
  return section("summary", "Summary", null, about, partialNote("all"));
}

// Gives the report's items what html.c has written beside them.
function completeReport({ report, flame, ...extras }) {
  const place = (items, places) => items?.forEach((item, i) => (item.place = places[i]));
  report.operations.forEach((row, i) => Object.assign(row, extras.row_extras[i]));
  report.waits?.forEach((wait, i) => Object.assign(wait, extras.wait_extras[i]));
  place(report.slowest_calls, extras.slowest_places);
  place(report.recent_calls, extras.recent_places);
  report.devices.forEach(({ idle }, i) => place(idle, extras.cause_places[i]));
  const { functions = [], by_total = [] } = report.cpu ?? {};
  const names = [...report.operations, ...functions, ...by_total].map(({ name }) => name);
  learnNames(names.concat(flame.names));
}

function buildPage(data) {
  const { report, flame } = data;
  completeReport(data);
  const waitsIf = (isIdle) => (report.waits ?? []).filter(({ idle }) => idle === isIdle);
  const graph = flame.weights.length && new FlameGraph(flame, report.duration_ns);
  const sections = [
    warningsSection(data.notes),
    starvingSection(report),
    originsSection("operators", "By operator", report.operators),
    originsSection("callers", "By caller", report.callers),
    operationsSection(report),
    timelineSection(data, graph),
    withNote(graph?.node, partialNote("all", "This graph is", UNDER_PARTIAL)),
    rooflineSection(report),
    threadsSection(report),
    splitsSection(report),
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
    treeSection(report),
    ratesSection(report),
    memorySection(data),
    cachesSection(report),
    countersSection(report),
    callsSection("slowest", "Slowest calls", report.slowest_calls),
    callsSection("recent", "Latest calls", report.recent_calls),
    summarySection(data),
  ].filter(Boolean);
  const answer = element("section", { id: "answer" });
  const links = sections.map((node) =>
    element("a", { href: `#${node.id}` }, node.querySelector("h2").textContent),
  );

  document.title = `${data.title} · kprof-bpf`;
  fill(document.querySelector("nav"), {}, [element("a", { href: "#answer" }, "Answer"), links]);
  fill(document.querySelector("main"), {}, [introduction(data), answer, tiles(report), sections]);
  fillAnswer(answer, data);
  if (graph) graph.draw();
}

buildPage(DATA);
