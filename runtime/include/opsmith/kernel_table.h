// The parts of a row of an op's kernel table, on any device.
#pragma once

#include "opsmith/args.h"

namespace opsmith {

template <typename... Types>
constexpr std::uint64_t dtype_key() {
  std::uint64_t key = 0;
  [[maybe_unused]] int byte = 0;
  ((key |= static_cast<std::uint64_t>(kDType<Types>) << (8 * byte++)), ...);
  return key;
}

template <typename KernelContext, void (*Kernel)(const KernelContext&, RawArgs)>
int run_guarded(const OpsmithContext* context, const OpsmithArgs* args) noexcept {
  return guard(context->reporter, [&] { Kernel(KernelContext(*context), RawArgs(*args)); });
}

}  // namespace opsmith
