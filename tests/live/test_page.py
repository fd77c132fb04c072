"""What a reader of the HTML page sees first, and whether its figures can be trusted."""

import math
import re
import struct
from contextlib import contextmanager

import pytest
from browser import Browser
from flame_page import point_at
from harness import FIXTURES, PYTHON, Target, Tracer, build, run, trace_attached, trace_command
from opencl_support import on_runtime, program, runtime_double
from page_tables import table
from selenium.webdriver import Keys

KERNEL = (
    "void at::native::vectorized_elementwise_kernel<4, at::native::%s, std::array<char*, 3ul> >"
)
LONG_NAMES = [
    KERNEL % "CUDAFunctor_add<float>",
    KERNEL % "CUDAFunctor_add<c10::Half>",
    KERNEL % "BinaryFunctor<float, float, at::native::binary_internal::MulFunctor<float> >",
    KERNEL % "BinaryFunctor<float, float, at::native::binary_internal::DivFunctor<float> >",
    "sm80_xmma_fprop_implicit_gemm_f16f16_f16f32_f32_nhwckrsc_nhwc_tilesize128x128x32_stage4_cudnn",
]
# What the canvases of a section write when they are painted again.
WRITTEN = """const pen = CanvasRenderingContext2D.prototype, { fillText } = pen, texts = [];
pen.fillText = (text) => texts.push(text);
eval(arguments[0]);
pen.fillText = fillText;
return texts"""
IS_IN_VIEW = """const box = document.querySelector(arguments[0]).getBoundingClientRect();
const there = document.elementFromPoint(box.left + box.width / 2, box.top + box.height / 2);
return document.querySelector(arguments[0]).contains(there)"""


@pytest.fixture(scope="module")
def browser():
    with Browser() as started:
        yield started


def page_of(folders, options, command, **target_options):
    page = folders.mktemp("page") / "run.html"
    outputs = ["-o", page, "-o", page.with_suffix(".kprof")]
    report = trace_attached([*options, *outputs], command, **target_options)
    report.page = page
    return report


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    return page_of(tmp_path_factory, ["--wall"], [PYTHON, FIXTURES / "pictures/pipeline.py"])


@pytest.fixture(scope="module")
def long_names(tmp_path_factory):
    return page_of(tmp_path_factory, ["-f", "quick"], [build("pictures/shop.c"), *LONG_NAMES])


@pytest.fixture(scope="module")
def dropped(tmp_path_factory):
    page = tmp_path_factory.mktemp("page") / "run.html"
    with Target(build("pictures/hot_child.c")) as target:
        outputs = ["-o", page, "-o", page.with_suffix(".kprof")]
        with Tracer("-p", target.pid, "-f", "step_*", "--heap", *outputs) as tracer:
            target.go()
            tracer.wait_for("dropped the probes")
            target.finish()
            report = tracer.wait()
    report.page = page
    return report


@contextmanager
def window_of(browser, width):
    metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    try:
        yield
    finally:
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def overflow(browser, selector):
    script = "const e = document.querySelector(arguments[0]); return e.scrollWidth - e.clientWidth"
    return browser.execute_script(script, selector)


def test_the_step_that_starves_the_device_comes_first(browser, pipeline):
    browser.open(pipeline.page)
    (device,) = pipeline["devices"]
    steady = device["steady"]
    idle_ns = steady["builds_ns"] + steady["other_idle_ns"]
    at_work = idle_ns / (idle_ns + steady["kernels_ns"] + steady["transfers_ns"])
    assert browser.one("#answer h2").text.startswith("Bound by the host")
    assert "idle in load" in browser.texts("#answer .split i")
    tip = browser.with_text("#answer .split i", "idle in load").get_dom_attribute("title")
    guesses = [c["steady_ns"] for c in device["idle"] if c["step"] == "load" and c["estimated"]]
    assert any(guesses) and tip.endswith(", estimated")
    assert browser.execute_script(IS_IN_VIEW, "#answer .split")
    assert {cause["step"] for cause in device["idle"] if cause.get("reason") == "sleep"} == {"load"}

    text = browser.execute_script("return document.querySelector('main').textContent")
    shares = re.findall(r"idle (?:for )?([\d.]+)%", text) + re.findall(r"([\d.]+)% idle", text)
    assert len(shares) >= 3
    assert set(shares) <= {f"{100 * share:.1f}" for share in (at_work, device["idle_share"])}
    assert browser.complaints() == []


def test_each_finding_leads_to_its_evidence(browser, pipeline):
    browser.open(pipeline.page)
    at = pipeline["finding_topics"].index("idle-device")
    path = re.fullmatch(r"/devices/0/idle/(\d+)", pipeline["finding_evidence"][at])
    cause = pipeline["devices"][0]["idle"][int(path[1])]
    assert all(pipeline["finding_evidence"])
    click = "document.querySelectorAll('#findings li')[arguments[0]].querySelector('a').click()"
    browser.execute_script(click, at)
    assert browser.one("#starving .found td").get_dom_attribute("title") == cause["cause"]
    assert browser.execute_script(IS_IN_VIEW, "#starving .found td")
    assert all(frame in browser.one("#starving .details").text for frame in cause["stack"])


def test_the_answer_leads_into_the_timeline(browser, pipeline):
    browser.open(pipeline.page)
    browser.with_text("#answer > .evidence a", "The longest gap").click()
    browser.settle()
    assert browser.execute_script(IS_IN_VIEW, "#timeline canvas")
    assert "Idle for" in browser.texts(".timeline-details")[0]
    gap = "const [{ start, end }] = timeline.longestGaps(); return [start, end]"
    start, end = browser.execute_script(gap)
    first, last = browser.execute_script("return [timeline.from, timeline.to]")
    assert first <= start < end <= last < first + 3 * (end - start) and end - start >= 30e6

    follow = """evidenceLinks(DATA.report, arguments[0]).lastChild.click();
        return [timeline.from, timeline.to, timeline.details.textContent]"""
    call = pipeline["slowest_calls"][0]
    length = call["duration_ns"] or call["device_ns"]
    first, last, details = browser.execute_script(follow, "/slowest_calls/0")
    assert first <= call["start_ns"] <= last - length and last - first < 3 * length
    assert call["name"] in details

    (device,) = pipeline["devices"]
    at = [cause["steady_ns"] for cause in device["idle"]].index(0)
    first, last, _ = browser.execute_script(follow, f"/devices/0/idle/{at}")
    assert first == 0 and last >= device["steady"]["start_ns"]
    assert browser.complaints() == []


def test_a_python_program_has_python_callers_and_tables(browser, pipeline):
    browser.open(pipeline.page)
    lines = zip(pipeline["slowest_calls"], browser.texts("#slowest td:nth-child(2)"), strict=True)
    callers = [text for call, text in lines if call["name"].startswith(("clEnqueue", "twice"))]
    assert callers and all("compute (pipeline.py:" in text for text in callers), callers
    assert not any("+0x" in text for text in callers)
    assert "JSONDecoder.raw_decode" in table(browser, "python")


def test_all_that_rests_on_a_dropped_probe_is_marked(browser, dropped):
    browser.open(dropped.page)
    hot, outer = dropped.row("step_hot"), dropped.row("step_outer")
    assert hot["partial"] and dropped["summary"]["partial"] and not outer["partial"]
    assert hot["host"]["total_ns"] / dropped["duration_ns"] <= hot["covered_share"] < 1
    assert outer["self_includes_partial"] and not dropped.row("step_quiet")["self_includes_partial"]
    cover = f"at most {math.ceil(1000 * hot['covered_share']) / 10:.1f}% of the run"
    for part in ("#operations", "#tree", ".tiles", "#summary", "#flame", "#slowest"):
        assert cover in browser.one(part).text, part
    tree = table(browser, "tree")
    assert tree["step_hot"]["Calls"] == f"≥ {hot['count']:,}"
    assert tree["step_outer"]["Self"].startswith("≤ ") and tree["step_quiet"]["Self"][0].isdigit()
    assert "lost their probes" in table(browser, "memory")["step_outer"]["Where"]
    assert browser.complaints() == []


def test_the_call_tree_sorts_children_under_their_parent(browser, dropped):
    browser.open(dropped.page)
    browser.with_text("#tree th button", "Name").click()
    assert list(table(browser, "tree")) == ["step_outer", "step_hot", "step_quiet"]
    browser.with_text("#tree th button", "Name").click()
    assert list(table(browser, "tree")) == ["step_quiet", "step_outer", "step_hot"]


def test_the_filter_trims_explains_and_clears_alone(browser, dropped):
    browser.open(dropped.page)
    browser.execute_script("addEventListener('keydown', (event) => (window.heard = event.key))")
    box = browser.one("#operations input")
    box.send_keys("hot ")
    assert list(table(browser, "operations")) == ["step_hot"]
    box.send_keys("x")
    assert browser.one("#operations .nothing").text == "No row matches."
    box.send_keys(Keys.ESCAPE)
    assert len(table(browser, "operations")) == 3 and box.get_property("value") == ""
    assert browser.execute_script("return window.heard") == "x"


def test_a_histogram_of_even_ratios_is_flat(browser, dropped):
    """Its bars are of unequal widths, as the buckets make them on either side of a power of two."""
    edges = [960, 976, 992, 1008, 1024, 1056, 1088, 1120]
    counts = [round(1e6 * math.log(high / low)) for low, high in zip(edges, edges[1:])]
    browser.open(dropped.page)
    draw = "return histogramChart(arguments[0], 'red').querySelector('path').getAttribute('d')"
    path = browser.execute_script(draw, {"counts": counts, "edges_ns": edges})
    heights = [float(height) for height in re.findall(r"v([\d.]+)", path)]
    assert heights == pytest.approx([100] * len(counts), abs=0.1)


def test_long_names_can_be_told_apart_and_leave_room(browser, long_names):
    browser.open(long_names.page)
    rows = table(browser, "operations")
    shown = [rows[name]["Name"] for name in LONG_NAMES]
    for text, word in zip(shown, ["float", "Half", "MulFunctor", "DivFunctor", "stage4_cudnn"]):
        assert word in text and "at::" not in text
    assert len(set(shown)) == len(shown)
    assert overflow(browser, "#operations .scroller") == 0
    browser.one("#operations input").send_keys("binary_internal::div")
    browser.one("#operations td").click()
    assert LONG_NAMES[3] in browser.texts("#operations dd")


def test_boxes_have_short_names_and_tooltips_whole_ones(browser, long_names):
    browser.open(long_names.page)
    paint_slice = """const { start, end } = timeline.run.slices.find(
        (slice) => timeline.words.title(slice).includes("DivFunctor"));
        timeline.look(start, end);
        new TimelinePicture(timeline).paint()"""
    short = table(browser, "operations")[LONG_NAMES[3]]["Name"]
    assert short in browser.execute_script(WRITTEN, paint_slice)

    with window_of(browser, 640):
        browser.one("#flame input[type=search]").send_keys("binary_internal::div", Keys.ENTER)
        texts = browser.execute_script(WRITTEN, "timeline.graph.draw()")
        assert texts[-1] == short
        assert point_at(browser, 0.5, len(texts) - 1)[0] == LONG_NAMES[3]
    narrow = browser.execute_script("return arguments[0].map((n) => squeezed(n, 110))", LONG_NAMES)
    assert narrow[2:4] == ["vect…MulFunctor", "vect…DivFunctor"] and len(set(narrow)) == 5


def test_short_names_keep_what_tells_and_leave_other_text_alone(browser, long_names):
    query = "SELECT id, price::numeric FROM products WHERE category = 7 ORDER BY price LIMIT 20"
    method = "torch::autograd::generated::details::%s::apply_with_saved_variables"
    in_lambda = "at::native::(anonymous namespace)::launch_vectorized(int) const::{lambda()#1}::"
    expected = {
        query: query,
        method % "AddBackward0": "AddBackward0::apply_with_saved_variables",
        method % "MulBackward0"
        + " [variant 2]": "MulBackward0::apply_with_saved_variables [variant 2]",
        in_lambda + "operator()": "launch_vectorized::{lambda#1}::operator(int)()()",
    }
    many = [KERNEL % f"Functor{number}<float>" for number in range(20_000)]
    browser.open(long_names.page)
    script = "learnNames(arguments[0]); return arguments[0].map((name) => shortened(`in ${name}.`))"
    found = browser.execute_script(script, [*expected, *many])
    assert found[: len(expected)] == [f"in {short}." for short in expected.values()]
    assert all(f"Functor{n}…" in text for n, text in enumerate(found[len(expected) :]))


def compared_with_itself(report, folder):
    recording = report.page.with_suffix(".kprof")
    assert run("diff", recording, recording, "-o", folder / "diff.html").returncode == 0
    return folder / "diff.html"


def test_a_comparison_has_short_names_beside_its_figures(browser, long_names, tmp_path):
    with window_of(browser, 640):
        browser.open(compared_with_itself(long_names, tmp_path))
        shown = table(browser, "host-time")[LONG_NAMES[3]]["Name"]
        assert "DivFunctor" in shown and "at::" not in shown
        assert overflow(browser, "html") <= 0 < overflow(browser, "#host-time .scroller")
        browser.one("#host-time input").send_keys("binary_internal::div")
        assert list(table(browser, "host-time")) == [LONG_NAMES[3]]
        browser.one("#host-time input").send_keys(Keys.ESCAPE, "quick")
        scroll = "arguments[0].scrollIntoView({block: 'center'}); arguments[0].scrollLeft = 1e4"
        browser.execute_script(scroll, browser.one("#host-time .scroller"))
        assert browser.execute_script(IS_IN_VIEW, "#host-time td")
        assert browser.execute_script(IS_IN_VIEW, "#host-time td:last-child")
    assert browser.complaints() == []


def test_a_comparisons_notes_have_room_beside_short_names(browser, dropped, tmp_path):
    with window_of(browser, 640):
        browser.open(compared_with_itself(dropped, tmp_path))
        assert browser.one("#host-time .note").size["width"] >= 200


def test_names_stay_beside_their_figures_in_a_narrow_window(browser, long_names):
    with window_of(browser, 640):
        browser.open(long_names.page)
        assert overflow(browser, "html") <= 0 < overflow(browser, "#operations .scroller")
        browser.with_text("#operations th button", "Host self").click()
        browser.execute_script("document.querySelector('#operations').scrollIntoView()")
        assert browser.execute_script(IS_IN_VIEW, "#operations th[aria-sort]")
        assert browser.execute_script(IS_IN_VIEW, "#operations td")


def save_peaks(path, device, *rates):
    """As `peak` would, but at once: a GVariant of the type in user/peak/saved.c."""

    def padded(text):
        return text.ljust(len(text) // 8 * 8 + 8, b"\0")

    tag, name = b"kprof-bpf peaks 1", device.encode()
    entry = padded(name) + struct.pack("4dB", *rates, len(name) + 1)
    path.write_bytes(padded(tag) + entry + bytes([len(entry), len(tag) + 1]))


def test_a_point_lies_where_its_figures_say_under_the_roofs(browser, tmp_path):
    """Under a shim: -p cannot name the device, or find its peaks, once the program has ended."""
    options = ["--flops", "bump=3*items", "--read-bytes", "bump=4*items"]
    options += ["-o", tmp_path / "run.html"]
    environment = on_runtime(KPROF_PEAKS=str(tmp_path / "peaks"))

    def trace():
        return trace_command(options, [program("plain_loop")], input="\n", env=environment)

    save_peaks(tmp_path / "peaks", trace()["devices"][0]["name"], 1, 2, 50, 400)
    row = trace().row("bump")
    browser.open(tmp_path / "run.html")
    numbers = r"-?[\d.]+"
    x, y = map(float, re.findall(numbers, browser.one(".point").get_dom_attribute("transform")))
    roof = browser.one(".roof").get_dom_attribute("d")
    x0, y0, x1, y1, _ = map(float, re.findall(numbers, roof))
    rules = [rule.get_dom_attribute("d") for rule in browser.find_elements("css selector", ".rule")]
    lower, upper, *_ = (float(re.findall(numbers, rule)[1]) for rule in rules if "H" in rule)
    compute = 10 ** ((y1 - y) / (lower - upper))
    memory = 10 ** ((y0 + (x - x0) * (y1 - y0) / (x1 - x0) - y) / (lower - upper))
    shares = (row["share_of_peak_gflops"], row["share_of_peak_gbps"])
    assert (compute, memory) == pytest.approx(shares, rel=1e-3)
    assert shares == pytest.approx((row["gflops"] / 400, row["gbps"] / 50), rel=1e-3)
    assert browser.texts(".peak") == ["50.0 GB/s", "400 GFLOP/s"]
    assert browser.complaints() == []


def test_enqueue_times_give_no_point_and_no_bound(browser, tmp_path_factory):
    formulas = ["--flops", "bump=items", "--read-bytes", "bump=4*items"]
    environment = on_runtime(runtime_double())
    browser.open(page_of(tmp_path_factory, formulas, [program("plain_loop")], env=environment).page)
    assert "not timed on the device" in browser.one("#answer h2").text
    assert "bump: not drawn, as only enqueue times are known" in browser.one("#roofline").text
    assert browser.texts(".point") == browser.complaints() == []
