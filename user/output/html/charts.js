// Bar charts. A series is {color, values}; several stack on one another.

function tallestOf(series) {
  return Math.max(
    ...series[0].values.map((_, i) => series.reduce((sum, s) => sum + s.values[i], 0)),
  );
}

// Drawn on a grid of one unit a bar and 100 high, which the style sheet stretches.
function bars(series, attributes, leastSlots) {
  const count = series[0].values.length;
  const tallest = tallestOf(series);
  const tops = new Array(count).fill(100);
  const width = count > 128 ? 1 : 0.86;
  const paths = series.map(({ color, values }) => {
    const steps = values.map((value, i) => {
      // An outlier must not vanish beside a tall bar.
      const height = value && Math.max((value / tallest) * 100, series.length > 1 ? 0 : 4);
      tops[i] -= height;
      return height ? `M${i} ${tops[i]}h${width}v${height}h${-width}z` : "";
    });
    return shape("path", { d: steps.join(""), fill: color });
  });
  const viewBox = `0 0 ${Math.max(count, leastSlots)} 100`;
  return shape("svg", { viewBox, preserveAspectRatio: "none", ...attributes }, paths);
}

// `edge(i)` names where bar i starts.
function chart(series, showValue, edge) {
  const count = series[0].values.length;
  const picture = bars(series, { role: "img" }, 1);
  for (let i = 0; i < count; i++) {
    const lines = series.map(({ title, values }) => `${title}: ${showValue(values[i])}`);
    const title = shape("title", {}, [`${edge(i)} to ${edge(i + 1)}`, ...lines].join("\n"));
    picture.append(shape("rect", { class: "slot", x: i, width: 1, height: 100 }, title));
  }
  const axis = (name, labels) =>
    element(
      "div",
      { class: `axis ${name}` },
      labels.map((label) => element("span", {}, label)),
    );
  const parts = [4, 3, 2, 1].find((parts) => count % parts === 0);
  const marks = Array.from({ length: parts + 1 }, (_, i) => edge((i * count) / parts));
  const scale = axis("y", [showValue(tallestOf(series)), "0"]);
  return element("div", { class: "chart" }, scale, picture, axis("x", marks));
}

function sparkline(histogram, color) {
  return histogram && bars([{ color, values: histogram.counts }], { class: "spark" }, 24);
}

function histogramChart(histogram, color) {
  const series = [{ title: "calls", color, values: histogram.counts }];
  return chart(series, show.count, (i) => show.time(histogram.edges_ns[i]));
}
