// Finds the largest elements of a row. Two vector passes narrow a long row to a few candidates.
#pragma once

#include <algorithm>
#include <numeric>

#include "common/vectors.h"
#include "lookup/rank_key.h"
#include "opsmith/context.h"

namespace opsmith::kernels {

template <typename T>
class Selector {
 public:
  // For rows of `count`, with 1 <= k <= count.
  Selector(const CpuContext& ctx, Index count, Index k)
      : count_(count),
        k_(k),
        groups_(round_up(2 * k, kN)),
        maxima_(ctx, groups_),
        keys_(ctx, count + kN),
        places_(ctx, count + kN),
        order_(ctx, count + kN) {}

  void select(const T* row, T* values, Index* indices) const {
    const bool is_long = count_ >= 2 * groups_;
    if (!is_long) {
      for (Index i = 0; i < count_; ++i) keys_[i] = rank_key(row[i]);
    }
    sort(is_long ? gather(row, threshold(row)) : count_);
    for (Index i = 0; i < k_; ++i) {
      indices[i] = is_long ? places_[order_[i]] : order_[i];
      values[i] = row[indices[i]];
    }
  }

 private:
  using Key = RankKey<T>;
  static constexpr int kN = simd::kLanes<T>;
  static constexpr Index kFewestForVectors = 5;
  static constexpr Index kMostCounted = Index{32} * kN;

  // A value that at least k elements reach: the k-th largest of the maxima of some groups.
  Acc<T> threshold(const T* row) const {
    const Index whole = count_ / groups_ * groups_;
    for (Index group = 0; group < groups_; group += kN) {
      Vector<T> even = simd::load<kN>(row + group);
      Vector<T> odd = simd::load<kN>(row + whole - groups_ + group);
      for (Index i = group + groups_; i + groups_ < whole; i += 2 * groups_) {
        even = simd::maximum(even, simd::load<kN>(row + i));
        odd = simd::maximum(odd, simd::load<kN>(row + i + groups_));
      }
      simd::store(&maxima_[group], simd::maximum(even, odd));
    }
    for (Index i = 0; i < groups_; ++i) keys_[i] = rank_key(maxima_[i]);
    sort(groups_);
    return maxima_[order_[k_ - 1]];
  }

  // Makes candidates of the elements that are not below `limit`, and gives their number.
  Index gather(const T* row, Acc<T> limit) const {
    Index* places = places_.data();
    Index found = 0;
    Index i = 0;
    for (; i + kN <= count_; i += kN) {
      for (auto lanes = lane_bits(~(simd::load<kN>(row + i) < limit)); lanes != 0;
           lanes &= lanes - 1) {
        places[found++] = i + __builtin_ctz(lanes);
      }
    }
    for (; i < count_; ++i) {
      places[found] = i;
      found += row[i] < limit ? 0 : 1;
    }
    for (Index j = 0; j < found; ++j) keys_[j] = rank_key(row[places[j]]);
    return found;
  }

  static unsigned lane_bits(simd::Vec<bool, kN> mask) {
    using Keys = simd::Vec<Key, kN>;
    if (!simd::any(mask)) return 0;
    const Keys bits = Keys::from_raw(Keys(1).raw << simd::iota<Key, kN>().raw);
    return static_cast<unsigned>(simd::reduce_sum(simd::where(mask, bits, Keys(0))));
  }

  // Puts the positions of the k largest of the first `count` keys at the front of `order_`.
  void sort(Index count) const {
    Key* keys = keys_.data();
    Index* order = order_.data();
    if (count > kMostCounted) {
      const auto is_ahead = [keys](Index a, Index b) {
        return keys[a] != keys[b] ? keys[a] > keys[b] : a < b;
      };
      std::iota(order, order + count, 0);
      std::nth_element(order, order + k_ - 1, order + count, is_ahead);
      return std::sort(order, order + k_, is_ahead);
    }
    // With few keys it is quicker to count, without a branch, how many are ahead of each.
    if (count < kFewestForVectors) {
      for (Index i = 0; i < count; ++i) {
        Index ahead = 0;
        for (Index j = 0; j < i; ++j) ahead += static_cast<Index>(keys[j] >= keys[i]);
        for (Index j = i + 1; j < count; ++j) ahead += static_cast<Index>(keys[j] > keys[i]);
        order[ahead] = i;
      }
      return;
    }
    using Keys = simd::Vec<Key, kN>;
    std::fill_n(keys + count, kN, 0);
    for (Index first = 0; first < count; first += kN) {
      const Keys own = simd::load<kN>(keys + first);
      const Index last = least(first + kN, count);
      Keys ahead(0);
      const auto add = [&](simd::Vec<bool, kN> is_ahead) {
        ahead = ahead - Keys::from_raw(is_ahead.raw);  // A true lane is -1.
      };
      for (Index j = 0; j < first; ++j) add(own <= keys[j]);
      for (Index j = first; j < last; ++j) {
        const auto is_earlier = simd::iota<Key, kN>() > static_cast<Key>(j - first);
        add((own < keys[j]) | ((own == keys[j]) & is_earlier));
      }
      for (Index j = last; j < count; ++j) add(own < keys[j]);
      Key ranks[kN];
      simd::store(ranks, ahead);
      for (Index i = first; i < last; ++i) order[ranks[i - first]] = i;
    }
  }

  Index count_;
  Index k_;
  Index groups_;
  Scratch<Acc<T>> maxima_;
  Scratch<Key> keys_;
  Scratch<Index> places_;
  Scratch<Index> order_;
};

}  // namespace opsmith::kernels
