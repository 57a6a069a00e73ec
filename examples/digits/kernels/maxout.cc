#include "ops/maxout.h"

namespace opsmith::ops {

// One row of `x`, with a piece in each of its own rows.
template <typename T>
using Pieces = Eigen::Array<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

template <typename T>
void maxout(const CpuContext& ctx, const MaxoutArgs<T>& args) {
  auto out = args.out.matrix().array();
  ctx.parallel_for(out.rows(), /*cost=*/args.x.cols(), [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const Eigen::Map<const Pieces<T>> x(args.x.row(i), args.pieces, args.H);
      out.row(i) = x.row(0);
      for (Index piece = 1; piece < args.pieces; ++piece) out.row(i) = out.row(i).max(x.row(piece));
      // Eigen's max may drop a NaN. A sum finds one in vectors, which `hasNaN` does not.
      if (!std::isnan(x.sum())) continue;
      out.row(i) = x.isNaN().colwise().any().select(x.colwise().sum(), out.row(i));
    }
  });
}

// Pieces that tie share the gradient.
template <typename T>
void maxout_grad(const CpuContext& ctx, const MaxoutGradArgs<T>& args) {
  const auto out = args.out.matrix().array();
  const auto out_grad = args.out_grad.matrix().array();
  ctx.parallel_for(out.rows(), /*cost=*/8 * args.x.cols(), [&](Index begin, Index end) {
    Eigen::Array<T, 1, Eigen::Dynamic> share(args.H);
    for (Index i = begin; i < end; ++i) {
      const Eigen::Map<const Pieces<T>> x(args.x.row(i), args.pieces, args.H);
      Eigen::Map<Pieces<T>> x_grad(args.x_grad.row(i), args.pieces, args.H);
      for (Index piece = 0; piece < args.pieces; ++piece) {
        x_grad.row(piece) = (x.row(piece) == out.row(i)).template cast<T>();
      }
      share = x_grad.row(0);
      for (Index piece = 1; piece < args.pieces; ++piece) share += x_grad.row(piece);
      share = out_grad.row(i) / share;
      for (Index piece = 0; piece < args.pieces; ++piece) x_grad.row(piece) *= share;
    }
  });
}

}  // namespace opsmith::ops
