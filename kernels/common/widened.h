// Whole tensors in the type that they are computed in. Only a half type is copied.
#pragma once

#include "common/vectors.h"
#include "opsmith/args.h"
#include "opsmith/context.h"

namespace opsmith::kernels {

template <typename To, typename From>
void convert_all(const CpuContext& ctx, To* to, const From* from, Index count) {
  ctx.parallel_for(count, /*cost=*/1,
                   [=](Index begin, Index end) { convert(to + begin, from + begin, end - begin); });
}

template <typename A>
void clear_all(const CpuContext& ctx, A* to, Index count) {
  ctx.parallel_for(count, /*cost=*/1, [=](Index begin, Index end) {
    __builtin_memset(static_cast<void*>(to + begin), 0, (end - begin) * sizeof(A));
  });
}

// Calls body(values), with null for an input that is absent.
template <typename T, typename Body>
void read_widened(const CpuContext& ctx, In<T> input, const Body& body) {
  if (!input) return body(static_cast<const Acc<T>*>(nullptr));
  if constexpr (kIsHalf<T>) {
    const Scratch<float> wide(ctx, input.size());
    convert_all(ctx, wide.data(), input.data(), input.size());
    body(static_cast<const float*>(wide.data()));
  } else {
    body(input.data());
  }
}

// Calls body(values), which must write them all.
template <typename T, typename Body>
void write_widened(const CpuContext& ctx, Out<T> output, const Body& body) {
  if constexpr (kIsHalf<T>) {
    const Scratch<float> wide(ctx, output.size());
    body(wide.data());
    convert_all(ctx, output.data(), wide.data(), output.size());
  } else {
    body(output.data());
  }
}

}  // namespace opsmith::kernels
