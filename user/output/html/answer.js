// The top of the page: the run's answer and its findings, each with links to its evidence.

const FINDINGS_SHOWN = 3;
const LINKS_SHOWN = 3;
const STEPS_SHOWN = 3;
const LEAST_STEP = 0.03;
const STEP_COLORS = ["var(--host)", "var(--host-2)", "var(--host-3)"];

const pointedAt = (report, pointer) =>
  pointer
    ?.split("/")
    .slice(1)
    .reduce((part, key) => part[key], report);

// What the timeline can show of an item: a call, or for a device and its causes, idle time.
function timelineLink(item, { devices, slowest_calls }) {
  if (!document.getElementById("timeline")) return null;
  if (slowest_calls.includes(item)) {
    const end_ns = item.start_ns + (item.duration_ns ?? item.device_ns);
    return link("timeline", "Timeline", () => timeline.show(item.start_ns, end_ns));
  }
  const device = devices.find((one) => one === item || one.idle?.includes(item));
  if (!device) return null;
  // The longest gap lies between two commands, and so tells nothing of a slow start.
  if (item !== device && !item.steady_ns)
    return link("timeline", "The start-up", () => timeline.show(0, device.steady.start_ns));
  return link("timeline", "The longest gap", () => timeline.showLongestGap());
}

function evidenceLinks(report, pointer) {
  const item = pointedAt(report, pointer);
  const links = item && [...linksTo(item).slice(0, LINKS_SHOWN), timelineLink(item, report)];
  return links && element("p", { class: "evidence" }, links);
}

// The largest steps of the program in which the device was idle, in one of the causes' two figures.
function idleSteps({ idle }, figure, all_ns) {
  const steps = new Map();
  for (const cause of idle.filter(({ step }) => step))
    steps.set(cause.step, (steps.get(cause.step) ?? 0) + cause[figure]);
  return [...steps]
    .filter(([, ns]) => ns >= LEAST_STEP * all_ns)
    .sort((a, b) => b[1] - a[1])
    .slice(0, STEPS_SHOWN);
}

function splitBar(title, device, split, figure, colors) {
  const idle_ns = split.builds_ns + split.other_idle_ns;
  const all_ns = split.kernels_ns + split.transfers_ns + idle_ns;
  const steps = idleSteps(device, figure, all_ns).map(([step, ns]) => {
    if (!colors.has(step)) colors.set(step, STEP_COLORS[colors.size % STEP_COLORS.length]);
    const isEstimate = device.idle.some((one) => one.step === step && one[figure] && one.estimated);
    return [`idle in ${shortened(step)}`, ns, colors.get(step), isEstimate];
  });
  const rest_ns = split.other_idle_ns - sum(steps.map(([, ns]) => ns));
  const parts = [
    ["kernels", split.kernels_ns, "var(--device)"],
    ["transfers", split.transfers_ns, "var(--series-2)"],
    ...steps,
    ["builds", split.builds_ns, "var(--builds)"],
    [steps.length || split.builds_ns ? "other idle time" : "idle", rest_ns, "var(--rest)"],
  ];
  const piece = ([name, ns, color, isEstimate]) => {
    const style = `width: ${(100 * ns) / all_ns}%; background: ${color}`;
    const title = `${name}: ${show.time(ns)}${isEstimate ? ", estimated" : ""}`;
    return element("i", { style, title }, element("span", {}, name));
  };
  return [
    element("span", { class: "faint" }, `${title}, ${show.time(all_ns)}`),
    element("div", { class: "split" }, parts.filter(([, ns]) => ns > 0).map(piece)),
    element("b", {}, `${show.share(idle_ns / all_ns)} idle`),
  ];
}

function deviceBars(device) {
  const colors = new Map();
  return [
    element("span", { class: "faint device" }, device.name),
    device.has_start_up && splitBar("At work", device, device.steady, "steady_ns", colors),
    splitBar("The whole run", device, device, "total_ns", colors),
  ];
}

function findingList({ report, finding_titles }) {
  const items = report.findings.map((text, i) => {
    const saving_ns = report.finding_savings_ns[i];
    const saving = saving_ns && element("span", {}, `could save up to ${show.time(saving_ns)}`);
    const title = element("h3", {}, finding_titles[i], saving);
    const words = element("p", { class: "finding" }, shortened(text));
    return element("li", {}, title, words, evidenceLinks(report, report.finding_evidence[i]));
  });
  return items.length && element("div", { id: "findings" }, foldedList(items, FINDINGS_SHOWN));
}

// It is filled last, when the sections that it links to are on the page.
function fillAnswer(node, data) {
  const { answer, devices, findings } = data.report;
  const bars = devices.filter(({ verdict }) => verdict).flatMap(deviceBars);
  const isRepeated = findings.slice(0, FINDINGS_SHOWN).some((text) => text.startsWith(answer.text));
  fill(node, {}, [
    element("h2", {}, shortened(answer.headline)),
    !isRepeated && element("p", { class: "verdict" }, shortened(answer.text)),
    bars.length && element("div", { class: "splits" }, bars),
    evidenceLinks(data.report, answer.evidence),
    findingList(data),
  ]);
}
