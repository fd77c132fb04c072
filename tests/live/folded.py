"""Reads the stacks of a run from its folded output."""

from collections import Counter

from harness import trace_attached, trace_command


def read_stacks(path):
    """Frames, outermost first and without the process, to weight."""
    stacks = Counter()
    for line in path.read_text().splitlines():
        frames, weight = line.rsplit(" ", 1)
        stacks[tuple(frames.split(";")[1:])] += int(weight)
    return stacks


def trace_stacks(folder, options, command, started=False, weight="calls"):
    """The report, with the folded output as its `stacks`."""
    path = folder / "stacks.folded"
    options = [*options, "--weight", weight, "-o", path]
    report = (
        trace_command(options, command, input="") if started else trace_attached(options, command)
    )
    report.stacks = read_stacks(path)
    return report


def share(stacks, condition):
    return sum(weight for stack, weight in stacks.items() if condition(stack)) / stacks.total()


def is_whole(stack):
    """Reaches the first frame of a program or thread, whether or not that has a name."""
    return "[cut]" not in stack and len(stack) >= 3
