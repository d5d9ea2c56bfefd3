"""Written for a GPU. Every case is right, unless the argument is "bug".

Then each comment gives some words of the race that is found on its line.
"""

import sys
import threading

import numpy as np
import torch
import triton
import triton.language as tl

import vecadd

BUG = sys.argv[1] == "bug"
FILL = vecadd.CudaKernel(
    'extern "C" __global__ void fill(float* x, int step) { x[threadIdx.x * step] = 3; }'
)
main, side = torch.cuda.current_stream(), torch.cuda.Stream()


@triton.jit
def twice(x, y):
    i = tl.arange(0, 64)
    tl.store(y + i, 2 * tl.load(x + i))


def expect(value, right):
    assert BUG or value == right


def case(function):
    x, y = torch.ones(64, device="cuda"), torch.zeros(64, device="cuda")
    torch.cuda.synchronize()
    function(x, y)
    torch.cuda.synchronize()


@case
def a_side_stream_waits_for_its_input(x, y):
    x = x + 1
    if not BUG:
        side.wait_stream(main)
    with torch.cuda.stream(side):
        twice[(1,)](x, y)  # PyTorch's add from line
        expect(y.sum().item(), 256)


@case
def the_main_stream_waits_for_the_result(x, y):
    with torch.cuda.stream(side):
        FILL[1, 64](y, 1)
    (side if BUG else main).wait_event(side.record_event())
    expect(y.sum().item(), 192)  # wait_stream(first)


@case
def an_event_is_recorded_too_soon(x, y):
    early, late = torch.cuda.Event(), torch.cuda.Event()
    with side:
        early.record()
        torch.add(x, x, out=y)
        late.record()
    (early if BUG else late).synchronize()
    expect(y.cpu()[0], 2)  # the copy, in the default stream


@case
def item_waits_only_for_the_current_stream(x, y):
    with torch.cuda.stream(side):
        y += 1
        with torch.cuda.stream(main if BUG else None):
            x[0].item()
    expect(y.tolist()[0], 1)  # in non-blocking stream 1


@case
def a_loop_of_queries(x, y):
    with torch.cuda.stream(side):
        y.copy_(x)
    while not side.query() and not BUG:
        pass
    x.zero_()  # may still be reading it


@case
def a_copy_to_pinned_memory(x, y):
    host = torch.empty(64, pin_memory=True)
    host.copy_(x, non_blocking=BUG)
    expect(host.sum(), 64)  # the host reads


@case
def a_move_that_does_not_block(x, y):
    host = x.to("cpu", non_blocking=True)
    assert host.is_pinned() and host.shape == (64,)
    if not BUG:
        main.synchronize()
    expect(host.numpy()[0], 1)  # torch.cuda.synchronize()


@case
def only_a_pageable_source_may_be_reused(x, y):
    host = torch.ones(64).pin_memory() if BUG else torch.ones(64)
    y = host.cuda(non_blocking=True)
    host[5] = 0  # the host writes
    expect(y.sum().item(), 64)


@case
def a_copy_within_the_gpu_does_not_wait(x, y):
    host = x.to("cpu", non_blocking=True)
    y.copy_(x if BUG else torch.ones(64))
    expect(host[0].item(), 1)  # the copy from line


@case
def interleaved_elements(x, y):
    with torch.cuda.stream(side):
        FILL[1, 32](y, 2)
    y[1 + BUG :: 2] = 1  # PyTorch's assignment


@case
def columns_of_a_matrix(x, y):
    with torch.cuda.stream(side):
        y.view(8, 8)[:, :4].add_(1)
    y.view(8, 8).T[4 - BUG :].mul_(2)  # PyTorch's add_


@case
def indexed_elements(x, y):
    one, other = torch.tensor([[0, 9, 63], [1, 9 if BUG else 10, 62]], device="cuda")
    with torch.cuda.stream(side):
        y[one] = x[one]
    y.index_add_(0, other, x.gather(0, other))  # PyTorch's index_add_
    expect(y[other].sum().item(), 3)


@case
def a_mask_is_counted_on_the_host(x, y):
    with torch.cuda.stream(side):
        y += 1
        _ = x * (x > 0) if BUG else x[x > 0]
    torch.zeros_like(y).new_ones(3)
    y.neg_()  # PyTorch's neg_


@case
def a_freed_tensor_is_reused(x, y):
    first = torch.ones(5000, device="cuda")
    side.wait_stream(main)
    with torch.cuda.stream(side):
        twice[(1,)](first, y)
    if not BUG:
        first.record_stream(side)
    del first
    torch.zeros(5000, device="cuda")  # record_stream


@case
def each_thread_has_a_current_stream(x, y):
    def double():
        with torch.cuda.stream(None if BUG else side):
            y.mul_(2)  # PyTorch's mul_, in the default stream

    with torch.cuda.stream(side):
        y += 1
        (thread := threading.Thread(target=double)).start()
        thread.join()


@case
def a_training_step_with_a_prefetch(x, y):
    model = torch.nn.Linear(64, 2).cuda()
    optimiser = torch.optim.SGD(model.parameters(), 0.1, foreach=False)
    for _ in range(2):
        with torch.cuda.stream(side):
            batch = torch.ones(4, 64).pin_memory().to("cuda", non_blocking=True)
        if not BUG:
            main.wait_stream(side)
        batch.record_stream(main)
        model(batch).sum().backward()  # PyTorch's linear
        optimiser.step()


@case
def elapsed_time_raises(x, y):
    timed, untimed = torch.cuda.Event(enable_timing=True), torch.cuda.Event()
    for event in (timed, untimed):
        try:
            event.elapsed_time(event)
        except (ValueError, RuntimeError):
            event.record()
            event.synchronize()
        else:
            raise AssertionError
    timed.elapsed_time(timed)


@case
def a_gradient_from_a_kernel_is_on_the_gpu(x, y):
    class Twice(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return 2 * x

        @staticmethod
        def backward(context, given):
            twice[(1,)](given.contiguous(), result := torch.empty_like(x))
            return result

    (gradient,) = torch.autograd.grad(Twice.apply(x.requires_grad_()).sum(), x)
    y -= gradient + torch.from_numpy(np.ones(64, "f")).cuda()
    assert y[0].item() == -3
