// The two matrix products of a convolution. They have the register tiles of linalg/gemm_tile.h, but
// find their rows through tables, since the rows of the patches overlap.
#pragma once

#include "common/vectors.h"
#include "linalg/gemm.h"

namespace opsmith::kernels {

// Room for `count` values and a vector more. Rows this far apart spread over the cache's sets.
template <typename A>
constexpr Index padded_length(Index count) {
  constexpr Index kLine = 64 / sizeof(A);
  return (ceil_div(count + simd::kLanes<A>, kLine) | 1) * kLine;
}

// The offsets of a column of `a`, and of the row of `b` that it multiplies.
struct Term {
  Index a;
  Index b;
};

// c[i][j] = start + the sum over the terms of a[i * a_stride + term.a] * b[term.b + j].
template <typename A>
struct TermProduct {
  const A* a;
  Index a_stride;
  const A* b;  // Its rows must be readable in whole vectors.
  const Term* terms;
  Index depth;
  A* const* c_rows;  // They may overlap.
  Index rows;
  Index cols;
  // The start is `c` itself, or else a value for each row, or else zero.
  bool accumulate = false;
  const A* bias = nullptr;
};

// c[i][k] = start + the dot product of row i of `a` and the run at b + runs[k].
template <typename A>
struct RunProduct {
  Matrix<const A> a;
  const A* b;
  const Index* runs;
  Matrix<A> c;
  bool accumulate;
};

// conv_products.cc instantiates these for float and double.
template <typename A>
void multiply(const TermProduct<A>& product);

template <typename A>
void multiply(const RunProduct<A>& product);

}  // namespace opsmith::kernels
