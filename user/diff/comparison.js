// The page of a comparison. Its cells come in the words of the text, with a number to sort by.

const MOST_NAMED = 3;
const MOST_LISTED = 10;

const tableId = ({ headings }) => headings[0].toLowerCase().replace(/\W+/g, "-");
const counted = (count, noun) => `${show.count(count)} ${noun}${count === 1 ? "" : "s"}`;
const briefly = (tag, text, more) => element(tag, { title: text, ...more }, shortened(text));

function listOf(title, items) {
  const entries = items.slice(0, MOST_LISTED).map((item) => element("li", {}, item));
  const rest = items.length - entries.length;
  const more = rest && hint(`And ${show.count(rest)} more, which the tables have.`);
  return items.length && [element("h3", {}, title), element("ul", {}, entries), more];
}

function gateHeadline({ fail_above_percent: limit, regressions, refusal, unchecked, is_strict }) {
  if (regressions.length) return `The gate fails: worse by more than ${limit}%`;
  if (refusal) return `The gate could not check: ${refusal}`;
  if (is_strict && unchecked.length) return "The gate could not check everything, as --strict asks";
  const open = unchecked.length
    ? `, but leaves ${counted(unchecked.length, "figure")} unchecked`
    : "";
  return `The gate passes at ${limit}%${open}`;
}

function plainHeadline(tables) {
  const lines = tables.flatMap((table) => table.lines);
  const counts = ["slower", "faster", "unclear", "added", "removed"].map((word) => [
    word,
    lines.filter(({ texts }) => texts.findLast(Boolean) === word).length,
  ]);
  const found = counts.filter(([, count]) => count);
  const words = found.map(([word, count]) => `${counted(count, "row")} ${word}`).join(", ");
  return words || (lines.length ? "No change beyond noise" : "The runs have nothing to compare");
}

// Tables come ranked by the time gained or lost.
function changesOf(tables, verdict) {
  return tables.flatMap((table) =>
    table.lines
      .filter((line) => line.verdict === verdict && line.reason)
      .slice(0, MOST_NAMED)
      .map(({ reason }) => briefly("a", reason, { href: `#${tableId(table)}` })),
  );
}

function outcomeSection(data) {
  const headline =
    data.fail_above_percent == null ? plainHeadline(data.tables) : gateHeadline(data);
  const lists = [
    listOf("Regressions", data.regressions.map((text) => briefly("span", text))),
    listOf("Unchecked", data.unchecked.map((text) => briefly("span", text))),
    listOf("Slower", changesOf(data.tables, "slower")),
    listOf("Faster", changesOf(data.tables, "faster")),
  ];
  return section("outcome", headline, null, lists);
}

function comparedColumn(title, at, isLast) {
  const isWords = at === 0 || isLast;
  const value = ({ texts, numbers }) =>
    texts[at] ? (isWords ? texts[at] : (numbers[at] ?? Infinity)) : null;
  const remark = (note) => note && element("span", { class: "note" }, note);
  const name = (text, { note }) => [shortened(text ?? ""), remark(note)];
  const verdict = (text, line) => element("span", { class: line.verdict }, text ?? "–");
  const format = !at ? name : isLast ? verdict : (_, { texts }) => texts[at] || "–";
  return column(at ? title : "Name", value, format, isWords);
}

function comparedSection(table, legendText) {
  if (!table.lines.length) return null;
  const headings = table.headings.filter(Boolean);
  const columns = headings.map((title, at) =>
    comparedColumn(title, at, at === headings.length - 1),
  );
  const rows = new Table(columns, table.lines, { firstRows: 10 });
  const bothNames = ({ texts: [name] }) => `${name} ${shortened(name)}`;
  const tools = table.lines.length > 1 && rows.filterBox("Filter by name", bothNames);
  return section(tableId(table), headings[0], tools, rows.node, hint(legendText));
}

function buildComparison(data) {
  const { flame, flame_gap, warnings } = data;
  const names = data.tables.flatMap(({ lines }) => lines.map(({ texts }) => texts[0]));
  learnNames(names.concat(flame.names));
  const graph = flame.weights.length && new FlameGraph(flame, data.duration_ns, data.flame_note);
  const notes = [...warnings, flame_gap].filter(Boolean).map((text) => briefly("li", text));
  const sections = [
    notes.length && section("warnings", "Warnings", null, element("ul", {}, notes)),
    graph?.node,
    ...data.tables.map((table) => comparedSection(table, data.legend)),
  ].filter(Boolean);
  const links = sections.map((node) =>
    element("a", { href: `#${node.id}` }, node.querySelector("h2").textContent),
  );
  const sides = [`Old: ${data.old}`, `New: ${data.new}`].map((text) =>
    element("p", { class: "faint" }, text),
  );

  document.title = `${data.title} · kprof-bpf`;
  fill(document.querySelector("nav"), {}, links);
  fill(document.querySelector("main"), {}, [
    element("h1", {}, data.title),
    sides,
    outcomeSection(data),
    sections,
  ]);
  if (graph) graph.draw();
}

buildComparison(DATA);
