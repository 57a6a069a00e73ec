// A merge sort in which each entry finds its own rank, so that threads need not cooperate.
#include "lookup/sort.cuh"

namespace opsmith::kernels {
namespace {

constexpr Index kFirstRun = 64;
constexpr int kWays = 8;

__device__ bool is_before(const Entry& a, const Entry& b) {
  return a.key != b.key ? a.key < b.key : a.place < b.place;
}

// Makes sorted runs of `length` entries, a power of two: from single entries, or from kWays runs.
template <bool kIsFirst>
struct Merge {
  const Entry* source;
  Entry* target;
  OpsmithDivisor count;
  Index length;

  __device__ void operator()(Index i) const {
    Index row = i;
    const Index at = cuda::take_remainder(row, count);
    const Index first = i - (at & (length - 1));
    const Index size = least(length, count.value - (at & -length));
    const Entry* run = source + first;
    const Entry own = source[i];
    Index rank = 0;
    if constexpr (kIsFirst) {
      OPSMITH_UNROLL(8)
      for (Index j = 0; j < size; ++j) rank += is_before(run[j], own) ? 1 : 0;
    } else {
      // The searches go in step, so that their loads overlap.
      const Index part = length / kWays;
      Index found[kWays] = {};
      for (Index step = part; step > 0; step /= 2) {
        OPSMITH_UNROLL()
        for (int way = 0; way < kWays; ++way) {
          const Index probe = way * part + found[way] + step - 1;
          const bool exists = found[way] + step <= part && probe < size;
          const Entry other = run[exists ? probe : 0];
          found[way] += exists && is_before(other, own) ? step : 0;
        }
      }
      OPSMITH_UNROLL()
      for (const auto before : found) rank += before;
    }
    target[first + rank] = own;
  }
};

}  // namespace

const Entry* EntryRows::sort() const {
  Entry* const halves[] = {data(), data() + size_};
  if (count_ < 2) return halves[0];
  const OpsmithDivisor count = cuda::divisor(count_);
  ctx_.for_each(size_, Merge<true>{halves[0], halves[1], count, kFirstRun});
  int done = 1;
  for (Index length = kFirstRun; length < count_; done = 1 - done) {
    length *= kWays;
    ctx_.for_each(size_, Merge<false>{halves[done], halves[1 - done], count, length});
  }
  return halves[done];
}

}  // namespace opsmith::kernels
