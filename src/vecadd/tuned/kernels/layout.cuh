// Converts an index to offsets in three strided arrays. Index has 32
// bits when that is enough, which halves the arithmetic.
#pragma once

// A kernel divides each axis into parts: elements, vectors or tiles.
template <class Index> struct Axis {
  Index size, parts;
  Index magic, shift;  // to divide by parts
  Index a, b, c;       // strides, in elements

  // Returns i % parts, and sets i to i / parts. A GPU has no
  // instruction to divide integers, so this multiplies instead.
  __device__ Index take(Index& i) const {
    Index high = sizeof(i) == 4 ? __umulhi(i, magic)
                                : __umul64hi(i, magic);
    Index quotient = (high + i) >> shift;
    Index remainder = i - quotient * parts;
    i = quotient;
    return remainder;
  }
};

template <class I, int Rank> struct Layout {
  using Index = I;
  struct Place { Index a, b, c; };
  Index parts;          // of all the axes together
  Axis<Index> axes[Rank];  // c's fastest axis first

  // Returns the offsets of index i along the axes from `first` on.
  __device__ Place locate(Index i, int first = 0) const {
    Place p = {};
#pragma unroll
    for (int d = first; d < Rank; d++) {
      Index k = d == Rank - 1 ? i : axes[d].take(i);
      p.a += k * axes[d].a;
      p.b += k * axes[d].b;
      p.c += k * axes[d].c;
    }
    return p;
  }
};
