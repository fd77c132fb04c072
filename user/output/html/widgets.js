// Figures as text, and the parts that the page is built from. Text only ever enters the page as
// text nodes and attribute values, never as markup.

const DATA = JSON.parse(document.getElementById("data").textContent);
for (const declared of DATA.columns) declared.unit = declared.unit.toLowerCase();

function scaled(value, units) {
  let unit = 0;
  for (; Math.abs(value) >= 999.5 && unit + 1 < units.length; unit++) value /= 1000;
  return `${unit ? significant(value) : value.toFixed(0)} ${units[unit]}`;
}

function significant(value) {
  return Math.abs(value) >= 99.95 ? wholeNumbers.format(value) : value.toPrecision(3);
}

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const wholeNumbers = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const unlessUnknown = (format) => (value) => (value == null ? "–" : format(value));
const show = {
  text: unlessUnknown(String),
  id: unlessUnknown(String),
  flag: unlessUnknown((isSet) => (isSet ? "yes" : "no")),
  count: unlessUnknown(wholeNumbers.format),
  calls: (count) => `${show.count(count)} call${count === 1 ? "" : "s"}`,
  number: unlessUnknown((value) => (value ? significant(value) : "0")),
  time: unlessUnknown((ns) => scaled(ns, ["ns", "µs", "ms", "s"])),
  bytes: unlessUnknown((bytes) => scaled(bytes, ["B", "kB", "MB", "GB", "TB", "PB"])),
  share: unlessUnknown((part) =>
    part > 0 && part < 5e-4 ? "<0.1%" : `${(part * 100).toFixed(1)}%`,
  ),
};

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value != null) node.setAttribute(name, value);
  }
  for (const child of children.flat(2)) if (child) node.append(child);
  return node;
}

// A function among the attributes listens for the event of that name. Empty children are skipped.
function element(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function shape(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function section(id, title, tools, ...content) {
  const toolbar = element("div", { class: "toolbar" }, element("h2", {}, title), tools);
  return element("section", { id }, toolbar, ...content);
}

const hint = (text) => element("p", { class: "hint" }, text);
const dot = (color) => element("i", { class: "dot", style: `background: ${color}` });

function legend(entries) {
  const keys = entries.map(({ title, color }) => element("span", {}, dot(color), title));
  return element("div", { class: "legend" }, keys);
}

function meter(share, color) {
  const bar = element("i", { style: `width: ${share * 100}%; background: ${color}` });
  return element("span", { class: "meter" }, bar);
}

// Each entry is a name, a value and perhaps a tooltip.
function facts(entries) {
  const known = entries.filter(([, value]) => value);
  const item = ([name, value, title]) => [element("dt", { title }, name), element("dd", {}, value)];
  return element("dl", {}, known.map(item));
}

// `onChange` gets the text in lower case, without the spaces around it.
function searchBox(label, onChange) {
  const input = () => onChange(box.value.trim().toLowerCase());
  const keydown = (event) => {
    if (event.key !== "Escape") return;
    event.stopPropagation();
    box.value = "";
    input();
  };
  const attributes = { type: "search", placeholder: label, "aria-label": label, input, keydown };
  const box = element("input", attributes);
  return box;
}

// The first few items, and the rest behind a click.
function foldedList(items, shown) {
  const rest = items.length > shown + 1 ? items.slice(shown) : [];
  const title = element("summary", {}, `${show.count(rest.length)} more`);
  return [
    element("ul", {}, items.slice(0, items.length - rest.length)),
    rest.length && element("details", {}, title, element("ul", {}, rest)),
  ];
}

// A link to a section, which `reveal` then points into.
function link(id, text, reveal) {
  const click = (event) => {
    event.preventDefault();
    document.getElementById(id).scrollIntoView();
    reveal?.();
  };
  return element("a", { href: `#${id}`, click }, text);
}

// Each has a `node`, finds its row for an item of the report with `rowOf`, and can `reveal` that.
const HOLDERS = [];

function linksTo(item) {
  return HOLDERS.filter((holder) => holder.rowOf(item)).map((holder) => {
    const around = holder.node.closest("section");
    const title = around.querySelector("h2").textContent;
    return link(around.id, title, () => holder.reveal(holder.rowOf(item)));
  });
}

function markAsFound(node) {
  document.querySelector(".found")?.classList.remove("found");
  node.classList.add("found");
}

// `value` gives what a cell sorts by, and `format` turns that and the row into its content.
function column(title, value, format = show.text, isText = format === show.text, tip = null) {
  return { title, value, format, style: isText ? "words" : null, isText, tip };
}

// The columns of columns.def. A format of our own takes the place of the unit's.
const declarations = (table, group = "") =>
  DATA.columns.filter((declared) => declared.table === table && declared.group === group);
const declaration = (table, name) => declarations(table).find((declared) => declared.name === name);

function tipOf({ meaning, caveat }) {
  const sentence = (words) => `${words[0].toUpperCase()}${words.slice(1)}.`;
  return [meaning, caveat].filter(Boolean).map(sentence).join("\n");
}

function declared(table, names, formats = {}, part = (item) => item) {
  return names.split(" ").map((name) => {
    const { title, unit, ...words } = declaration(table, name);
    const format = formats[name] ?? show[unit];
    return column(title, (item) => part(item)[name], format, unit === "text", tipOf(words));
  });
}

// Texts longer than this wrap, and leave the window to the figures.
const SHORT_TEXT = 24;

const flatly = (rows, compare) => rows.sort(compare);

// Sorts the other rows, and leaves those that pass the test, such as totals, where they are.
const keepingInPlace = (stays) => (rows, compare) => {
  const moving = rows.filter((row) => !stays(row)).sort(compare).values();
  return rows.map((row) => (stays(row) ? row : moving.next().value));
};

class Table {
  // Columns in which no row has a value are left out. `details` makes what a click unfolds.
  // `arrange` sorts the rows by a comparison. A row may stand for several items, its `parts`.
  constructor(columns, rows, { details, sortedBy, keepsOrder, arrange, firstRows = 50 } = {}) {
    this.columns = columns.filter(({ value }) => rows.some((row) => value(row) != null));
    this.rows = [...rows];
    this.details = details;
    this.arrange = arrange ?? flatly;
    this.passes = () => true;
    this.limit = firstRows;
    this.headings = this.columns.map((column) => this.heading(column, keepsOrder));
    this.body = element("tbody");
    this.more = element("button", { class: "more", click: () => this.showMore() });
    this.nothing = element("p", { class: "nothing", role: "status" });
    const head = element("thead", {}, element("tr", {}, this.headings));
    const table = element("div", { class: "scroller" }, element("table", {}, head, this.body));
    this.node = element("div", {}, table, this.nothing, this.more);
    HOLDERS.push(this);

    const first = this.columns.find(({ title }) => title === sortedBy);
    if (first) this.sortBy(first);
    else this.draw();
  }

  heading(column, keepsOrder) {
    const button = element("button", { click: () => this.sortBy(column) }, column.title);
    const attributes = { class: column.style, title: column.tip };
    return element("th", attributes, keepsOrder ? column.title : button);
  }

  sortBy(column) {
    const heading = this.headings[this.columns.indexOf(column)];
    const before = heading.getAttribute("aria-sort");
    const ascends = before ? before === "descending" : column.isText;
    for (const other of this.headings) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", ascends ? "ascending" : "descending");
    this.rows = this.arrange(this.rows, (left, right) => {
      const [a, b] = [column.value(left), column.value(right)];
      if (a == null || b == null) return (a == null) - (b == null);
      return (typeof a === "string" ? a.localeCompare(b) : a - b) * (ascends ? 1 : -1);
    });
    this.draw();
  }

  filter(passes) {
    this.passes = passes;
    this.draw();
  }

  // A box that keeps the rows whose text has every word that is typed.
  filterBox(label, textOf) {
    this.box = searchBox(label, (text) => {
      const words = text.split(/\s+/);
      this.filter((row) => words.every((word) => textOf(row).toLowerCase().includes(word)));
    });
    return this.box;
  }

  rowOf(item) {
    return this.rows.find((row) => row === item || row.parts?.includes(item));
  }

  reveal(row) {
    const at = this.rows.indexOf(row);
    if (this.box) this.box.value = "";
    this.limit = Math.max(this.limit, at + 1);
    this.filter(() => true);
    const line = this.body.children[at];
    if (this.details) this.toggle(line, row);
    markAsFound(line);
    line.scrollIntoView({ block: "center" });
    line.focus({ preventScroll: true });
  }

  showMore() {
    this.limit *= 4;
    this.draw();
  }

  draw() {
    const rows = this.rows.filter(this.passes);
    this.body.replaceChildren(...rows.slice(0, this.limit).map((row) => this.line(row)));
    this.nothing.textContent = rows.length ? "" : "No row matches.";
    this.more.hidden = rows.length <= this.limit;
    this.more.textContent = `Show more (${show.count(rows.length - this.limit)} left)`;
  }

  line(row) {
    const cells = this.columns.map(({ value, format, style, isText }) => {
      const content = format(value(row), row);
      const wraps = isText && value(row)?.length > SHORT_TEXT;
      const inside = wraps ? element("div", { class: "long" }, content) : content;
      return element("td", { class: style, title: isText ? value(row) : null }, inside);
    });
    if (!this.details) return element("tr", {}, cells);
    const click = () => this.toggle(line, row);
    const keydown = (event) => event.key === "Enter" && click();
    const line = element("tr", { class: "opens", tabindex: 0, click, keydown }, cells);
    return line;
  }

  toggle(line, row) {
    const wasOpen = line.getAttribute("aria-expanded") === "true";
    line.setAttribute("aria-expanded", !wasOpen);
    if (wasOpen) return line.nextSibling.remove();
    const content = element("div", {}, this.details(row));
    const cell = element("td", { colspan: this.columns.length }, content);
    line.after(element("tr", { class: "details" }, cell));
  }
}

function tableSection(id, title, columns, rows, options) {
  return rows.length && section(id, title, null, new Table(columns, rows, options).node);
}
