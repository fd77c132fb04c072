"""The page, SVG, pprof and CSV of real runs, each read by a program that people read it with."""

import csv
import json
import re
import signal
import subprocess
from xml.etree import ElementTree

import pytest
from browser import Browser
from flame_page import flame_rows, point_at
from harness import (
    FIXTURES,
    PYTHON,
    Report,
    Target,
    Tracer,
    build,
    run,
    trace_attached,
    trace_command,
)
from page_tables import table
from selenium.webdriver import Keys

SVG = "{http://www.w3.org/2000/svg}"
WAITS = FIXTURES / "recordings" / "version5.kprof"
# What the target calls its markers, and how an output shows that.
HOSTILE = {
    b'say "hi", it\'s': 'say "hi", it\'s',
    b"two\nlines": "two\\x0alines",
    b"a;b": "a;b",
    b"</script><script>window.hacked=1</script>": "</script><script>window.hacked=1</script>",
    b"<!--<script> ]]> &amp; {{script}}": "<!--<script> ]]> &amp; {{script}}",
    b"<img src=x onerror=window.hacked=1>": "<img src=x onerror=window.hacked=1>",
    b"=1+1": "=1+1",
    b"bad\xff\xfebytes": "bad\ufffd\ufffdbytes",
}


def output_files(folder, endings):
    """The files by ending, and the options that ask for them."""
    files = {ending: folder / f"run.{ending}" for ending in endings.split()}
    return files, [word for path in files.values() for word in ("-o", path)]


def record(folders, options, command, endings):
    """The JSON report, whose `files` are the other outputs of the same run."""
    files, outputs = output_files(folders.mktemp("outputs"), endings)
    report = trace_attached([*options, *outputs], command)
    report.files = files
    return report


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    names = [name.decode(errors="surrogateescape") for name in HOSTILE]
    return record(
        tmp_path_factory,
        ["-f", "slow", "-f", "quick", "-f", "<b>missing"],
        [build("pictures/shop.c"), *names],
        "html svg csv pb.gz folded trace.json",
    )


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    return record(tmp_path_factory, [], [PYTHON, FIXTURES / "pictures/copies.py"], "html csv pb.gz")


@pytest.fixture(scope="module")
def merged(tmp_path_factory):
    """The outputs of several recordings together. With `waits`, they fill every table."""
    folder = tmp_path_factory.mktemp("merged")
    gpu, python, markers = (folder / f"{name}.kprof" for name in ("gpu", "python", "markers"))
    trace_command(["--heap", "-o", gpu], [build("recordings/everything.c", "-lOpenCL")])
    trace_attached(["--cpu", "-o", python], [PYTHON, FIXTURES / "stacks/spin.py"])
    trace_attached(["--heap", "-o", markers], [build("pictures/everything.c")])
    files, outputs = output_files(folder, "html csv json")
    options = ["--detailed", "--by", "process,thread,device,shape,tag", *outputs]
    result = run("report", gpu, python, markers, WAITS, *options)
    assert result.returncode == 0, result.stderr
    return {**files, "text": result.stdout}


@pytest.fixture(scope="module")
def waits(tmp_path_factory):
    """A slow call for each cause, and a deadlock beside an idle pool."""
    files, outputs = output_files(tmp_path_factory.mktemp("waits"), "json html pb.gz trace.json")
    result = run("report", WAITS, "--weight", "wall", "--detailed", *outputs)
    assert result.returncode == 0, result.stderr
    report = Report(json.loads(files["json"].read_text()))
    report.files, report.text = files, result.stdout
    return report


@pytest.fixture(scope="module")
def browser():
    with Browser() as started:
        yield started


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return {row["name"]: row for row in csv.DictReader(file, strict=True)}


def test_csv_has_the_figures_of_the_report(shop):
    rows = read_csv(shop.files["csv"])
    assert (rows["slow"]["count"], rows["quick"]["count"]) == ("20", "300")
    for figure, value in shop.row("slow")["host"].items():
        assert float(rows["slow"][f"host_{figure}"]) == pytest.approx(value, abs=1), figure
    assert rows["slow"]["device_total_ns"] == rows["slow"]["gbps"] == ""


def test_csv_has_every_scalar_that_json_has_for_an_operation(merged):
    operations = json.loads(merged["json"].read_text())["operations"]
    with merged["csv"].open(newline="", encoding="utf-8") as file:
        lines = list(csv.DictReader(file, strict=True))
    groups = {name for row in operations for name, value in row.items() if type(value) is dict}
    assert groups >= {"host", "device", "queued", "heap", "split"}
    for row, line in zip(operations, lines, strict=True):
        scalars = {name: row[name] for name in row.keys() - groups - {"samples"}}
        # The target names its counters, so they are no columns.
        for group in groups - {"counters"}:
            scalars |= {f"{group}_{name}": value for name, value in (row[group] or {}).items()}
        for name, value in scalars.items():
            if type(value) in (int, float):
                assert float(line[name]) == pytest.approx(value, rel=1e-14), name
            else:
                assert line[name] == (json.dumps(value) if type(value) is bool else value or "")


def test_csv_keeps_its_first_columns_in_their_places(shop):
    statistics = "count total_ns min_ns max_ns mean_ns median_ns stddev_ns p95_ns p99_ns".split()
    first = [
        *"name object kind backend direction process hostname pid tid thread shape tags".split(),
        *"count unfinished errors partial ops_per_second self_ns".split(),
        *(f"{group}_{name}" for group in ("host", "device") for name in statistics),
        *"device_source bytes gbps at_least_gbps read_bytes write_bytes flops gflops".split(),
        *"heap_allocations heap_allocated_bytes caveats lost device_name heap_partial".split(),
        *"probe_per_call_ns mostly_probe_cost".split(),
    ]
    assert shop.files["csv"].read_text().startswith(",".join(first) + ",")


def test_csv_keeps_names_as_text_and_defuses_formulas(shop):
    expected = {"slow", "quick", "'=1+1", *HOSTILE.values()} - {"=1+1"}
    assert set(read_csv(shop.files["csv"])) == expected


def test_csv_has_device_time_and_bytes(copies):
    rows = read_csv(copies.files["csv"])
    write = rows["clEnqueueWriteBuffer"]
    assert (write["bytes"], write["direction"]) == ("10000000", "h2d")
    assert float(write["gbps"]) == pytest.approx(copies.row("clEnqueueWriteBuffer")["gbps"])
    assert int(rows["twice"]["device_total_ns"]) == copies.row("twice")["device"]["total_ns"]


def pprof(report, *options):
    command = ["go", "tool", "pprof", *options, report.files["pb.gz"]]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def pprof_top(report, sample_type, unit):
    """Each function's flat and cumulative weight."""
    text = pprof(report, "-top", "-nodefraction=0", f"-sample_index={sample_type}", f"-unit={unit}")
    lines = re.findall(r"^ *(\d+)\w* +\S+% +\S+% +(\d+)\w* +\S+% +(.*)$", text, re.MULTILINE)
    return {name: (int(flat), int(total)) for flat, total, name in lines}


def test_go_pprof_reads_calls_callers_time_and_names(shop):
    calls = pprof_top(shop, "calls", "count")
    assert calls["slow"] == (20, 20)
    assert calls["checkout"] == (0, 20)
    assert calls["browse"] == (0, 300)
    assert all(calls[name][0] == 1 for name in HOSTILE.values())
    assert pprof_top(shop, "host_time", "ns")["slow"][0] == shop.row("slow")["self_ns"]
    assert "Type: host_time" in pprof(shop, "-top")
    assert "<b>missing" in pprof(shop, "-comments")


def test_go_pprof_reads_device_time_and_bytes(copies):
    assert pprof_top(copies, "bytes", "B")["clEnqueueReadBuffer"][0] == 10_000_000
    device = pprof_top(copies, "device_time", "ns")
    assert device["twice"][0] == copies.row("twice")["device"]["total_ns"]


def test_go_pprof_reads_sampled_cpu_time(tmp_path_factory):
    command = [build("stacks/busy.c", "-fomit-frame-pointer"), 30]
    report = record(tmp_path_factory, ["--cpu"], command, "pb.gz folded")
    lines = [line.rsplit(" ", 1) for line in report.files["folded"].read_text().splitlines()]
    sampled_ns = sum(int(ns) for stack, ns in lines if "in_user_code" in stack.split(";"))
    assert pprof_top(report, "cpu", "ns")["in_user_code"][1] == sampled_ns > 0
    assert "Type: cpu" in pprof(report, "-top")


def test_go_pprof_reads_waits_and_their_labels(waits, shop):
    def total(*options):
        text = pprof(waits, "-top", "-nodefraction=0", "-unit=ns", *options)
        return int(re.search(r"accounting for (\d+)ns", text)[1])

    def blocked_ns(is_wanted):
        return sum(wait["total_ns"] for wait in waits["waits"] if is_wanted(wait))

    off_cpu_ns = waits["split"]["blocked_ns"] + waits["split"]["runnable_ns"]
    assert total("-sample_index=off_cpu") == off_cpu_ns
    assert total() == off_cpu_ns + total("-sample_index=cpu")
    assert total("-tagfocus=reason=pipe") == blocked_ns(lambda wait: wait["reason"] == "pipe")
    busy = total("-tagfocus=state=blocked", "-tagignore=idle=true")
    assert busy == blocked_ns(lambda wait: not wait["idle"]) < waits["split"]["blocked_ns"]
    raw = pprof(waits, "-raw")
    types = "calls/count host_time/nanoseconds device_time/nanoseconds bytes/bytes cpu/nanoseconds"
    assert f"{types} off_cpu/nanoseconds wall/nanoseconds[dflt]\n" in raw
    assert "_[k] " in raw and not re.search(r"^( +0)+:", raw, re.MULTILINE)
    assert "[runnable]" in raw and "off_cpu" not in pprof(shop, "-raw")


def test_speedscope_finds_the_waits_inside_their_calls(browser, waits):
    spans = browser.read_with_speedscope(waits.files["trace.json"])
    inside = [
        length
        for stack, length in spans
        if len(stack) == 2 and stack[0].startswith("handle") and stack[1].startswith("[blocked")
    ]
    blocked_us = waits.row("handle")["split"]["blocked_ns"] / 1000
    assert sum(inside) == pytest.approx(blocked_us, rel=1e-3)


@pytest.mark.parametrize("ending", ["folded", "pb.gz"])
def test_speedscope_reads_the_stacks(browser, shop, ending):
    spans = browser.read_with_speedscope(shop.files[ending])
    slow = [length for stack, length in spans if stack[-3:] == ["main", "checkout", "slow"]]
    assert slow == [shop.row("slow")["self_ns"]]
    names = set(HOSTILE.values())
    if ending == "folded":
        names = {name.replace(";", ":").replace("\ufffd", "?") for name in names}
    assert names <= {stack[-1] for stack, _ in spans}


def test_speedscope_reads_the_trace(browser, shop):
    names = [stack[-1] for stack, _ in browser.read_with_speedscope(shop.files["trace.json"])]
    assert sum(name.startswith("slow") for name in names) == 20
    assert all(any(name.startswith(shown) for name in names) for shown in HOSTILE.values())


def test_svg_is_xml_whose_boxes_have_true_widths(shop):
    root = ElementTree.parse(shop.files["svg"]).getroot()
    boxes = {box.find(f"{SVG}text").text: box for box in root.find(f"{SVG}svg")}
    share = shop.row("slow")["self_ns"] / sum(row["self_ns"] for row in shop["operations"])
    assert float(boxes["slow"].get("width")[:-1]) == pytest.approx(share * 100, abs=1e-4)
    assert boxes["slow"].get("x") == boxes["checkout"].get("x")
    assert int(boxes["slow"].get("y")) < int(boxes["checkout"].get("y"))
    assert set(HOSTILE.values()) <= set(boxes)
    assert any("<b>missing" in text for text in root.itertext())
    picture = subprocess.check_output(["rsvg-convert", shop.files["svg"]])
    assert picture.startswith(b"\x89PNG")


def test_svg_zooms_and_searches(browser, shop):
    browser.open(shop.files["svg"])
    box = browser.with_text("#boxes text", "checkout").find_element("xpath", "..")
    box.find_element("css selector", "rect").click()
    assert box.get_dom_attribute("width") == "100%"
    assert "a;b" in browser.texts("#boxes .hidden text")
    assert "slow" not in browser.texts("#boxes .hidden text")
    opacities = """return [...document.querySelectorAll(".caller, .caller text")]
        .flatMap((e) => [getComputedStyle(e).opacity, getComputedStyle(e).fillOpacity])"""
    assert set(browser.execute_script(opacities)) == {"1"}
    browser.one("#reset").click()
    assert browser.texts("#boxes .hidden") == [] and browser.texts("#reset") == [""]

    browser.one("#search").click()
    browser.switch_to.alert.send_keys("SLOW")
    browser.switch_to.alert.accept()
    assert browser.texts(".match text") == ["slow"]
    assert browser.execute_script("return window.hacked") is None
    assert browser.complaints() == []


def test_page_shows_names_and_warnings_as_text(browser, shop):
    browser.open(shop.files["html"])
    assert set(table(browser, "operations")) == {"slow", "quick", *HOSTILE.values()}
    for row in shop["operations"]:
        caveat = "mostly probe cost" if row["mostly_probe_cost_in"] == "total" else ""
        assert table(browser, "operations")[row["name"]]["Name"] == row["name"] + caveat
    assert any("<b>missing" in text for text in browser.texts("#warnings li"))
    assert browser.execute_script("return window.hacked") is None
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.complaints() == []


def test_page_sorts_filters_and_unfolds_its_table(browser, shop):
    browser.open(shop.files["html"])
    assert list(table(browser, "operations")) == [row["name"] for row in shop["operations"]]
    browser.with_text("#operations th button", "Calls").click()
    calls = [row["Calls"] for row in table(browser, "operations").values()]
    assert calls[:3] == ["300", "20", "1"]
    browser.with_text("#operations th button", "Calls").click()
    assert list(table(browser, "operations"))[-2:] == ["slow", "quick"]

    browser.one("#operations input").send_keys("QUI")
    assert list(table(browser, "operations")) == ["quick"]
    browser.one("#operations td").click()
    bars = browser.texts("#operations .details .slot title")
    assert sum(int(bar.rpartition(" ")[2]) for bar in bars) == 300
    assert browser.complaints() == []


def test_page_flame_graph_switches_zooms_and_searches(browser, shop):
    browser.open(shop.files["html"])
    assert browser.texts("#flame .switch button") == ["Time", "Calls"]
    browser.with_text("#flame .switch button", "Calls").click()
    deepest = flame_rows(browser) - 1
    total = 320 + len(HOSTILE)
    assert point_at(browser, 0.5, deepest) == ["quick", f"300 calls, {300 / total:.1%}"]
    assert point_at(browser, 0.96, deepest - 1, click=True)[0] == "checkout"
    assert point_at(browser, 0.5, deepest) == ["slow", f"20 calls, {20 / total:.1%}"]
    browser.one(".unzoom").click()
    assert point_at(browser, 0.5, deepest)[0] == "quick"

    browser.one("#flame input[type=search]").send_keys("</SCRIPT>", Keys.ENTER)
    assert "Matches: 1 call," in browser.one(".matched").text
    assert point_at(browser, 0.5, flame_rows(browser) - 1)[0].startswith("</script>")
    assert browser.complaints() == []


def test_page_shows_bandwidth_and_device_time(browser, copies):
    browser.open(copies.files["html"])
    assert table(browser, "bandwidth")["To device"]["Bytes"] == "10.0 MB"
    assert table(browser, "operations")["twice"]["Time on"].startswith("device")
    (device,) = copies["devices"]
    assert table(browser, "devices")[device["name"]]["Bound by"] == device["bound_by"]
    assert browser.texts("#starving .verdict") == [device["verdict"]]
    assert next(iter(table(browser, "starving"))) == device["idle"][0]["cause"]
    shown = table(browser, "operations")["twice"]["Share of device time"]
    share = copies.row("twice")["device_share"]
    assert float(shown.strip("<%")) == pytest.approx(share * 100, abs=0.11)
    rates = re.findall(r"To device: ([\d.]+)", " ".join(browser.texts("#bandwidth .slot title")))
    assert max(map(float, rates)) > 0
    browser.with_text("#flame .switch button", "Bytes").click()
    assert point_at(browser, 0.5, 0) == ["[all]", "20.0 MB, 100.0%"]
    assert browser.complaints() == []


def test_page_has_every_part_of_the_report(browser, tmp_path_factory):
    options = ["--heap", "--detailed", "--cpu"]
    report = record(tmp_path_factory, options, [build("pictures/everything.c")], "html")
    browser.open(report.files["html"])
    assert browser.texts("#findings .finding") == report["findings"] != []
    assert table(browser, "caches")["plans"]["Hit rate"] == "25.0%"
    assert table(browser, "rates")["multiply"]["FLOPs per byte"] == "1,000"
    assert "no roofs" in browser.one("#roofline").text and browser.texts(".roof") == []
    assert table(browser, "tree")["multiply"]["Counters per call"] == "rows 7"
    assert table(browser, "memory")["multiply"]["Allocated"] == "41.0 kB"
    assert report["cpu"]["functions"][0]["name"] in table(browser, "hot")
    browser.one("#slowest td").click()
    assert "main" in browser.one("#slowest .details").text
    assert set(table(browser, "recent")) == {"step", "multiply"}
    assert not re.search(r"\b(undefined|NaN|null)\b", browser.one("main").text)
    assert browser.complaints() == []


def test_page_explains_slow_calls_and_keeps_idle_waits_aside(browser, waits):
    browser.open(waits.files["html"])
    assert table(browser, "idle")["a lock or condition"]["Waits"] == "24"
    assert "without their idle waits" in table(browser, "threads")
    assert browser.texts("#flame .switch button") == ["Time", "Calls", "CPU", "Wait", "Wall"]
    browser.one("#flame input[type=search]").send_keys("await_work")
    assert browser.one(".matched").text == "No match in this view"
    assert "of idle waits" in browser.one("#flame .hint").text
    browser.one("#flame .choice").click()
    assert browser.one(".matched").text.startswith("Matches")

    browser.with_text("#slowest td", "a pipe").click()
    details = browser.one("#slowest .details").text
    assert re.search(r"typical call(.|\n)*on a pipe, ended by other \((.|\n)*← in_pipe", details)
    assert not re.search(r"\b(undefined|NaN|null)\b", browser.one("main").text)
    assert browser.complaints() == []


def test_page_joins_the_waits_that_the_text_joins(browser, tmp_path):
    """Two callers reach one sleep through more frames than a line shows."""
    script = """import time
def down(levels): return down(levels - 1) if levels else time.sleep(0.1)
def one(): down(8)
def other(): down(8)
one(), other(), other()"""
    files, outputs = output_files(tmp_path, "html txt")
    report = trace_command(["--wall", "--max-overhead", "0", *outputs], [PYTHON, "-c", script])
    assert sum(wait["reason"] == "sleep" for wait in report["waits"]) > 1
    [(count, total)] = re.findall(r"^sleep +(\d+) +(\S+ m?s)", files["txt"].read_text(), re.M)
    browser.open(files["html"])
    line = table(browser, "waits")["sleep"]
    assert (line["Waits"], line["Total"]) == (count, total) and count == "3"
    browser.with_text("#waits td", "sleep").click()
    details = browser.one("#waits .details").text
    assert "← other (" in details and "← one (" in details
    assert browser.complaints() == []


# The page's section for each table of the text report.
SECTIONS = {
    "Device time": "operations",
    "Device time, spread": "operations",
    "Host time": "operations",
    "Host time, spread": "operations",
    "Work": "rates",
    "Transfers": "transfers",
    "Bandwidth": "bandwidth",
    "Device": "devices",
    "Memory allocated while traced": "memory",
    "Heap by operation": "memory",
    "Caches": "caches",
    "Counters outside any scope": "counters",
    "Call tree": "tree",
    "On CPU in Python": "python",
    "On CPU by Python line": "lines",
    "On CPU": "hot",
    "On CPU in Linux": "linux",
    "With callees": "totals",
    "Threads": "threads",
    "Where the calls' time went": "splits",
    "Blocked on": "waits",
    "Idle, or stuck, on": "idle",
    "Slowest calls": "slowest",
    "Most recent calls": "recent",
}


def test_page_has_every_table_of_the_text_report(browser, merged, waits):
    titles = set()
    for page, text in [(waits.files["html"], waits.text), (merged["html"], merged["text"])]:
        browser.open(page)
        for block in text.split("\n\n")[1:]:
            title = re.sub(r", of [\d,]+ samples", "", re.split(r"  |\n", block)[0])
            if title in ("Summary", "Findings", "Warnings"):
                continue
            titles.add(title)
            rows = table(browser, SECTIONS[title])
            names = [name.lower().removesuffix(" memory") for name in rows]
            assert any(name[:20] in block.lower() for name in names), title
    assert titles == SECTIONS.keys()
    assert next(iter(table(browser, "python"))) == "spin"
    assert browser.complaints() == []


def test_page_unfolds_every_figure_of_a_row_with_its_meaning(browser, merged):
    browser.open(merged["html"])
    heading = browser.with_text("#operations th", "p99")
    assert heading.get_dom_attribute("title").startswith("99% took at most this long.\nWithin 1%")
    browser.one("#operations input").send_keys("scale")
    browser.one("#operations td").click()
    on_device, to_queue = browser.texts("#operations .details .faint")
    assert {"Total", "Min", "p95", "Std"} <= set(on_device.split()) & set(to_queue.split())
    assert browser.texts("#operations h3") == ["Time on the device", "Time to queue the work"]
    assert {"Waited in the queue", "Calls a second"} <= set(browser.texts("#operations dt[title]"))
    assert not re.search(r"\b(undefined|NaN|null)\b", browser.one("main").text)


def test_page_of_a_run_without_calls_says_so(browser, tmp_path_factory):
    report = record(tmp_path_factory, ["-f", "ready_and_wait"], [build("pictures/shop.c")], "html")
    browser.open(report.files["html"])
    assert "No calls" in browser.one("main").text
    assert browser.complaints() == []


def test_page_work_is_bounded_by_pixels_with_65536_stacks(browser, tmp_path_factory):
    report = record(tmp_path_factory, ["-f", "leaf"], [build("pictures/forest.c")], "html")
    browser.open(report.files["html"])
    browser.execute_script(
        """const pen = CanvasRenderingContext2D.prototype, fillRect = pen.fillRect;
        window.drawn = 0;
        pen.fillRect = function (...box) { window.drawn++; fillRect.apply(this, box); };"""
    )
    browser.with_text("#flame .switch button", "Calls").click()
    assert 0 < browser.execute_script("return window.drawn") < 5000
    browser.one("#flame input[type=search]").send_keys("leaf")
    assert "Matches: 65,536 calls" in browser.one(".matched").text
    boxes = "return JSON.parse(document.getElementById('data').textContent).flame.depths.length"
    assert browser.execute_script(boxes) > 2 * 50_000
    assert browser.complaints() == []


def test_every_output_tells_what_was_lost(browser, tmp_path):
    files, outputs = output_files(tmp_path, "html svg csv pb.gz")
    with Target(build("pictures/forest.c")) as target:
        with Tracer("-p", target.pid, "-f", "leaf", "--buffer", "1", *outputs) as tracer:
            tracer.process.send_signal(signal.SIGSTOP)
            target.finish()
            tracer.process.send_signal(signal.SIGCONT)
            report = tracer.wait()
    report.files = files
    loss = f"{report['lost']['events']:,} calls lost their detail"
    browser.open(files["html"])
    assert loss in browser.one("#warnings").text
    assert loss in files["svg"].read_text()
    assert loss in read_csv(files["csv"])["leaf"]["lost"]
    assert loss in pprof(report, "-comments")
    assert pprof_top(report, "calls", "count")["leaf"][0] == 65536
