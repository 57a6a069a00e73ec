// Index arithmetic for host and device.
#pragma once

#include "opsmith/cuda/abi.h"
#include "opsmith/integers.h"

namespace opsmith::cuda {

inline constexpr int kWarp = 32;

// The least power of two that is at least `n`, but no more than `limit`, which is one too.
constexpr int power_of_two(Index n, int limit) {
  int power = 1;
  while (power < n && power < limit) power *= 2;
  return power;
}

// Division by a positive number that the host knows, which costs a GPU one multiplication.
inline OpsmithDivisor divisor(Index value) {
  int shift = 0;
  while ((std::uint64_t{1} << shift) < static_cast<std::uint64_t>(value)) ++shift;
  const __uint128_t excess = (std::uint64_t{1} << shift) - value;
  return {value, excess == 0 ? 0 : static_cast<std::uint64_t>((excess << 64) / value) + 1, shift};
}

// Of an `n` that is not negative.
OPSMITH_HOST_DEVICE inline Index quotient(Index n, const OpsmithDivisor& by) {
  const auto bits = static_cast<std::uint64_t>(n);
  const auto high = static_cast<std::uint64_t>(static_cast<__uint128_t>(bits) * by.magic >> 64);
  return static_cast<Index>((high + bits) >> by.shift);
}

// Gives `n` its quotient, and returns the remainder.
OPSMITH_HOST_DEVICE inline Index take_remainder(Index& n, const OpsmithDivisor& by) {
  const Index whole = n;
  n = quotient(whole, by);
  return whole - n * by.value;
}

// Calls visit(axis, coordinate) for each dim of the element at `index`.
template <typename Visit>
OPSMITH_HOST_DEVICE void locate(const OpsmithCudaDims& walk, Index index, const Visit& visit) {
  OPSMITH_UNROLL(1)
  for (int axis = 0; axis < walk.rank; ++axis) {
    visit(axis, axis + 1 == walk.rank ? index : take_remainder(index, walk.dims[axis]));
  }
}

}  // namespace opsmith::cuda
