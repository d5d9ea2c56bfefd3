"""Copies some pages out of a cache, and adds a row of a fixed table to each."""

import torch

import vecadd

kernel = vecadd.CudaKernel("""
__global__ void gather(const float* cache, const int* pages, const float* table,
                       float* out, long long wanted, int size) {
  for (long long k = blockIdx.y; k < wanted; k += gridDim.y) {
    long long page = pages[k];
    long long c = blockIdx.x * 64ll + threadIdx.x;
    if (c < size) out[k * size + c] = cache[page * size + c] + table[k % 300 * 999];
  }
}""")


def run(cache, pages, table):
    cache, pages, table = (x.contiguous() for x in (cache, pages, table))
    size = cache.shape[1]
    out = cache.new_empty(len(pages), size)
    grid = -(-size // 64), min(len(pages), 65535)
    kernel[grid, 64](cache, pages, table, out, len(pages), size)
    return out


def reference(cache, pages, table):
    return cache[pages.long()] + table[torch.arange(len(pages)) % 300, :1]


def inputs(wanted, pool, size):
    pages = torch.randint(pool, (wanted,), dtype=torch.int32)
    return torch.randn(pool, size), pages, torch.ones(300, 999)
