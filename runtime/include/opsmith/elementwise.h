// One vectorised, threaded pass over tensors that broadcast against each other.
//
// The host walks the shapes and strides; only the innermost loop is compiled with the op.
#pragma once

#include "opsmith/args.h"
#include "opsmith/context.h"
#include "opsmith/operands.h"
#include "opsmith/simd.h"

namespace opsmith {

// A value that is the same throughout a pass, while it is computed ahead of that pass.
template <typename T>
using Uniform = simd::Vec<T, simd::kLanes<double>>;

// A `values` condition. A pass calls it for each vector, and `finish` then stops the kernel.
class ValueCheck {
 public:
  ValueCheck(const CpuContext& ctx, const Rule& rule, const char* name, Span<Detail> sizes)
      : reporter_(ctx.raw().reporter), rule_(rule), name_(name) {
    for (const Detail& size : sizes) {
      if (count_ < kMostSizes) sizes_[count_++] = size;
    }
  }

  template <int N, typename Values>
  void operator()(simd::Vec<bool, N> holds, Values values) {
    if (simd::all(holds)) return;
    int lane = 0;
    while (holds[lane]) ++lane;
    fail(pack(values[lane]));
  }

  // In a pass over rows, where only some lanes are live.
  template <int N, typename Values, typename Where>
  void operator()(simd::Vec<bool, N> holds, Values values, const Where& where) {
    (*this)(holds | ~where.live, values);
  }

  void finish() const {
    if (failed_ != 0) throw Reported{};
  }

 private:
  static constexpr int kMostSizes = 6;

  [[gnu::cold, gnu::noinline]] void fail(OpsmithValue value) {
    if (__atomic_exchange_n(&failed_, 1, __ATOMIC_RELAXED) != 0) return;
    OpsmithDetail details[kMostSizes + 2] = {Detail(rule_.text), {name_, value}};
    for (int i = 0; i < count_; ++i) details[i + 2] = sizes_[i];
    const OpsmithFault fault{
        "needs {} for every element", rule_.note, rule_.where, details, count_ + 2, false};
    reporter_->report(reporter_, &fault);
  }

  OpsmithReporter* reporter_;
  Rule rule_;
  const char* name_;
  OpsmithDetail sizes_[kMostSizes] = {};
  int count_ = 0;
  int failed_ = 0;
};

namespace sdk {

// The one element of a tensor; zero if no wanted result needs it.
template <typename T>
auto uniform(const View<T>& view) {
  using Element = Acc<std::remove_const_t<T>>;
  return Uniform<Element>(view ? static_cast<Element>(view[0]) : Element{});
}

template <typename Vector, typename Value>
Vector splat(Value value) {
  if constexpr (std::is_arithmetic_v<Value>) {
    return Vector(static_cast<typename Vector::Element>(value));
  } else {
    return splat<Vector>(value[0]);
  }
}

template <int N>
simd::Vec<bool, N> lanes_between(Index first, Index end) {
  using Lane = typename simd::Vec<bool, N>::Lane;
  const auto lane = simd::iota<Lane, N>();
  return (lane >= static_cast<Lane>(first)) & (lane < static_cast<Lane>(end));
}

template <typename T, typename Vector, int N>
void add_to(T* totals, Vector values, simd::Vec<bool, N> live) {
  const auto counted = simd::where(live, simd::cast<T>(values), simd::Vec<T, N>(0));
  simd::store(totals, simd::load<N>(totals) + counted);
}

// Where one operand stands in a pass of N lanes.
template <typename T, int N, OpsmithMapRole kRole>
class Cursor {
 public:
  Cursor(const OpsmithStream& stream, Index position, simd::Vec<bool, N> live)
      : live_(live), stream_(stream), position_(position) {}

  explicit operator bool() const { return stream_.data != nullptr; }

  auto load() const {
    return simd::load<N>(static_cast<const T*>(stream_.data) + (position_ & stream_.mask));
  }

  template <typename Vector>
  void store(Vector values) const {
    if constexpr (kRole == kOpsmithSum && kIsFloat<T>) {
      if (stream_.wide) {
        auto* target = static_cast<Acc<T>*>(stream_.data) + position_;
        return stream_.stride == 0 ? add_to(target, values, live_) : simd::store(target, values);
      }
    }
    simd::store(static_cast<T*>(stream_.data) + position_, values);
  }

 private:
  simd::Vec<bool, N> live_;  // The lanes that no other vector of the row has counted.
  OpsmithStream stream_;
  Index position_;
};

inline void next_row(void*& data, Index stride) { data = static_cast<char*>(data) + stride; }

template <int N, typename Body, typename... Cursors, int... kIndices>
[[gnu::flatten]] void map_loop(const Body& shared, const OpsmithStream* given, Index count,
                               Index rows, simd::detail::Indices<kIndices...> /*unused*/) {
  // Local copies, so that the stores cannot seem to change them.
  const Body body = shared;
  OpsmithStream streams[] = {given[kIndices]...};
  const Index last = count - N;
  simd::Vec<bool, N> live(true);
  for (Index i = 0;;) {
    do {
      body(Cursors(streams[kIndices], i, live)...);
      i += N;
    } while (i <= last);
    if (i != count) {
      live = lanes_between<N>(i - last, N);
      i = last;
    } else if (--rows != 0) {
      i = 0;
      live = simd::Vec<bool, N>(true);
      (next_row(streams[kIndices].data, given[kIndices].stride), ...);
    } else {
      return;
    }
  }
}

// Calls `body` with a Cursor for each operand, once for every N elements of their broadcast. It
// may see an element twice, and must load all that it needs before it stores. Inputs come first.
template <int N, typename Body, typename... T, OpsmithMapRole... kRoles>
void map(const CpuContext& ctx, int cost, const Body& body, Operand<T, kRoles>... operands) {
  const OpsmithMapOperand list[] = {{operands.tensor, kRoles}...};
  const auto loop = [](const void* closure, const OpsmithStream* streams, Index count, Index rows) {
    map_loop<N, Body, Cursor<T, N, kRoles>...>(*static_cast<const Body*>(closure), streams, count,
                                               rows, simd::detail::MakeIndices<sizeof...(T)>{});
  };
  const OpsmithMap pass{loop, &body, list, sizeof...(T), N, cost};
  if (ctx.raw().map(&ctx.raw(), &pass) != 0) throw Reported{};
}

}  // namespace sdk
}  // namespace opsmith
