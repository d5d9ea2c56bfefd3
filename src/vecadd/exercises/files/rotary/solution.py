import triton
import triton.language as tl


@triton.jit(do_not_specialize=["heads"])
def rotate(x, cos, sin, stride, heads, pairs):
    token = tl.program_id(0).to(tl.int64)
    head = tl.program_id(1) * 16 + tl.arange(0, 16)[:, None]
    j = tl.program_id(2) * 64 + tl.arange(0, 64)[None, :]
    c = tl.load(cos + token * pairs + j, j < pairs)
    s = tl.load(sin + token * pairs + j, j < pairs)
    at = x + token * stride + head * 2 * pairs + j
    inside = (head < heads) & (j < pairs)
    a, b = tl.load(at, inside), tl.load(at + pairs, inside)
    tl.store(at, a * c - b * s, inside)
    tl.store(at + pairs, b * c + a * s, inside)


def rotary(x, cos, sin):
    (tokens, heads, _), pairs = x.shape, cos.shape[1]
    grid = tokens, triton.cdiv(heads, 16), triton.cdiv(pairs, 64)
    rotate[grid](x, cos, sin, x.stride(0), heads, pairs)
