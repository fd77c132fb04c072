// The sections about time on and off the CPU. Each gives nothing if the run has nothing for it.

const CAUSES_SHOWN = 5;

const splitColumns = () =>
  declared("time_split", "cpu_ns runnable_ns blocked_ns", {}, ({ split }) => split ?? {});

function withoutIdle(all, idle_ns) {
  const total_ns = all.total_ns - idle_ns;
  return {
    total_ns,
    user_share: (all.cpu_ns - all.kernel_ns) / total_ns,
    kernel_share: all.kernel_ns / total_ns,
    runnable_share: all.runnable_ns / total_ns,
    blocked_share: (all.blocked_ns - idle_ns) / total_ns,
  };
}

function threadsSection({ split, threads, waits }) {
  if (!split) return null;
  const idle_ns = sum(waits.filter(({ idle }) => idle).map(({ total_ns }) => total_ns));
  const sums = [
    { ...split, name: `all ${show.count(threads.length)}` },
    idle_ns && split.cpu_ns && { ...withoutIdle(split, idle_ns), name: "without their idle waits" },
  ].filter((row) => row && threads.length > 1);
  const named = threads.map((thread) => {
    return { name: thread.tid ? "thread" : "[other]", ...thread, parts: [thread] };
  });
  const name = (text, row) => (sums.includes(row) ? strong(text) : text);
  const shares = "user_share kernel_share runnable_share blocked_share";
  const columns = declared("thread_use", `name pid tid total_ns ${shares}`, { name });
  const options = { arrange: keepingInPlace((row) => sums.includes(row)), firstRows: 8 };
  return tableSection("threads", "Threads", columns, [...sums, ...named], options);
}

function splitsSection({ operations }) {
  const title = (text, row) =>
    withCaveat(text, joined(row.split_estimated && "estimated", row.caveats));
  const shares = declared("row", "cpu_share runnable_share blocked_share");
  const columns = [
    ...declared("row", "title", { title }),
    ...splitColumns().flatMap((time, i) => [time, { ...shares[i], title: "Share" }]),
  ];
  const rows = operations.filter(({ split }) => split);
  return tableSection("splits", "Where the calls' time went", columns, rows, { firstRows: 15 });
}

// As in wait_lines.c. A line keeps its waits, which come largest first, as its `parts`.
function waitLines(waits) {
  const lines = new Map();
  for (const wait of waits) {
    const key = JSON.stringify([wait.waited_for, wait.place, wait.program, wait.pid, wait.tid]);
    const line = lines.get(key);
    if (!line) {
      lines.set(key, { ...wait, parts: [wait] });
      continue;
    }
    for (const figure of ["count", "unfinished", "total_ns", "threads"])
      line[figure] += wait[figure];
    line.sampled_stacks ||= wait.sampled_stacks;
    line.parts.push(wait);
  }
  return [...lines.values()];
}

const causes = (items, title) =>
  items
    .slice(0, CAUSES_SHOWN)
    .map((item) => element("div", {}, element("h3", {}, title(item)), frameList(item.stack)));
const smallerOnes = (...lists) =>
  lists.some(({ length }) => length > CAUSES_SHOWN) &&
  hint("The JSON report has the smaller ones too.");

function waitsSection(id, title, waits) {
  const endedBy = (wait) => ({
    woken_by: wait.unfinished === wait.count ? "never ended" : wait.woken_by,
  });
  const place = (text, wait) => withCaveat(text, wait.sampled_stacks && "sampled stack");
  const columns = [
    ...declared("wait", "waited_for"),
    column("In", (wait) => wait.place ?? "[no stack]", place, true),
    column("Program", (wait) => wait.program),
    ...declared("wait", "pid thread tid count total_ns threads"),
    ...declared("wait", "woken_by", {}, endedBy),
  ];
  const details = ({ parts }) => [causes(parts, waitTitle), smallerOnes(parts)];
  const options = { details, sortedBy: "Total", firstRows: 10 };
  return tableSection(id, title, columns, waitLines(waits), options);
}

function totalsSection({ cpu, split }) {
  const formats = { name: shortened };
  const figures = split ? "wall_ns cpu_ns blocked_ns" : "cpu_ns total_share";
  const columns = declared("hot_function", `name thread tid ${figures} file line`, formats);
  return tableSection("totals", "With callees", columns, cpu?.by_total ?? [], { firstRows: 10 });
}

function mainWait({ waits, duration_ns }) {
  return waits?.[0]?.total_ns > duration_ns / 2 ? waits[0].waited_for : null;
}

function waitTitle({ total_ns, waited_for, count, woken_by, sampled_stacks }) {
  const parts = [
    `Blocked ${show.time(total_ns)} on ${waited_for}`,
    count > 1 && `${show.count(count)} waits`,
    woken_by && `ended by ${woken_by}`,
    sampled_stacks && "with a sampled stack",
  ];
  return parts.filter(Boolean).join(", ");
}

// What one of the slowest calls did.
function explanationOf({ waits, cpu_stacks, difference, lacks_start }) {
  if (!waits) return null;
  const all = show.count(sum(cpu_stacks.map(({ samples }) => samples)));
  const sampleTitle = ({ samples }) => `${show.count(samples)} of ${all} CPU samples`;
  const panels = [causes(waits, waitTitle), causes(cpu_stacks, sampleTitle)];
  return [
    difference && element("p", {}, `This call took ${difference}.`),
    lacks_start && hint("Its first waits and samples were no longer kept."),
    element("div", { class: "panels" }, panels),
    smallerOnes(waits, cpu_stacks),
    element("h3", {}, "Its callers"),
  ];
}
