"""The page's timeline in Chromium, and the trace file in Perfetto, from real runs."""

import json
import re
import signal
from collections import Counter

import pytest
from browser import Browser
from full_ring import trace_with_full_ring
from harness import FIXTURES, Target, Tracer, build, run, trace_attached, trace_command
from opencl_support import LAYER, on_runtime, program, runtime_double
from perfetto import ask_perfetto
from selenium.webdriver import Keys

SHIFT, CTRL = 8, 2
# Where on the screen a time lies, in the lane of a thing or else on the ruler.
SPOT = """
const [time, thing] = arguments[1] ? [arguments[0], eval(arguments[1])] : [arguments[0]];
const lane = thing && new TimelinePicture(timeline).laneOf(thing);
const { left, top } = timeline.canvas.getBoundingClientRect();
const x = timeline.pen.x(time ?? (thing.start + thing.end) / 2);
return { x: left + x, y: top + (lane ? lane.y + lane.height / 2 : Timeline.TOP - 10) };
"""
SLOWEST = """timeline.run.slices.filter(({kind}) => kind === "call")
    .sort((a, b) => b.end - b.start - (a.end - a.start))"""
SLOW_LOAD = f'{SLOWEST}.find((call) => timeline.words.title(call) === "load")'
# The weight of the boxes with that name in the flame graph's range, or in the whole run.
WEIGHT = """
const [name, weight] = arguments;
const { names, labels, depths, weights } = DATA.flame;
const self = timeline.graph.range?.self[weight] ?? weights.find((of) => of.name === weight).self;
let [total, inside] = [0, Infinity];
depths.forEach((depth, box) => {
    if (depth <= inside) inside = names[labels[box]] === name ? depth : Infinity;
    if (inside <= depth) total += self[box];
});
return total;
"""


@pytest.fixture(scope="module")
def browser():
    with Browser() as started:
        yield started


@pytest.fixture(scope="module")
def stalling(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stalling")
    files = {ending: folder / f"run.{ending}" for ending in ("html", "kprof", "trace.json")}
    outputs = [word for path in files.values() for word in ("-o", path)]
    report = trace_attached(
        ["--wall", "--cpu", "--max-overhead", 0, *outputs],
        [build("pictures/stalling.c", "-lOpenCL")],
        env=on_runtime(OPENCL_LAYERS=str(LAYER)),
    )
    report.files = files
    return report


def open_timeline(browser, page):
    browser.open(page)
    browser.execute_script("timeline.node.scrollIntoView()")
    browser.settle()


def value(browser, expression):
    return browser.execute_script(f"return {expression}")


def spot(browser, thing=None, time=None):
    browser.settle()
    return browser.execute_script(SPOT, time, thing)


def drag(browser, first, last=None, **keys):
    steps = [("mouseMoved", first), ("mousePressed", first)]
    steps += [("mouseMoved", last)] * bool(last) + [("mouseReleased", last or first)]
    for index, (kind, where) in enumerate(steps):
        button = {"button": "left", "clickCount": 1} if index else {}
        browser.execute_cdp_cmd(
            "Input.dispatchMouseEvent", {"type": kind, **where, **button, **keys}
        )
    browser.settle()


def touch(browser, before, after):
    for kind, points in [("touchStart", before), ("touchMove", after), ("touchEnd", [])]:
        fingers = [{**point, "id": number} for number, point in enumerate(points)]
        browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
        browser.settle()


def view(browser):
    return value(browser, "[timeline.from, timeline.to]")


def details(browser):
    text = browser.one(".timeline-details").get_property("textContent")
    assert not re.search(r"undefined|NaN|null", text), text
    return text


def lacks(browser):
    return " ".join(browser.texts("#timeline > .lacks"))


def assert_whole_range_is_the_flame_graph(browser):
    browser.execute_script("timeline.select({start: 0, end: timeline.run.end})")
    ranged = value(browser, "timeline.graph.range.self")
    for weight in value(browser, "DATA.flame.weights"):
        if weight["name"] != "bytes":
            assert ranged[weight["name"]] == pytest.approx(weight["self"], abs=2), weight["name"]
    browser.execute_script("timeline.select(null)")


def test_the_timeline_adds_up_to_the_report(browser, stalling):
    open_timeline(browser, stalling.files["html"])
    (device,) = stalling["devices"]
    busy = 'timeline.run.busyShare(timeline.run.tracksOf("device")[0], 0, Infinity)'
    assert value(browser, busy) == pytest.approx(device["busy_share"], abs=1e-7)

    slices = value(
        browser,
        """timeline.run.slices.map(({kind, name, own}) =>
            [kind, own, kind === "idle" && DATA.timeline.causes[name].kind])""",
    )
    sums, causes, reported = Counter(), Counter(), Counter()
    for kind, own_ns, cause in slices:
        sums[kind] += own_ns
        causes[cause] += own_ns
    for cause in device["idle"]:
        reported[cause["kind"]] += cause["total_ns"]
    # Samples divide the other kinds, and do so gap by gap here.
    for kind in ("wait", "runnable", "launch", "queued", "synchronisation", "end"):
        assert causes[kind] == reported[kind], kind
    assert sums["idle"] == sum(reported.values())
    assert sums["call"] == sum(row["self_ns"] for row in stalling["operations"])
    split = [stalling["split"][name] for name in ("cpu_ns", "runnable_ns", "blocked_ns")]
    assert [sums["running"], sums["runnable"], sums["blocked"]] == split
    assert_whole_range_is_the_flame_graph(browser)
    assert lacks(browser) == "" and browser.complaints() == []


def test_a_recording_gives_the_same_timeline(stalling, tmp_path):
    def timeline_of(page):
        return json.loads(re.search(r'json">(.*?)</script>', page.read_text(), re.S)[1])["timeline"]

    assert run("report", stalling.files["kprof"], "-o", tmp_path / "run.html").returncode == 0
    assert timeline_of(tmp_path / "run.html") == timeline_of(stalling.files["html"])


def test_a_click_explains_a_gap_and_a_slow_call(browser, stalling):
    open_timeline(browser, stalling.files["html"])
    drag(browser, spot(browser, "timeline.longestGaps()[0]"))
    assert re.search(r"^Idle for .*Ended bybump", details(browser))
    assert re.search(r"4\d\d ms: blocked on sleep inside load.*← stall← load", details(browser))
    assert re.search(r"running on the CPU inside load.*\(estimated\).*decode", details(browser))
    assert "divided by its own CPU samples" in details(browser)

    drag(browser, spot(browser, SLOW_LOAD))
    assert re.search(r"^load .*Tags.*round=5", details(browser))
    assert "file=</script><b>x" in details(browser)
    assert re.search(r"Waits4\d\d ms on sleep.*← stall.*CPU samples.*decode", details(browser))
    assert re.search(r"Callers.*← main", details(browser))
    assert "goroutines" not in details(browser)
    assert browser.one("#timeline .tooltip b").text == "load"
    assert browser.complaints() == []


def test_arrows_lead_from_each_launch_to_its_execution(browser, stalling):
    open_timeline(browser, stalling.files["html"])
    arrows = value(
        browser,
        """timeline.arrows.map((to) => [timeline.words.title(to.partner), timeline.words.title(to),
            to.start - to.enqueued])""",
    )
    kernels = [queued_ns for call, _, queued_ns in arrows if call == "launch bump"]
    assert Counter((call, execution) for call, execution, _ in arrows) == {
        ("launch bump", "bump"): 9,
        ("clEnqueueReadBuffer", "clEnqueueReadBuffer"): 9,
    }
    assert sum(kernels) == stalling.row("bump")["queued"]["total_ns"]


def test_a_range_filters_the_flame_graph(browser, stalling):
    open_timeline(browser, stalling.files["html"])
    start, end = value(browser, f"[{SLOW_LOAD}.start, {SLOW_LOAD}.end]")
    quarter = (end - start) / 4
    drag(browser, spot(browser, time=start + quarter), spot(browser, time=end - quarter))
    selected = value(browser, "timeline.range.end - timeline.range.start")
    assert selected == pytest.approx(2 * quarter, rel=0.05)
    assert browser.execute_script(WEIGHT, "[all]", "time") == pytest.approx(selected)
    assert browser.execute_script(WEIGHT, "bump", "time") == 0
    assert re.fullmatch(r"\D*[\d.]+ m?s to [\d.]+ m?s", browser.one("#flame .range").text)
    assert "busy 0.0%" in details(browser)

    browser.one("#flame .lift").click()
    assert not browser.one(".timeline-details").is_displayed()
    assert browser.execute_script(WEIGHT, "bump", "time") > 0
    assert browser.complaints() == []


def test_mouse_and_keys_zoom_and_pan(browser, stalling):
    open_timeline(browser, stalling.files["html"])
    _, end = view(browser)
    wheel = {"type": "mouseWheel", "deltaX": 0, "deltaY": -100, "modifiers": CTRL}
    at = spot(browser, time=end / 2)
    browser.execute_cdp_cmd("Input.dispatchMouseEvent", {**wheel, **at})
    assert spot(browser, time=end / 2)["x"] == pytest.approx(at["x"], abs=1)
    first, last = view(browser)
    assert last - first < 0.7 * end

    in_lanes = {"x": at["x"], "y": at["y"] + 30}
    drag(browser, in_lanes, {**in_lanes, "x": at["x"] + 50})
    assert spot(browser, time=end / 2)["x"] == pytest.approx(at["x"] + 50, abs=2)
    drag(browser, in_lanes, {**in_lanes, "x": at["x"] + 50}, modifiers=SHIFT)
    assert "selected" in details(browser)

    canvas = browser.one("#timeline canvas")
    canvas.send_keys(Keys.ESCAPE, "0", "+", Keys.ARROW_RIGHT)
    assert view(browser) == pytest.approx([0.35 * end, 0.85 * end])
    canvas.send_keys(Keys.ENTER)
    assert value(browser, "timeline.range.start") == pytest.approx(0.35 * end)
    canvas.send_keys("n")
    assert details(browser).startswith("Idle for")
    assert browser.complaints() == []


def test_fingers_zoom_pan_and_pick_in_a_narrow_window(browser, stalling):
    phone = {"width": 640, "height": 900, "deviceScaleFactor": 2, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    try:
        open_timeline(browser, stalling.files["html"])
        _, end = view(browser)
        middle = spot(browser, time=end / 2)

        def fingers(*offsets):
            return [{"x": middle["x"] + offset, "y": middle["y"] + 30} for offset in offsets]

        touch(browser, fingers(-50, 50), fingers(-100, 100))
        assert view(browser) == pytest.approx([end / 4, 3 * end / 4], rel=0.02)
        touch(browser, fingers(0), fingers(60))
        assert spot(browser, time=end / 2)["x"] == pytest.approx(middle["x"] + 60, abs=2)
        browser.execute_script("timeline.look(0, Infinity)")
        tapped = [spot(browser, SLOW_LOAD)]
        touch(browser, tapped, tapped)
        assert "round=5" in details(browser)
        assert value(browser, "timeline.node.scrollWidth <= timeline.node.clientWidth")
    finally:
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_links_lead_to_the_longest_gap_and_to_a_slowest_call(browser, stalling):
    browser.open(stalling.files["html"])
    browser.execute_script("timeline.showLongestGap()")
    assert "blocked on sleep inside load" in details(browser)
    call = next(call for call in stalling["slowest_calls"] if call["name"] == "load")
    start, end = call["start_ns"], call["start_ns"] + call["duration_ns"]
    browser.execute_script("timeline.show(...arguments)", start, end)
    first, last = view(browser)
    assert first <= start and end <= last and "round=5" in details(browser)


def test_go_to_leads_to_the_longest_wait_in_a_place(browser, stalling):
    open_timeline(browser, stalling.files["html"])
    (wait,) = [text for text in browser.texts("#timeline option") if "· sleep · stall" in text]
    browser.with_text("#timeline option", wait).click()
    assert re.search(r"^Blocked on sleep 4\d\d ms in stall", details(browser))


def test_a_sum_of_brief_waits_is_not_one_wait(browser, tmp_path):
    command = [build("waits/threads.c"), "flood", 100]
    trace_attached(["--wall", "-o", tmp_path / "run.html"], command)
    open_timeline(browser, tmp_path / "run.html")
    panel = browser.execute_script(
        """const sum = timeline.run.slices.find((one) => one.kind === "blocked" && isSpread(one));
        const half = { start: sum.start, end: (sum.start + sum.end) / 2 };
        return timeline.words.waitsPanel(timeline.run.trackOf(sum), half).textContent"""
    )
    assert re.search(r"about .* with brief waits added up", panel) and "times" not in panel


def test_another_goroutines_call_is_not_said_to_be_inside(browser, tmp_path):
    options = ["-f", "main.outer", "-f", "main.other", "-o", tmp_path / "run.html"]
    trace_command(options, [build("pictures/beside.go")])
    open_timeline(browser, tmp_path / "run.html")
    browser.execute_script(f"timeline.pick({SLOWEST}[0])")
    assert re.search(r"goroutines.*on its thread meanwhile.*main\.other", details(browser))
    assert "inside it" not in details(browser)


def test_zooming_in_leaves_the_threads_that_were_there(browser, tmp_path):
    with Target(build("waits/threads.c"), "churn", 30) as target:
        with Tracer("-p", target.pid, "-f", "nap", "-o", tmp_path / "run.html") as tracer:
            target.go()
            assert target.read_line() == "done"
            tracer.stop()
    open_timeline(browser, tmp_path / "run.html")
    assert "threads 1–10 of 30," in browser.one(".timeline-pager").text
    shown = browser.execute_script(
        f"""const call = {SLOWEST}.at(-1);
        timeline.look(call.start, call.end);
        return timeline.groups.map(({{ track }}) => track === timeline.run.trackOf(call))"""
    )
    assert shown == [True] and "in view" in browser.one(".timeline-pager").text
    browser.execute_script("timeline.look(0, Infinity)")
    assert value(browser, "timeline.groups.length") == 10


def test_a_long_run_keeps_its_slow_call_and_says_what_it_left_out(browser, tmp_path):
    options = ["-f", "work", "--max-overhead", 0, "--buffer", 64, "-o", tmp_path / "run.html"]
    calls = trace_attached(options, [build("pictures/halves.c")]).count("work")
    open_timeline(browser, tmp_path / "run.html")
    left_out = re.search(r"too long to keep whole.*: ([\d,]+) calls\.$", lacks(browser))
    kept = value(browser, "timeline.run.slices.length")
    assert int(left_out[1].replace(",", "")) + kept == calls == 160_001
    assert_whole_range_is_the_flame_graph(browser)
    assert value(browser, "timeline.places[0].group").endswith("of those drawn")

    start, end = value(browser, f"[{SLOWEST}[0].start, {SLOWEST}[0].end]")
    assert value(browser, f"timeline.run.stretches.within({start}, {end}).length") == 1
    browser.execute_script("timeline.select({start: 0, end: arguments[0]})", (start + end) // 2)
    assert browser.execute_script(WEIGHT, "first_half", "calls") == pytest.approx(80_000)
    assert browser.execute_script(WEIGHT, "second_half", "calls") == 0
    cell = value(browser, "timeline.run.stackCells.all[0]")
    browser.execute_script("timeline.select({start: 0, end: arguments[0]})", cell["end"] - 1)
    assert "estimated" in browser.one("#flame .range").text
    assert browser.complaints() == []


def test_calls_without_times_are_marked_and_not_drawn(browser, tmp_path):
    options = ["-f", "work", "--max-overhead", 0, "-o", tmp_path / "run.html"]
    report = trace_with_full_ring(options, [build("pictures/halves.c")])
    summed = report["lost"]["events"]
    open_timeline(browser, tmp_path / "run.html")
    assert f"{summed:,} calls came as sums without times" in lacks(browser)
    assert value(browser, "timeline.run.slices.length") == report.count("work") - summed
    mark = spot(browser, time=value(browser, "timeline.run.notices.all[0].start"))
    drag(browser, {"x": mark["x"] - 2, "y": mark["y"] + 22})
    assert "of work, reported here as a sum" in details(browser)
    browser.one("#timeline canvas").send_keys(Keys.ENTER)
    assert "without the calls that came as sums" in browser.one("#flame .range").text
    for kind, words in [("lost", "lost events"), ("dropped", "lacked probes")]:
        browser.execute_script(f"timeline.run.notices.all[0].kind = '{kind}'")
        browser.one("#timeline canvas").send_keys(Keys.ENTER)
        assert words in browser.one("#flame .range").text


def test_a_pause_is_neither_idle_nor_busy(browser, tmp_path):
    command = build("pictures/stalling.c", "-lOpenCL")
    with Target(command, env=on_runtime(OPENCL_LAYERS=str(LAYER))) as target:
        with Tracer("-p", target.pid, "-o", tmp_path / "run.html") as tracer:
            for word in ("paused", "resumed"):
                tracer.process.send_signal(signal.SIGUSR1)
                tracer.wait_for(word)
            target.finish()
            report = tracer.wait()
    open_timeline(browser, tmp_path / "run.html")
    assert value(browser, "timeline.run.untraced.total(0, Infinity)") == report["paused_ns"] > 0
    busy = 'timeline.run.busyShare(timeline.run.tracksOf("device")[0], 0, Infinity)'
    assert value(browser, busy) == pytest.approx(report["devices"][0]["busy_share"], abs=1e-7)


def test_a_launch_without_device_time_says_so(browser, tmp_path):
    options = ["-o", tmp_path / "run.html"]
    trace_attached(options, [program("plain_loop")], env=on_runtime(runtime_double()))
    open_timeline(browser, tmp_path / "run.html")
    assert re.search(r"Only the time to queue the work is known of .*bump", lacks(browser))
    assert value(browser, "timeline.run.tracks.every(({kind}) => kind === 'thread')")
    launch = f"{SLOWEST}.find((call) => timeline.words.isLaunch(call))"
    browser.execute_script(f"timeline.show({launch}.start, {launch}.end)")
    assert "to queue the work" in details(browser) and "is not known" in details(browser)


def test_sums_of_only_slow_are_spread_and_say_so(browser, stalling, tmp_path):
    small, page = tmp_path / "small.kprof", tmp_path / "run.html"
    assert run("report", stalling.files["kprof"], "--only-slow", "-o", small).returncode == 0
    assert run("report", small, "-o", page, "-o", tmp_path / "run.trace.json").returncode == 0
    assert "[sample" not in (tmp_path / "run.trace.json").read_text()
    open_timeline(browser, page)
    assert "only calls of over 100 ms singly" in lacks(browser)
    assert value(browser, "timeline.run.slices.every(({kind}) => !/run|blocked|sample/.test(kind))")
    assert_whole_range_is_the_flame_graph(browser)
    drag(browser, spot(browser, SLOW_LOAD))
    assert re.search(r"round=5.*Waits4\d\d ms on sleep.*← stall", details(browser))
    assert browser.complaints() == []


def test_everything_in_merged_recordings_can_be_described(browser, tmp_path):
    recordings = [FIXTURES / "recordings" / f"version{number}.kprof" for number in (3, 5)]
    assert run("report", *recordings, "-o", tmp_path / "run.html").returncode == 0
    open_timeline(browser, tmp_path / "run.html")
    texts = browser.execute_script(
        """const { slices, tracks } = timeline.run;
        const all = [...slices.filter(({ kind }) => !/idle|sample/.test(kind)),
            ...tracks.flatMap(({ gaps }) => gaps.all)];
        const kinds = new Map(all.map((one) => [`${one.kind} ${one.name} ${one.track}`, one]));
        return [...kinds.values()]
            .map((one) => (timeline.pick(one), timeline.details.textContent))"""
    )
    assert len(texts) > 50 and not re.search(r"undefined|NaN|null", " ".join(texts))
    assert re.fullmatch(r"‹threads \d+–\d+ of \d+.*›", browser.texts(".timeline-pager")[0])
    assert_whole_range_is_the_flame_graph(browser)
    assert browser.complaints() == []


def test_perfetto_imports_calls_samples_waits_and_arrows(stalling):
    found = ask_perfetto(
        stalling.files["trace.json"],
        complaints="select name, value from stats where value > 0 and severity != 'info'",
        slices="select category, count(*), sum(dur) from slice group by 1",
        arrows="""select a.name, b.name, count(*) from flow
            join slice a on a.id = slice_out join slice b on b.id = slice_in
            where b.category = 'device' group by 1, 2 order by 1""",
        inside="""select s.category, extract_arg(s.arg_set_id, 'args.stack'), s.dur
            from slice s join slice p on p.id = s.parent_id
            where extract_arg(p.arg_set_id, 'args.tags') like '%round=5%'""",
    )
    slices = {category: (count, total_ns) for category, count, total_ns in found["slices"]}
    assert found["complaints"] == []
    assert slices["sample"] == (stalling["cpu"]["samples"], 0)
    assert slices["marker"] == (9, pytest.approx(stalling.row("load")["host"]["total_ns"], abs=9))
    assert found["arrows"] == [(name, name, 9) for name in ("bump", "clEnqueueReadBuffer")]
    inside = [(category, stack or "", ns) for category, stack, ns in found["inside"]]
    assert any(category == "sample" and "decode" in stack for category, stack, _ in inside)
    assert sum(ns for kind, stack, ns in inside if kind == "wait" and "stall" in stack) > 390e6
