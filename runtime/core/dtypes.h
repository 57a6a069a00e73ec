// Dtypes as run-time values.
#pragma once

#include <array>
#include <iterator>
#include <optional>
#include <string_view>

#include "opsmith/dtype.h"
#include "opsmith/values.h"

namespace opsmith {

inline constexpr int kDTypeCount = std::size(kDTypeNames);
inline constexpr std::array<Index, kDTypeCount> kItemSizes = {1, 1, 1, 4, 8, 2, 2, 4, 8};

constexpr Index item_size(DType dtype) { return kItemSizes[static_cast<int>(dtype)]; }

constexpr bool is_floating(DType dtype) { return dtype >= DType::kFloat16; }

// The run-time form of Acc<T>.
constexpr DType accumulator(DType dtype) {
  return dtype == DType::kFloat16 || dtype == DType::kBFloat16 ? DType::kFloat32 : dtype;
}

constexpr DType dtype_of(const OpsmithTensor& tensor) { return static_cast<DType>(tensor.dtype); }

constexpr std::optional<DType> parse_dtype(std::string_view name) {
  for (int i = 0; i < kDTypeCount; ++i) {
    if (name == kDTypeNames[i]) return static_cast<DType>(i);
  }
  return std::nullopt;
}

// Calls `body` with a value of the C++ type of `dtype`.
template <typename Body>
decltype(auto) visit_dtype(DType dtype, const Body& body) {
  // NOLINTBEGIN(bugprone-branch-clone): the branches differ in type.
  switch (dtype) {
    case DType::kBool:
      return body(bool{});
    case DType::kUInt8:
      return body(std::uint8_t{});
    case DType::kInt8:
      return body(std::int8_t{});
    case DType::kInt32:
      return body(std::int32_t{});
    case DType::kInt64:
      return body(std::int64_t{});
    case DType::kFloat16:
      return body(Half{});
    case DType::kBFloat16:
      return body(BFloat16{});
    case DType::kFloat32:
      return body(float{});
    default:
      return body(double{});
  }
  // NOLINTEND(bugprone-branch-clone)
}

// Calls `body` with an unsigned integer of `bytes` bytes, for code that only moves elements.
template <typename Body>
decltype(auto) visit_bits(Index bytes, const Body& body) {
  if (bytes == 4) return body(std::uint32_t{});
  if (bytes == 8) return body(std::uint64_t{});
  if (bytes == 2) return body(std::uint16_t{});
  return body(std::uint8_t{});
}

}  // namespace opsmith
