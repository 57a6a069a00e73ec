// Checks on values that are on the device. A failure raises at the next synchronisation.
#pragma once

#include "opsmith/cuda/context.h"
#include "opsmith/cuda/vec.h"

namespace opsmith::cuda {

// A `values` condition, for a kernel to capture. Once it fails, the op's later launches do nothing.
class ValueCheck {
 public:
  // `sizes` are numbers.
  ValueCheck(const CudaContext& ctx, const Rule& rule, const char* name, Span<Detail> sizes = {})
      : flag_(ctx.device().flag),
        fault_{ctx.device().op, "needs {} for every element", rule.note, rule.where, 2, {}} {
    fault_.details[0] = Detail(rule.text);
    fault_.details[1].name = name;
    for (const Detail& size : sizes) {
      if (fault_.detail_count < OPSMITH_FAULT_DETAILS) fault_.details[fault_.detail_count++] = size;
    }
  }

  // After the launch that checks, which then need not look at the flag itself.
  static void finish(const CudaContext& ctx) { ctx.device().guarded = true; }

  template <typename T>
  __device__ void operator()(bool holds, T value) const {
    if (holds) return;
    if constexpr (kIsFloat<T>) {
      fail(kOpsmithReal, bit_cast<Index>(static_cast<double>(value)));
    } else {
      fail(std::is_same_v<T, bool> ? kOpsmithBoolean : kOpsmithInteger, value);
    }
  }

  // In a pass over rows, spare lanes repeat real ones, so where they are does not matter.
  template <typename T, int N, typename... Where>
  __device__ void operator()(const Vec<bool, N>& holds, const Vec<T, N>& values,
                             const Where&... /*unused*/) const {
    bool all = true;
    T shown{};
    OPSMITH_UNROLL()
    for (int i = N - 1; i >= 0; --i) {
      all = all && holds[i];
      shown = holds[i] ? shown : values[i];
    }
    (*this)(all, shown);
  }

 private:
  __device__ OPSMITH_NO_INLINE void fail(int kind, Index bits) const {
    *flag_.stopped = 1;
    if (atomicExch(flag_.claimed, 1) != 0) return;
    OPSMITH_UNROLL(1)
    for (std::size_t i = 0; i < sizeof(fault_); ++i) {
      reinterpret_cast<char*>(flag_.fault)[i] = reinterpret_cast<const char*>(&fault_)[i];
    }
    flag_.fault->details[1].value.kind = kind;
    flag_.fault->details[1].value.integer = bits;
    __threadfence_system();
    *static_cast<volatile int*>(flag_.ready) = 1;
  }

  OpsmithCudaFlag flag_;
  OpsmithCudaFault fault_;
};

}  // namespace opsmith::cuda
