#include "ops/sequence_pool.h"

#include "common/bytes.h"
#include "common/segments.h"
#include "opsmith/reduction.h"
#include "reduce/pairwise.h"
#include "sequence/pooling.h"

namespace opsmith::ops {

template <typename T, typename I>
void sequence_pool(const CpuContext& ctx, const SequencePoolArgs<T, I>& args) {
  using enum SequencePoolPoolTypeChoice;
  const Index width = args.x.extent(1, args.x.rank());
  const bool picks = args.pool_type == kFirst || args.pool_type == kLast;
  const auto pool = [&](Index sequence, Index begin, Index end) {
    const T* x = &args.x[begin * width];
    T* out = &args.out[sequence * width];
    const Index count = end - begin;
    if (count == 0) return kernels::clear_run(out, width);
    if (picks)
      return kernels::copy_run(out, args.pool_type == kLast ? x + (count - 1) * width : x, width);
    const auto divisor = kernels::pool_divisor<Acc<T>>(args.pool_type, count);
    const auto reduce = [&]<typename Kind>(Kind /*unused*/) {
      using Tree = kernels::Pairwise<Kind, T>;
      const Tree tree(args.x.data() + args.x.size());
      for (Index first = 0; first < width; first += Tree::kStrip) {
        const Index strip = least(Tree::kStrip, width - first);
        tree.columns(x + first, count, width, strip, [&](Index i, kernels::Vector<T> values) {
          kernels::store_up_to(out + first + i, values / divisor, strip - i);
        });
      }
    };
    args.pool_type == kMax ? reduce(sdk::Picking<true>{}) : reduce(sdk::Summing<false>{});
  };
  kernels::for_each_segment(ctx, args.offsets.data(), args.S, picks ? 1 + width / 16 : 8 + width,
                            pool);
}

// Shares the gradient of one sequence's maxima among the rows that reach them.
template <typename T>
void spread_over_maxima(const T* x, const T* out, const T* out_grad, T* x_grad, Index count,
                        Index width) {
  using kernels::load_up_to;
  using Vector = kernels::Vector<T>;
  using Counts = simd::Vec<std::conditional_t<sizeof(T) == 8, Index, int>, Vector::kSize>;
  for (Index i = 0; i < width; i += Vector::kSize) {
    const Index left = width - i;
    const Vector top = load_up_to(out + i, left);
    const auto reaches = [&](Index row) {
      const Vector values = load_up_to(x + row * width + i, left);
      return (values == top) | simd::isnan(values);
    };
    Counts ties(0);
    for (Index row = 0; row < count; ++row) ties = simd::where(reaches(row), ties + 1, ties);
    const Vector share = load_up_to(out_grad + i, left) / simd::cast<Acc<T>>(ties);
    for (Index row = 0; row < count; ++row) {
      kernels::store_up_to(x_grad + row * width + i, simd::where(reaches(row), share, Vector(0)),
                           left);
    }
  }
}

template <typename T, typename I>
void sequence_pool_grad(const CpuContext& ctx, const SequencePoolGradArgs<T, I>& args) {
  using enum SequencePoolPoolTypeChoice;
  const Index width = args.x.extent(1, args.x.rank());
  const auto spread = [&](Index sequence, Index begin, Index end) {
    const T* out_grad = &args.out_grad[sequence * width];
    T* x_grad = &args.x_grad[begin * width];
    const Index count = end - begin;
    if (count == 0) return;
    if (args.pool_type == kMax) {
      spread_over_maxima(&args.x[begin * width], &args.out[sequence * width], out_grad, x_grad,
                         count, width);
    } else if (args.pool_type == kFirst || args.pool_type == kLast) {
      kernels::clear_run(x_grad, count * width);
      kernels::copy_run(x_grad + (args.pool_type == kLast ? count - 1 : 0) * width, out_grad,
                        width);
    } else {
      const auto divisor = kernels::pool_divisor<Acc<T>>(args.pool_type, count);
      for (Index i = 0; i < width; i += simd::kLanes<T>) {
        kernels::store_up_to(x_grad + i, kernels::load_up_to(out_grad + i, width - i) / divisor,
                             width - i);
      }
      for (Index row = 1; row < count; ++row)
        kernels::copy_run(x_grad + row * width, x_grad, width);
    }
  };
  kernels::for_each_segment(ctx, args.offsets.data(), args.S, 8 + width, spread);
}

}  // namespace opsmith::ops
