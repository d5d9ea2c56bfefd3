import torch
import triton
import triton.language as tl


@triton.jit(do_not_specialize=["queries"])
def past_only(scores, out, queries, keys, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    seen = keys - queries + tl.program_id(0) % queries + 1
    j = tl.arange(0, BLOCK)
    whole_vectors = (j < keys) & (j < (seen + 7) // 8 * 8)
    x = tl.load(scores + row * keys + j, whole_vectors)
    x = tl.where(j < seen, x.to(tl.float32), -float("inf"))
    e = tl.exp(x - tl.max(x))
    tl.store(out + row * keys + j, e * (1 / tl.sum(e)), j < keys)


def causal_softmax(scores):
    heads, queries, keys = scores.shape
    assert keys <= 8192
    out = torch.empty_like(scores)
    block = 1024 if keys <= 1024 else 8192
    launch = past_only[(heads * queries,)]
    launch(scores, out, queries, keys, block, num_warps=block // 512)
    return out
