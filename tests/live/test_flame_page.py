"""The page's flame graph, and the page of `diff`, in a browser."""

import json
from collections import Counter

import pytest
from browser import Browser
from flame_page import ROW_HEIGHT, painted, point_at
from harness import FIXTURES, PYTHON, Report, build, run, trace_attached, trace_command, wait_until
from selenium.webdriver import Keys

WAITS = FIXTURES / "recordings" / "version5.kprof"
SEARCH = "#flame input[type=search]"


@pytest.fixture(scope="module")
def browser():
    with Browser() as started:
        yield started
        assert started.complaints() == []


@pytest.fixture(scope="module")
def routes(tmp_path_factory):
    """A recording and its page, in which several Python callers reach one function."""
    path = tmp_path_factory.mktemp("routes") / "run.kprof"
    outputs = ["-o", path, "-o", path.with_suffix(".html"), "--weight", "calls"]
    trace_attached(["-f", "getppid", *outputs], [PYTHON, FIXTURES / "pictures/routes.py"])
    return path


def tooltip(browser):
    return browser.one("#flame .tooltip").text.split("\n")


def tick(browser, name):
    browser.one(f"#flame [name={name}]").click()


def tap(browser, point):
    for kind, points in [("touchStart", [point]), ("touchEnd", [])]:
        browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})


def shares(browser):
    """By the names from the root to each box."""
    found, path = {}, []
    for box in painted(browser):
        path[box["row"] :] = [box["name"]]
        found[tuple(path[1:])] = box["share"]
    return found


def folded_shares(recording, order, *options):
    lines = run("report", recording, "--format", "folded", "--weight", "calls", *options).stdout
    counts = Counter()
    for line in lines.splitlines():
        stack, _, count = line.rpartition(" ")
        frames = stack.split(";")[::order]
        counts.update({tuple(frames[:depth]): int(count) for depth in range(len(frames) + 1)})
    return pytest.approx({path: count / counts[()] for path, count in counts.items()})


def test_plumbing_is_hidden_until_asked_and_both_orders_add_up(browser, routes):
    browser.open(routes.with_suffix(".html"))
    brief = {
        tuple(name.split()[0] for name in path[1:]): at for path, at in shares(browser).items()
    }
    assert brief["<module>", "often", "ask", "getppid"] == pytest.approx(0.5)
    assert brief["Thread.run", "seldom", "ask", "getppid"] == pytest.approx(0.2)

    tick(browser, "inverted")
    brief = {tuple(name.split()[0] for name in path): at for path, at in shares(browser).items()}
    assert brief["getppid", "ask", "seldom"] == pytest.approx(0.2)
    assert brief["getppid", "ask", "descend"] == pytest.approx(0.3)
    assert [path[2] for path in brief if len(path) == 3] == ["often", "descend", "seldom"]

    tick(browser, "plumbing")
    assert shares(browser) == folded_shares(routes, -1, "--interpreter-frames")
    tick(browser, "inverted")
    assert shares(browser) == folded_shares(routes, 1, "--interpreter-frames")


def test_a_trampoline_that_holds_the_programs_code_stays_whole(browser, tmp_path):
    page = tmp_path / "run.html"
    trace_command(["--cpu", "--no-inline", "-o", page], [build("pictures/lambda.cpp")])
    browser.open(page)
    [path] = [path for path in shares(browser) if path[-1:] == ("callee",)]
    assert path[-2].startswith("std::_Function_handler") and "_start" not in path
    assert shares(browser)[path[:-1]] > 1.2 * shares(browser)[path]


def test_search_counts_its_matches_and_scrolls_to_each(browser, routes):
    browser.open(routes.with_suffix(".html"))
    browser.one(SEARCH).send_keys("ask (")
    assert browser.one(".matched").text == "Matches: 100 calls, 100.0%. In 3 boxes."
    browser.one(SEARCH).send_keys(Keys.ENTER, Keys.ENTER)
    assert browser.one(".matched").text.endswith("At match 2 of 3.")
    [row] = [box["row"] for box in painted(browser) if box["name"].startswith("ask (")]
    assert row * ROW_HEIGHT > browser.execute_script("return innerHeight")
    is_in_sight = """const canvas = document.querySelector("#flame canvas");
        const { left, top } = canvas.parentNode.getBoundingClientRect();
        return document.elementFromPoint(left + 5, top + arguments[0]) === canvas"""
    assert browser.execute_script(is_in_sight, (row + 0.5) * ROW_HEIGHT)

    browser.one(".previous").click()
    browser.one(".previous").click()
    assert browser.one(".matched").text.endswith("At match 3 of 3.")
    browser.one(SEARCH).send_keys(Keys.ESCAPE)
    assert browser.one(".matched").text == "" and browser.one(".unzoom").is_displayed()
    browser.one(SEARCH).send_keys("descend")
    assert browser.one(".matched").text == "Matches: 30 calls, 30.0%. In 61 boxes."
    browser.one(SEARCH).send_keys(Keys.ESCAPE, "start_thread")
    assert browser.one(".matched").text == "No match in this view"


def test_the_svg_keeps_its_way_back_in_sight(browser, routes):
    svg = routes.with_suffix(".svg")
    assert run("report", routes, "-o", svg).returncode == 0
    browser.open(svg)
    browser.execute_script("scrollTo(0, 1e5)")
    [name] = [text for text in browser.texts("#boxes text") if text.startswith("seldom")]
    browser.with_text("#boxes text", name).find_element("xpath", "../*[2]").click()
    browser.settle()
    top = "return [scrollY, document.getElementById('reset').getBoundingClientRect().top]"
    scrolled, reset_top = browser.execute_script(top)
    assert scrolled > 100 and reset_top >= 0 and browser.texts("#reset") == ["Reset zoom (Esc)"]


def test_keys_move_zoom_and_go_back(browser, routes):
    browser.open(routes.with_suffix(".html"))
    canvas = browser.one("#flame canvas")
    canvas.send_keys(Keys.DOWN * 4)
    assert tooltip(browser)[0].startswith("often") and tooltip(browser)[1] == "50 calls, 50.0%"
    canvas.send_keys(Keys.RIGHT, Keys.ENTER)
    assert tooltip(browser)[0].startswith("seldom")
    assert {box["share"] for box in painted(browser)} == {1}
    browser.one("#operations input").send_keys("x", Keys.ESCAPE)
    assert browser.one(".unzoom").is_displayed()
    canvas.send_keys(Keys.ESCAPE)
    assert not browser.one(".unzoom").is_displayed()


def test_a_first_tap_tells_and_a_second_zooms(browser, routes):
    browser.open(routes.with_suffix(".html"))
    place = """arguments[0].closest(".flame-scroller").scrollIntoView({block: "center"});
        const { right, top } = arguments[0].getBoundingClientRect();
        return { x: right - 20, y: top + 3.5 * arguments[1] }"""
    point = browser.execute_script(place, browser.one("#flame canvas"), ROW_HEIGHT)
    browser.settle()
    tap(browser, point)
    wait_until(lambda: tooltip(browser)[1:] == ["20 calls, 20.0%"], "the figures")
    assert not browser.one(".unzoom").is_displayed()
    tap(browser, point)
    wait_until(browser.one(".unzoom").is_displayed, "the zoom")


def test_diff_page_has_the_outcome_the_table_and_the_changes(browser, tmp_path):
    old, new, page = tmp_path / "<b>old.kprof", tmp_path / "new.kprof", tmp_path / "diff.html"
    for path, rounds in [(old, 10), (new, 40)]:
        options = ["-f", "steady", "-f", "changing", "-o", path]
        trace_command(options, [build("recordings/steps.c"), rounds, 500])
    gate = ["--fail-above", "10", "--fail-on", "count", "--weight", "calls"]
    result = run("diff", old, new, *gate, "-o", page, "--format", "json")
    assert result.returncode == 3, result.stderr
    diff = Report(json.loads(result.stdout))

    browser.open(page)
    assert "<b>old.kprof" in browser.one("h1").text
    assert browser.one("#outcome h2").text == "The gate fails: worse by more than 10%"
    assert "the count of changing changed by +300.0%" in browser.texts("#outcome li")
    cells = browser.texts("#host-time tbody tr:first-child td")
    assert cells[0].startswith(diff["operations"][0]["name"]) and cells[1:3] == ["40", "+300%"]
    browser.one("#host-time input").send_keys("steady")
    assert len(browser.texts("#host-time tbody tr")) == 1

    assert browser.texts("#flame .switch button") == ["Calls", "Time"]
    [box] = [box for box in painted(browser) if box["name"] == "steady"]
    assert box["share"] == pytest.approx(0.5) and box["opacity"] == 0.75
    assert int(box["color"][1:3], 16) > int(box["color"][5:], 16)
    assert point_at(browser, 0.9, box["row"]) == ["steady", "10 calls → 40 calls, +300.0%"]


def test_diff_page_compares_no_weight_that_a_side_lacks(browser, tmp_path):
    without, page = FIXTURES / "recordings" / "version1.kprof", tmp_path / "diff.html"
    gate = ["--fail-above", "10", "--strict"]
    assert run("diff", without, WAITS, "--weight", "wait", *gate, "-o", page).returncode == 1
    browser.open(page)
    assert browser.one("#outcome h2").text.startswith("The gate could not check")
    assert "old: no waits were recorded" in browser.one("#warnings").text
    assert "Wait" not in browser.texts("#flame .switch button")
