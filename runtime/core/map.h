// The host's half of an elementwise pass: broadcasting, strides, tails, threads and sums.
#pragma once

#include "opsmith/abi.h"
#include "opsmith/dtype.h"

namespace opsmith {

// OpsmithContext::map. It uses only the context's threads and memory, so it serves every host.
int run_map(const OpsmithContext* context, const OpsmithMap* map) noexcept;

// Runs the loop of `map` on rows of `count` elements, padding a vector where it must.
// `in_place` says that an output is also an input, so that no element may be computed twice.
void run_loop(const OpsmithMap& map, const OpsmithStream* streams, Index count, Index rows,
              bool in_place);

// `run_map` for operands of any layout.
void run_tiled(const OpsmithContext& context, const OpsmithMap& map);

// Whether an operand takes part in its pass.
inline bool is_active(const OpsmithMapOperand& operand) {
  return operand.tensor != nullptr && operand.tensor->data != nullptr;
}

// The most bytes in one vector of one operand.
inline constexpr Index kVectorBytes = 64;

// What an unused input reads.
inline OpsmithStream zero_stream() {
  alignas(64) static constexpr char kZeros[kVectorBytes] = {};
  return {const_cast<char*>(kZeros), 0, 0, 0, false};
}

}  // namespace opsmith
