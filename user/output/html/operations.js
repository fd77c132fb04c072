// The sections about calls. Each gives nothing if the run has nothing for it.

const HOST_COLOR = "var(--host)";
const DEVICE_COLOR = "var(--device)";

// The device's where they were measured, else the host's.
const timesOf = (row) => row.device ?? row.host;
const colorOf = (row) => (row.device ? DEVICE_COLOR : HOST_COLOR);
const strong = (text) => element("b", {}, text);
const caveat = (text) => text && element("span", { class: "caveat" }, text);
const withCaveat = (name, text) => [shortened(name), caveat(text)];
const joined = (...texts) => texts.filter(Boolean).join(", ");
const showClock = (clock) => (clock === "runtime" ? "device (runtime)" : clock);

// As in partial.c.
function partialWords({ covered_share }) {
  if (covered_share == null) return null;
  const percent = Math.max(Math.ceil(1000 * covered_share - 1e-6), 1) / 10;
  const part = percent < 100 ? `at most ${percent.toFixed(1)}%` : "an unknown part";
  return `partial: covers ${part} of the run`;
}

// For a whole section. `group` is a key of DATA.partial.
const partialNote = (group, what = "These figures are", more = "") =>
  DATA.partial[group] &&
  element("p", { class: "hint partial" }, `${what} ${DATA.partial[group]}.${more}`);
const withNote = (node, note) => node && fill(node, {}, [note]);

// A sum over a partial row is a lower bound, and the self time of its caller an upper one.
const atLeastIfPartial = (format) => (value, row) =>
  (value != null && row.covered_share != null ? "≥ " : "") + format(value);

function showSelf(ns, row) {
  if (ns == null || !row.self_includes_partial) return atLeastIfPartial(show.time)(ns, row);
  return (row.covered_share == null ? "≤ " : "≈ ") + show.time(ns);
}

const rateCaveats = (row) =>
  joined(
    partialWords(row),
    row.time_caveat && `time ${row.time_caveat}`,
    row.device?.count < row.count - row.errors &&
      `rates of ${show.count(row.device.count)} of its ${show.calls(row.count)}`,
  );

function showGbps(gbps, { gbps: measured }) {
  return (gbps != null && measured == null ? "≥ " : "") + show.number(gbps);
}

function counterList(counters, calls = 1) {
  const format = (amount) => (Number.isInteger(amount) ? show.count : show.number)(amount);
  const items = Object.entries(counters).map(([name, sum]) => `${name} ${format(sum / calls)}`);
  return items.join(", ") || null;
}

// Amounts and flags that are 0 say nothing in a list.
const isWorthListing = (value, { unit }) => value != null && (value || !/count|flag/.test(unit));

// Several figures on one line, each with its title.
function figureList(members, values) {
  const figure = (member) => {
    const text = `${member.title} ${show[member.unit](values[member.name])}`;
    return [element("span", { title: tipOf(member) }, text.replaceAll(" ", "\u00a0")), " · "];
  };
  const listed = members.filter((member) => isWorthListing(values[member.name], member));
  return listed.length && element("span", {}, listed.flatMap(figure).slice(0, -1));
}

function histogramPanel(title, row, group, color) {
  const histogram = row[`${group}_histogram`];
  if (!histogram) return null;
  const list = figureList(declarations("row", group), row[group]);
  const figures = element("p", { class: "faint" }, list);
  return element("div", {}, element("h3", {}, title), figures, histogramChart(histogram, color));
}

// The row's line says these already. Every other column appears when it is unfolded.
const IN_THE_LINE = new RegExp(
  "^(name|clock|count|bytes|known_gbps|gflop|device_share|time_caveat|mostly_probe_cost.*|" +
    "partial|covered_share|self_includes_partial)$",
);

function operationDetails(row) {
  const fact = (declared) => {
    const { name, title, unit } = declared;
    const value =
      unit === "group" ? figureList(declarations("row", name), row[name]) : show[unit](row[name]);
    return [title, value, tipOf(declared)];
  };
  const listed = declarations("row")
    .filter(({ name }) => !IN_THE_LINE.test(name) && !row[`${name}_histogram`])
    .filter((declared) => isWorthListing(row[declared.name], declared));
  const about = facts([...listed.map(fact), ["Counters", counterList(row.counters)]]);
  const hostTitle = row.is_asynchronous ? "Time to queue the work" : "Time inside the call";
  const device = histogramPanel("Time on the device", row, "device", DEVICE_COLOR);
  const host = histogramPanel(hostTitle, row, "host", HOST_COLOR);
  return element("div", { class: "panels" }, device, host, about);
}

const ifThereIsRoom = (column) => ({ ...column, style: `${column.style ?? ""} minor` });

function operationsSection({ operations }) {
  if (!operations.length) return null;
  const longest = operations.reduce((most, row) => Math.max(most, timesOf(row).total_ns), 1);
  const name = (title, { caveats }) => [strong(shortened(title)), caveat(caveats)];
  const total = (ns, row) => [
    atLeastIfPartial(show.time)(ns, row),
    meter(ns / longest, colorOf(row)),
  ];
  const [count, bytes] = [show.count, show.bytes].map(atLeastIfPartial);
  const width = (row) => timesOf(row).max_ns / timesOf(row).min_ns || null;
  const outline = (_, row) =>
    sparkline(row.device ? row.device_histogram : row.host_histogram, colorOf(row));
  const columns = [
    ...declared("row", "title", { title: name }),
    ...declared("row", "kind").map(ifThereIsRoom),
    ...declared("row", "clock count", { clock: showClock, count }),
    ...declared("stats", "total_ns mean_ns median_ns p99_ns max_ns", { total_ns: total }, timesOf),
    ...declared("row", "device_share"),
    column("Histogram", width, outline),
    ...declared("row", "self_ns", { self_ns: showSelf }),
    ...declared("row", "probe_per_call_ns").map(ifThereIsRoom),
    ...declared("row", "bytes known_gbps", { bytes, known_gbps: showGbps }),
  ];
  const options = { details: operationDetails, sortedBy: "Total", firstRows: 15 };
  const table = new Table(columns, operations, options);
  const filter = table.filterBox("Filter by name", ({ title }) => `${title} ${shortened(title)}`);
  const cost = declaration("row", "probe_per_call_ns");
  const costHint = element("span", { class: "minor" }, ` “${cost.title}” is ${cost.meaning}.`);
  const hints = [
    "Click a row for its full name, all its figures and its histograms.",
    operations.some((row) => row.clock === "enqueue") && `${declaration("row", "clock").caveat}.`,
  ];
  const explanation = hint(hints.filter(Boolean).join(" "));
  if (operations.some((row) => row[cost.name] != null)) explanation.append(costHint);
  return section("operations", "Operations", filter, table.node, explanation);
}

// Sorts the children of each node among themselves. Nodes come in depth-first order.
function sortSiblings(nodes, compare) {
  const children = new Map([[null, []], ...nodes.map((node) => [node, []])]);
  const around = [];
  for (const node of nodes) {
    around[node.depth] = node;
    children.get(node.depth ? around[node.depth - 1] : null).push(node);
  }
  const sorted = [];
  for (const pending = [null]; pending.length; ) {
    const node = pending.pop();
    if (node) sorted.push(node);
    for (const child of children.get(node).sort(compare).reverse()) pending.push(child);
  }
  return sorted;
}

function treeSection({ call_tree: nodes }) {
  if (!nodes.some((node) => node.depth > 0 || counterList(node.counters))) return null;
  const title = (node) => ({ title: node.title + (node.sampled_stacks ? " (estimated)" : "") });
  const margin = (node) => ({ style: `margin-left: ${Math.min(node.depth, 16) * 14}px` });
  const caveats = (node) =>
    joined(partialWords(node), node.self_includes_partial && DATA.partial.self, node.time_caveat);
  const name = (text, node) => element("div", margin(node), withCaveat(text, caveats(node)));
  const [count, time] = [show.count, show.time].map(atLeastIfPartial);
  const formats = { count, total_ns: time, self_ns: showSelf, device_ns: time };
  const columns = [
    ...declared("operation", "title", { title: name }, title),
    ...declared("tree_node", "count total_ns self_ns mean_ns device_ns", formats),
    column("Counters per call", (node) => counterList(node.counters, node.count || 1)),
  ];
  return tableSection("tree", "Call tree", columns, nodes, { arrange: sortSiblings });
}

function ratesSection({ operations }) {
  const rows = operations.filter((row) => (row.flops ?? row.read_bytes ?? row.write_bytes) != null);
  const title = (text, row) => withCaveat(text, rateCaveats(row));
  const columns = [
    ...declared("row", "title gflops share_of_peak_gflops read_bytes write_bytes", { title }),
    ...declared("row", "read_gbps write_gbps gbps share_of_peak_gbps gflop flops_per_byte"),
  ];
  return tableSection("rates", "Work rates", columns, rows);
}

function transfersSection({ operations }) {
  const names = "title direction bytes gbps gbps_after_first at_least_gbps share_of_peak_gbps";
  const isShown = (row) => row.kind === "transfer" && (row.bytes ?? row.known_gbps) != null;
  const title = (text, row) => withCaveat(text, partialWords(row));
  const columns = declared("row", names, { title, bytes: atLeastIfPartial(show.bytes) });
  return tableSection("transfers", "Transfers", columns, operations.filter(isShown));
}

function hotSection(id, title, functions = []) {
  const last = id === "hot" ? "pattern" : "file line";
  const share = (part) => [show.share(part), meter(part, HOST_COLOR)];
  const formats = { name: shortened, self_share: share, total_share: share };
  const names = `name thread tid self_share total_share ${last}`;
  const columns = declared("hot_function", names, formats);
  return tableSection(id, title, columns, functions, { sortedBy: "Self", firstRows: 15 });
}

// The stack comes outermost first, and is shown the other way round.
function frameList(stack) {
  const style = (frame) => ({ class: /\+0x[0-9a-f]+$/.test(frame) ? "code faint" : "code" });
  const line = (frame, i) => element("div", style(frame), i ? `← ${frame}` : strong(frame));
  return stack.length ? [...stack].reverse().map(line) : hint("It has no stack.");
}

function stackOf(call) {
  const title = call.sampled_stack ? `${call.title} (the stack of a call like it)` : call.title;
  return frameList([...(call.sampled_stack ?? call.stack), title]);
}

const callerOf = ({ place, sampled_stack }) =>
  place && (sampled_stack ? `probably ${place}` : place);

function callsSection(id, title, calls) {
  const name = (text, call) => withCaveat(text, joined(partialWords(call), call.call_caveat));
  const columns = [
    ...declared("operation", "title", { title: name }),
    column("Called from", callerOf),
    column("Shape and tags", (call) => [call.shape, call.tags].filter(Boolean).join(" ") || null),
    ...declared("single_call", "duration_ns"),
    ...splitColumns(),
    column("Mostly blocked on", mainWait),
    ...declared("single_call", "device_ns bytes error start_ns"),
    column("Began (UTC)", (call) => call.time?.slice(11, -1)),
    ...declared("single_call", "tid"),
  ];
  const details = (call) => [explanationOf(call), stackOf(call)];
  const note = partialNote("all", "This list is");
  return withNote(tableSection(id, title, columns, calls, { details }), note);
}
