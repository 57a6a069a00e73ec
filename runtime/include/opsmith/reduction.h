// The reduce primitives, as they accumulate along one row of a fused kernel.
#pragma once

#include "opsmith/simd.h"

namespace opsmith::sdk {

// `kChains` partial results take turns, so that one addition need not wait for the last.
template <typename V, int kChains, typename Kind>
class Reduction {
 public:
  using Element = typename V::Element;

  // The result in every lane; or for rows that lie across the lanes, each row's in its own.
  V value{Element{}};

  template <typename At>
  void add(const At& at, V values) {
    const V updated = Kind::combine(first_, simd::where(at.live, values, identity()));
    if constexpr (kChains == 4) {
      first_ = second_, second_ = third_, third_ = fourth_, fourth_ = updated;
    } else if constexpr (kChains == 2) {
      first_ = second_, second_ = updated;
    } else {
      first_ = updated;
    }
  }

  // Between blocks of a long row. A sum sets the block aside with its rounding error, so that its
  // own error does not grow with the length of the row.
  void end_block() {
    if constexpr (kIsCompensated) {
      const V block = chains();
      const V total = total_ + block;
      const V taken = total - total_;
      error_ = error_ + ((total_ - (total - taken)) + (block - taken));
      total_ = total;
      first_ = second_ = third_ = fourth_ = identity();
    }
  }

  // What each lane has come to.
  V lanes() const {
    if constexpr (kIsCompensated) {
      // An infinite total leaves a NaN for its error.
      return total_ + (chains() + simd::where(simd::isnan(error_), identity(), error_));
    } else {
      return chains();
    }
  }

  static V identity() { return V(Kind::template identity<Element>()); }
  static V combine(V a, V b) { return Kind::combine(a, b); }
  static Element across_lanes(V values) { return Kind::across_lanes(values); }

  void finish(V result, Index extent) {
    if constexpr (Kind::kIsMean) result = result / V(static_cast<Element>(extent));
    value = result;
  }

 private:
  static constexpr bool kIsCompensated = Kind::kIsSum && kIsFloat<Element>;

  V chains() const {
    if constexpr (kChains == 4) return combine(combine(first_, second_), combine(third_, fourth_));
    return kChains == 2 ? combine(first_, second_) : first_;
  }

  V first_ = identity();
  V second_ = identity();
  V third_ = identity();
  V fourth_ = identity();
  V total_ = identity();
  V error_ = identity();
};

template <bool kMean>
struct Summing {
  static constexpr bool kIsSum = true;
  static constexpr bool kIsMean = kMean;
  template <typename T>
  static constexpr T identity() {
    return 0;
  }
  static auto combine(auto a, auto b) { return a + b; }
  static auto across_lanes(auto values) { return simd::reduce_sum(values); }
};

template <bool kLargest>
struct Picking {
  static constexpr bool kIsSum = false;
  static constexpr bool kIsMean = false;
  template <typename T>
  static constexpr T identity() {
    return extreme<T>(!kLargest);
  }
  static auto combine(auto a, auto b) {
    return kLargest ? simd::maximum(a, b) : simd::minimum(a, b);
  }
  static auto across_lanes(auto values) {
    return kLargest ? simd::reduce_max(values) : simd::reduce_min(values);
  }
};

template <typename V, int kChains>
using Sum = Reduction<V, kChains, Summing<false>>;
template <typename V, int kChains>
using Mean = Reduction<V, kChains, Summing<true>>;
template <typename V, int kChains>
using Max = Reduction<V, kChains, Picking<true>>;
template <typename V, int kChains>
using Min = Reduction<V, kChains, Picking<false>>;

}  // namespace opsmith::sdk
