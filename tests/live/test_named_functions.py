"""What -f selects, and what its rows are called."""

from harness import Tracer, build, trace_attached, trace_command
from redis_server import Redis


def counts(report):
    return {row["name"]: row["count"] for row in report["operations"]}


def test_redis_counts_equal_its_own():
    with Redis() as redis:
        with Tracer("-p", redis.pid, "-f", "setCommand", "-f", "getCommand") as tracer:
            redis.benchmark("-n", 3000, "-t", "set,get")
            redis.ask("get", "one more")
            report = tracer.stop()
        expected = {"setCommand": redis.calls("set"), "getCommand": redis.calls("get")}
    assert counts(report) == expected
    assert expected["getCommand"] > expected["setCommand"] >= 3000


def test_aliases_count_once_and_overloads_stay_apart():
    options = ["-f", "names:*store*", "-f", "shapes::*", "--max-overhead", 0]
    report = trace_attached(options, [build("functions/names.cpp")])
    assert counts(report) == {
        "store": 10,
        "shapes::scale(int)": 5,
        "shapes::scale(double)": 1,
        "shapes::Shape::draw": 5,
        "shapes::Shape::~Shape": 1,
        "shapes::Shape::~Shape [deleting]": 1,
    }


def test_a_row_has_the_name_that_was_typed():
    options = ["-f", "names:*store*", "-f", "store_alias", "-f", "__store"]
    report = trace_attached(options, [build("functions/names.cpp")])
    assert counts(report) == {"store_alias": 10}
    assert report.warns("store_alias and __store are the same code")


def test_no_match_is_warned_of_once_with_near_names():
    report = trace_attached(["-f", "store_alais", "-f", "store"], [build("functions/names.cpp")])
    (warning,) = [text for text in report["warnings"] if "matches no" in text]
    assert "'store_alais'" in warning and "did you mean store_alias" in warning


def test_a_library_that_a_command_has_yet_to_load_is_no_cause_for_a_warning():
    report = trace_command(["-f", "libc.so:exit"], ["true"])
    assert report.row("exit")["count"] == 1
    assert not report.warns("matches no")
