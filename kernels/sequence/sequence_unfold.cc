#include "ops/sequence_unfold.h"

#include "common/bytes.h"
#include "common/row_sums.h"
#include "common/segments.h"

namespace opsmith::ops {

template <typename T, typename I>
void sequence_unfold(const CpuContext& ctx, const SequenceUnfoldArgs<T, I>& args) {
  const Index width = args.D;
  const auto unfold = [&](Index sequence, Index begin, Index end) {
    const Index low = args.offsets[sequence];
    const Index high = args.offsets[sequence + 1];
    for (Index row = begin; row < end; ++row) {
      T* out = &args.out[row * args.length * width];
      Index at = row + args.first;
      const Index stop = at + args.length;
      // Copies the rows of the window up to `limit`, given that row `origin` is at `source`.
      const auto copy = [&](Index limit, const In<T>& source, Index origin) {
        const Index count = (least(limit, stop) - at) * width;
        if (count <= 0) return;
        source ? kernels::copy_run(out, &source[(at - origin) * width], count)
               : kernels::clear_run(out, count);
        out += count;
        at = least(limit, stop);
      };
      copy(low, args.padding, low - args.before);
      copy(high, args.x, 0);
      copy(stop, args.padding, high - args.before);
    }
  };
  const Index cost = kernels::copy_cost(args.length * width * sizeof(T));
  kernels::for_each_run(ctx, args.offsets.data(), args.S, cost, unfold);
}

template <typename T, typename I>
void sequence_unfold_grad(const CpuContext& ctx, const SequenceUnfoldGradArgs<T, I>& args) {
  const Index width = args.D;
  const Index length = args.length;
  // Where `tap` of a window holds row `at`, which may lie outside its sequence; or null.
  const auto use_of = [&, out_grad = args.out_grad.data()](Index sequence, Index at, Index tap) {
    const Index row = at - args.first - tap;
    const bool exists = row >= args.offsets[sequence] && row < args.offsets[sequence + 1];
    return exists ? out_grad + (row * length + tap) * width : nullptr;
  };
  if (args.x_grad) {
    const auto fold = [&](Index sequence, Index begin, Index end) {
      for (Index row = begin; row < end; ++row) {
        kernels::sum_rows(&args.x_grad[row * width], width, 0, length,
                          [&](Index tap) { return use_of(sequence, row, tap); });
      }
    };
    kernels::for_each_run(ctx, args.offsets.data(), args.S, length * (8 + width), fold);
  }
  if (args.padding_grad) {
    const Index uses = args.S * length;
    ctx.parallel_for(args.before + args.after, uses * (8 + width), [&](Index begin, Index end) {
      for (Index pad = begin; pad < end; ++pad) {
        kernels::sum_rows(&args.padding_grad[pad * width], width, 0, uses, [&](Index use) {
          const Index sequence = use / length;
          const Index edge = args.offsets[pad < args.before ? sequence : sequence + 1];
          return use_of(sequence, edge + pad - args.before, use % length);
        });
      }
    });
  }
}

}  // namespace opsmith::ops
