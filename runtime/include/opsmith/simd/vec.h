// The vector type, with comparisons, masks and selection.
#pragma once

#include "opsmith/dtype.h"
#include "opsmith/simd/native.h"
#include "opsmith/simd/resize.h"

namespace opsmith::simd {
inline namespace OPSMITH_SIMD_TARGET {
namespace detail {

template <typename... Ts>
constexpr int widest() {
  int bytes = 1;
  ((bytes = static_cast<int>(sizeof(Ts)) > bytes ? static_cast<int>(sizeof(Ts)) : bytes), ...);
  return bytes;
}

}  // namespace detail

// The number of lanes at which the widest of Ts, as it is computed, fills a native vector.
template <typename... Ts>
inline constexpr int kLanes = kVectorBytes / detail::widest<Acc<Ts>...>();

// N values of T. A lane of bool is all zeros or all ones, and as wide as N of them can be, so that
// comparing and selecting the widest type needs no conversion.
template <typename T, int N>
struct Vec {
  static_assert(
      kIsOneOf<T, bool, std::uint8_t, std::int8_t, std::int32_t, std::int64_t, float, double>,
      "a Vec holds a type that is computed in; use Acc<T> for a half type");
  static_assert(N * sizeof(T) <= kVectorBytes, "N is too large for T; take it from kLanes");

  using Element = T;
  using Lane = std::conditional_t<std::is_same_v<T, bool>, detail::Int<kVectorBytes / N>, T>;
  using Raw = detail::Raw<Lane, N>;
  static constexpr int kSize = N;

  Raw raw;

  Vec() = default;
  OPSMITH_INLINE explicit Vec(T value) : raw(detail::splat<Raw>(to_lane(value))) {}

  OPSMITH_INLINE static Vec from_raw(Raw raw) {
    Vec result;
    result.raw = raw;
    return result;
  }

  OPSMITH_INLINE T operator[](int i) const { return static_cast<T>(raw[i]); }

 private:
  static constexpr Lane to_lane(T value) {
    if constexpr (std::is_same_v<T, bool>) {
      return value ? -1 : 0;
    } else {
      return value;
    }
  }
};

namespace detail {

template <typename M>
OPSMITH_INLINE Vec<bool, kCount<M>> to_mask(M comparison) {
  using Mask = Vec<bool, kCount<M>>;
  return Mask::from_raw(convert_lanes<typename Mask::Lane>(as<Signed<M>>(comparison)));
}

// The lanes in a form whose order is T's: true is stored as -1, yet is above false.
template <typename T, int N>
OPSMITH_INLINE auto ordered(Vec<T, N> v) {
  if constexpr (std::is_same_v<T, bool>) {
    return ~v.raw;
  } else {
    return v.raw;
  }
}

}  // namespace detail

// The lanes 0, 1, ..., N - 1.
template <typename T, int N>
OPSMITH_INLINE Vec<T, N> iota() {
  return []<int... Is>(detail::Indices<Is...>) {
    return Vec<T, N>::from_raw(detail::Raw<T, N>{static_cast<T>(Is)...});
  }
  (detail::MakeIndices<N>{});
}

template <typename T, int N>
OPSMITH_INLINE Vec<bool, N> less(Vec<T, N> a, Vec<T, N> b) {
  return detail::to_mask(detail::ordered(a) < detail::ordered(b));
}

template <typename T, int N>
OPSMITH_INLINE Vec<bool, N> less_equal(Vec<T, N> a, Vec<T, N> b) {
  return detail::to_mask(detail::ordered(a) <= detail::ordered(b));
}

template <typename T, int N>
OPSMITH_INLINE Vec<bool, N> greater(Vec<T, N> a, Vec<T, N> b) {
  return less(b, a);
}

template <typename T, int N>
OPSMITH_INLINE Vec<bool, N> greater_equal(Vec<T, N> a, Vec<T, N> b) {
  return less_equal(b, a);
}

template <typename T, int N>
OPSMITH_INLINE Vec<bool, N> equal(Vec<T, N> a, Vec<T, N> b) {
  return detail::to_mask(a.raw == b.raw);
}

template <typename T, int N>
OPSMITH_INLINE Vec<bool, N> not_equal(Vec<T, N> a, Vec<T, N> b) {
  return detail::to_mask(a.raw != b.raw);
}

template <typename T, int N>
OPSMITH_INLINE Vec<T, N> where(Vec<bool, N> mask, Vec<T, N> a, Vec<T, N> b) {
  const auto resized = detail::convert_lanes<detail::Int<sizeof(a.raw[0])>>(mask.raw);
  // A blend reads the sign bit, so this comparison costs nothing.
  return Vec<T, N>::from_raw(resized < 0 ? a.raw : b.raw);
}

template <int N>
OPSMITH_INLINE bool any(Vec<bool, N> mask) {
  return detail::any_lane(mask.raw);
}

template <int N>
OPSMITH_INLINE bool all(Vec<bool, N> mask) {
  return !detail::any_lane(~mask.raw);
}

}  // namespace OPSMITH_SIMD_TARGET
}  // namespace opsmith::simd
