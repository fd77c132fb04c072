"""A PyTorch loop. With --profile, PyTorch's own use of CUPTI counts its kernels."""

import json
import sys

import torch

WARM_UP_STEPS = 1
STEPS = 200


def pause():
    print("ready", flush=True)
    sys.stdin.readline()


def loop(a, b, steps):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda.nvtx.range_push("loop" if steps == STEPS else "warm-up")
    start.record()
    for _ in range(steps):
        torch.relu(a @ b)
    end.record()
    torch.cuda.synchronize()
    torch.cuda.nvtx.range_pop()
    return start.elapsed_time(end) * 1e6


def main():
    a, b = (torch.ones(8192, 8192).cuda() for _ in range(2))
    loop(a, b, WARM_UP_STEPS)
    pause()
    if "--profile" in sys.argv:
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            loop(a, b, STEPS)
        on_device = [e for e in profile.events() if e.device_type == torch.autograd.DeviceType.CUDA]
        kernels = [e for e in on_device if not e.name.startswith(("Memcpy", "Memset"))]
        print(json.dumps({"launches": len(kernels), "warm_up": len(kernels) // STEPS}))
    else:
        print(json.dumps({"kernel_ns": loop(a, b, STEPS)}))
    pause()


main()
