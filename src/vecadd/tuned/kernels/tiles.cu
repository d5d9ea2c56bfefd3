#include "dependent.cuh"
#include "layout.cuh"
#include "pack.cuh"

// The layout of b: like a, like c, or one value along x.
enum Second { like_a, like_c, repeated };

// Adds a transpose: c is contiguous along x, and a along y. A block
// loads a tile of a along y, and reads it from shared memory along x.
template <class T, int N, int Width, int Height, int Threads,
          Second B, class L>
__global__ void __launch_bounds__(Threads)
add_tiles(const T* a, const T* b, T* c, L layout) {
  using P = Pack<T, N>;
  using Index = typename L::Index;
  constexpr unsigned across = Width / N, down = Height / N;
  // Lanes that read along x must use different banks. Single elements
  // need each row to be padded, and vectors need it to be swizzled.
  __shared__ P tile[Width][N > 1 ? down : down + 1 + 2 / sizeof(T)];
  auto slot = [&](unsigned x, unsigned y) -> P& {
    return tile[x][N > 1 ? (y / N ^ x / N) % down : y];
  };

  // A thread loads at one position and stores at another. Each
  // iteration advances those positions by dx and by dy.
  constexpr int dx = Threads / down, dy = Threads / across;
  unsigned id = threadIdx.x;
  unsigned x_in = id / down, y_in = id % down * N;
  unsigned x_out = id % across * N, y_out = id / across;

  auto X = layout.axes[0], Y = layout.axes[1];
  Index rest = blockIdx.x;
  Index x0 = X.take(rest) * Width, y0 = Y.take(rest) * Height;
  auto start = layout.locate(rest, 2);
  a += start.a + (x0 + x_in) * X.a + y0 + y_in;
  b += start.b + (x0 + (B == like_a ? x_in : x_out)) * X.b +
       (y0 + (B == like_a ? y_in : y_out)) * Y.b;
  c += start.c + x0 + x_out + (y0 + y_out) * Y.c;
  size_t step_a = (size_t)dx * X.a, step_c = (size_t)dy * Y.c;
  size_t step_b = B == like_a ? (size_t)dx * X.b : (size_t)dy * Y.b;

  Index width = X.size - x0, height = Y.size - y0;
  auto work = [&](bool whole) {
    auto inside = [&](Index x, Index y) {
      return whole || (x < width && y < height);
    };
    constexpr int turns = Width / dx;
    P p[turns], q[turns];  // start all the loads, then use them
#pragma unroll
    for (int t = 0; t < turns; t++, a += step_a, b += step_b) {
      if (inside(x_in + t * dx, y_in)) {
        p[t] = *(const P*)a;
        if (B == like_a) q[t] = *(const P*)b;
      }
      if (B != like_a && inside(x_out, y_out + t * dy))
        q[t] = B == like_c ? *(const P*)b : repeat<P>(*b);
    }
#pragma unroll
    for (int t = 0; t < turns; t++)
      slot(x_in + t * dx, y_in) = B == like_a ? p[t] + q[t] : p[t];
    __syncthreads();
#pragma unroll
    for (int t = 0; t < turns; t++, c += step_c) {
      unsigned y = y_out + t * dy;
      P r;
      for (int j = 0; j < N; j++)
        r.at[j] = slot(x_out + j, y).at[y % N];
      if (inside(x_out, y)) store(c, B == like_a ? r : r + q[t]);
    }
  };

  let_next_kernel_start();
  wait_for_previous_kernel();
  // The body is compiled twice, so only edge tiles check the bounds.
  if (width >= Width && height >= Height) work(true);
  else work(false);
}
