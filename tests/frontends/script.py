"""Written for a GPU. Its argument chooses a case; a comment gives the one finding."""

import math
import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import torch
import triton
import triton.language as tl
from triton.testing import do_bench


@triton.jit
def add_to(x, y, n, FRESH: tl.constexpr):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    old = 0 if FRESH else tl.load(y + i, i < n)
    tl.store(y + i, old + tl.load(x + i), i < n)  # unmasked: out-of-bounds


def right():
    host = torch.ones(1024)
    x, y = host.cuda(), torch.empty(2000, device="cuda")
    assert x.is_cuda and not host.is_cuda and host.device.type == "cpu"
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    with torch.cuda.stream(torch.cuda.Stream()):
        add_to[(4,)](x, y, 1000, True)
        stop.record()
    stop.synchronize()
    assert math.isnan(start.elapsed_time(stop))
    y[1000:] = -1
    assert math.isnan(do_bench(lambda: add_to[(4,)](x, x, 1024, False)))
    torch.set_default_device("cuda")
    counts = torch.empty(1024, dtype=torch.int32).fill_(-1)
    add_to[(4,)](torch.zeros_like(counts), counts, 1024, False)
    print(host.sum().item(), x.cpu().sum().item(), y.sum().item(), counts.sum().item())


def rounded_down():
    x, y = torch.ones(1024, device="cuda"), torch.empty(1000, device="cuda")
    add_to[(1000 // 256,)](x, y, 1000, True)  # rounded_down: unwritten
    print(y.sum())


def never_cleared():
    x, y = torch.ones(1024, device="cuda"), torch.empty(1024, device="cuda")
    add_to[(4,)](x, y, 1024, False)  # never_cleared: uninitialised
    print(y)


def too_few():
    x, y = torch.ones(1024, device="cuda"), torch.empty(1024, device="cuda")
    add_to[(1,)](x, y, 1024, True)
    print(y[:256].sum())
    print(y.cpu())  # too_few: unwritten


def on_the_host():
    x = torch.ones(1024)
    add_to[(4,)](x * 2, x.cuda(), 1024, True)  # on_the_host: out-of-bounds


def unmasked():
    x = torch.ones(1000, device="cuda")
    add_to[(4,)](x, x.clone(), 1000, True)


def raises():
    assert torch.ones(1).item() == 2  # raises: wrong-result


def hangs():
    threading.Event().wait()  # hangs: endless


def _in_a_thread(work):
    threading.Thread(target=work).start()


def in_threads():
    x = torch.ones(1024, device="cuda")
    with ThreadPoolExecutor(2) as pool:
        made = pool.map(lambda _: torch.zeros(1024, device="cuda"), range(2))
        list(pool.map(lambda y: add_to[(4,)](y + 1, x, 1024, False), list(made)))
    with torch.autocast("cuda", torch.bfloat16):
        y = torch.nn.Linear(1024, 2).cuda()(x)
        print(x[0].item(), y.dtype, y.softmax(0).dtype)


def thread_dies():
    _in_a_thread(lambda: 1 / 0)  # thread_dies: wrong-result


def swallowed():
    x = torch.ones(1024)
    with suppress(BaseException):
        add_to[(4,)](x, x.cuda(), 1024, True)  # swallowed: out-of-bounds


def process_dies():
    multiprocessing.get_context("fork").Process(target=lambda: 1 / 0).start()


def imports():
    __import__("absent")


globals()[sys.argv[1]]()
