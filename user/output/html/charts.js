// Bar charts. A series is {color, values}; several stack on one another.

function tallestOf(series) {
  return Math.max(
    ...series[0].values.map((_, i) => series.reduce((sum, s) => sum + s.values[i], 0)),
  );
}

const evenEdges = (count) => Array.from({ length: count + 1 }, (_, i) => i / count);

// Drawn 1 wide and 100 high, which the style sheet stretches. Bar i lies from edges[i] to the next.
function bars(series, edges, attributes) {
  const count = series[0].values.length;
  const tallest = tallestOf(series);
  const tops = new Array(count).fill(100);
  const gap = count > 128 ? 0 : 0.12 / count;
  const paths = series.map(({ color, values }) => {
    const steps = values.map((value, i) => {
      // An outlier must not vanish beside a tall bar.
      const height = value && Math.max((value / tallest) * 100, series.length > 1 ? 0 : 3);
      const span = edges[i + 1] - edges[i];
      const width = Math.max(span - gap, span / 2);
      tops[i] -= height;
      return height ? `M${edges[i]} ${tops[i]}h${width}v${height}h${-width}z` : "";
    });
    return shape("path", { d: steps.join(""), fill: color });
  });
  const viewBox = "0 0 1 100";
  return shape("svg", { viewBox, preserveAspectRatio: "none", ...attributes }, paths);
}

// `edge(i)` names where bar i starts, `tip(i)` gives its lines, and `scale` labels the top.
function framedBars(series, edges, { edge, tip, scale }) {
  const count = series[0].values.length;
  const picture = bars(series, edges, { role: "img" });
  for (let i = 0; i < count; i++) {
    const title = shape("title", {}, [`${edge(i)} to ${edge(i + 1)}`, ...tip(i)].join("\n"));
    const slot = { class: "slot", x: edges[i], width: edges[i + 1] - edges[i], height: 100 };
    picture.append(shape("rect", slot, title));
  }
  const marked = new Set([0, 1, 2, 3, 4].map((quarter) => Math.round((quarter * count) / 4)));
  const marks = [...marked].map((i) => {
    const shift = i === 0 ? 0 : i === count ? 100 : 50;
    const style = `left: ${edges[i] * 100}%; translate: -${shift}%`;
    return element("span", { style }, edge(i));
  });
  const heights = scale ? [scale, "0"].map((label) => element("span", {}, label)) : [];
  const axis = (name, labels) => element("div", { class: `axis ${name}` }, labels);
  return element("div", { class: "chart" }, axis("y", heights), picture, axis("x", marks));
}

function chart(series, showValue, edge) {
  const tip = (i) => series.map(({ title, values }) => `${title}: ${showValue(values[i])}`);
  const scale = showValue(tallestOf(series));
  return framedBars(series, evenEdges(series[0].values.length), { edge, tip, scale });
}

// On a logarithmic axis, and with a bar's area for its count, so that a wider bar is no taller.
function histogramShape({ counts, edges_ns }, color) {
  const logs = edges_ns.map((ns) => Math.log(Math.max(ns, 0.5)));
  const edges = logs.map((log) => (log - logs[0]) / (logs.at(-1) - logs[0]));
  const values = counts.map((count, i) => count / (edges[i + 1] - edges[i]));
  return [[{ color, values }], edges];
}

function sparkline(histogram, color) {
  if (!histogram) return null;
  const style = `width: ${Math.min(histogram.counts.length * 8, 80)}px`;
  return bars(...histogramShape(histogram, color), { class: "spark", style });
}

function histogramChart(histogram, color) {
  const edge = (i) => show.time(histogram.edges_ns[i]);
  const tip = (i) => [`calls: ${show.count(histogram.counts[i])}`];
  return framedBars(...histogramShape(histogram, color), { edge, tip });
}
