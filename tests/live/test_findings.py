"""Each finding has a program that earns it and a like one that does not."""

from harness import build, run, trace_attached
from opencl_support import on_runtime


def findings(report):
    return dict(zip(report["finding_topics"], report["findings"], strict=True))


def test_host_findings():
    program = build("reports/host_habits.c")
    assert findings(trace_attached(["-f", "step"], [program])) == {}

    found = findings(trace_attached(["-f", "step"], [program, "faulty"]))
    assert set(found) == {"costliest-phase", "low-hit-rate", "too-short"}
    assert "phase is solve" in found["costliest-phase"]
    assert "25.0% (50 of 200 lookups)" in found["low-hit-rate"]
    assert found["too-short"].startswith("step ")


def test_gpu_findings():
    program = build("reports/gpu_habits.c", "-lOpenCL")
    assert findings(trace_attached([], [program], env=on_runtime())) == {}

    found = findings(trace_attached([], [program, "faulty"], env=on_runtime()))
    assert "clEnqueueReadBuffer failed 1 of 1 times, last with error -30" in found["failing-calls"]
    assert "6 builds" in found["repeated-builds"]
    assert "(30 of 30)" in found["wait-after-launch"]
    assert "120 of 120" in found["small-transfers"]
    assert "idle for" in found["idle-device"]


def test_rates_are_set_against_the_measured_peak(tmp_path, monkeypatch):
    """A formula makes the kernel as heavy as is needed, on a machine of any speed."""
    monkeypatch.setenv("KPROF_PEAKS", str(tmp_path / "peaks"))
    environment = on_runtime()
    assert run("peak", "--warmup", 0, "--iterations", 1, env=environment).returncode == 0
    program = build("reports/gpu_habits.c", "-lOpenCL")

    def findings_with(work):
        formulas = ["--flops", f"bump={work}", "--read-bytes", f"bump={work}"]
        return set(findings(trace_attached(formulas, [program], env=environment)))

    assert findings_with("1") == set()
    assert findings_with("items*1000000") == {"near-memory-peak", "near-compute-peak"}
