#include "hosts/torch/trampolines.h"

#include <utility>

namespace opsmith::torch {
namespace {

template <std::size_t kIndex>
void trampoline(Boxed* stack, std::uint64_t /*arguments*/, std::uint64_t /*results*/) {
  land(kIndex, stack);
}

template <std::size_t... kIndices>
constexpr auto make_table(std::index_sequence<kIndices...> /*all*/) {
  return std::array<BoxedKernel, sizeof...(kIndices)>{trampoline<kIndices>...};
}

}  // namespace

constexpr std::array<BoxedKernel, kTrampolineCount> kTrampolines =
    make_table(std::make_index_sequence<kTrampolineCount>());

}  // namespace opsmith::torch
