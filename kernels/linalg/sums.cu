#include "ops/sums.h"

#include "opsmith/cuda/context.h"
#include "opsmith/cuda/vec.h"

namespace opsmith::kernels {

// Adds some of the tensors to `earlier`, the total of those before them, if there is one.
template <typename T, int N>
struct AddGroup {
  static constexpr int kMost = 64;

  const T* terms[kMost];
  int count;
  const Acc<T>* earlier;
  Acc<T>* total;  // Null for the last group, which writes `out`.
  T* out;

  __device__ void operator()(Index vector) const {
    const Index at = vector * N;
    auto sum = cuda::load<N>(terms[0] + at);
    if (earlier != nullptr) sum = cuda::load<N>(earlier + at) + sum;
    OPSMITH_UNROLL(4)
    for (int i = 1; i < count; ++i) sum = sum + cuda::load<N>(terms[i] + at);
    total != nullptr ? cuda::store(total + at, sum) : cuda::store(out + at, sum);
  }
};

template <int N, typename T>
void add_all(const CudaContext& ctx, InList<T> xs, Out<T> out, Acc<T>* total, Index begin,
             Index end) {
  using Group = AddGroup<T, N>;
  for (Index first = 0; first < xs.size(); first += Group::kMost) {
    const auto count = static_cast<int>(least(Group::kMost, xs.size() - first));
    Group group{{},
                count,
                first == 0 ? nullptr : total + begin,
                first + count == xs.size() ? nullptr : total + begin,
                out.data() + begin};
    for (int i = 0; i < count; ++i) group.terms[i] = xs[first + i].data() + begin;
    ctx.for_each((end - begin) / N, group);
  }
}

}  // namespace opsmith::kernels

namespace opsmith::ops {

template <typename T>
void sums(const CudaContext& ctx, const SumsArgs<T>& args) {
  constexpr int kN = cuda::kLanes<T>;
  const Index size = args.out.size();
  bool aligned = cuda::is_aligned<kN>(args.out.data());
  for (Index i = 0; i < args.xs.size(); ++i) aligned &= cuda::is_aligned<kN>(args.xs[i].data());
  const Index body = aligned ? size / kN * kN : 0;
  const auto add = [&](Acc<T>* total) {
    kernels::add_all<kN>(ctx, args.xs, args.out, total, 0, body);
    kernels::add_all<1>(ctx, args.xs, args.out, total, body, size);
  };
  args.xs.size() <= kernels::AddGroup<T, 1>::kMost ? add(nullptr)
                                                   : add(Scratch<Acc<T>>(ctx, size).data());
}

template <typename T>
void sums_grad(const CudaContext& ctx, const SumsGradArgs<T>& args) {
  for (Index i = 0; i < args.xs_grad.size(); ++i) {
    if (const Out<T> x_grad = args.xs_grad[i]) ctx.copy(args.out_grad.tensor(), x_grad.tensor());
  }
}

}  // namespace opsmith::ops
