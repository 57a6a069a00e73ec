// The values of size expressions: Python's integers and lists, with dims that may be unknown.
#pragma once

#include "opsmith/abi.h"
#include "opsmith/values.h"

namespace opsmith::sizes {

// Thrown when an answer depends on a dim that is not known until run time.
struct Undecided {};

// Thrown when an expression has no value.
struct Undefined {
  const char* why;
};

[[noreturn, gnu::cold, gnu::noinline]] inline void undefined(const char* why) {
  throw Undefined{why};
}

[[noreturn, gnu::cold, gnu::noinline]] inline void undecided() { throw Undecided{}; }

// An integer that may be unknown. Arithmetic passes that on; a comparison throws Undecided.
class Int {
 public:
  constexpr Int() = default;
  constexpr Int(Index value) : raw_(value) {}  // NOLINT(google-explicit-constructor)

  constexpr bool known() const { return raw_ != OPSMITH_UNKNOWN; }
  constexpr explicit operator Index() const { return raw_; }

  Index get() const {
    if (!known()) undecided();
    return raw_;
  }

  friend bool operator==(Int a, Int b) { return a.get() == b.get(); }
  friend bool operator<(Int a, Int b) { return a.get() < b.get(); }
  friend bool operator<=(Int a, Int b) { return a.get() <= b.get(); }
  friend bool operator>(Int a, Int b) { return b < a; }
  friend bool operator>=(Int a, Int b) { return b <= a; }

  friend Int operator+(Int a, Int b) {
    return checked(a, b,
                   [](Index x, Index y, Index* z) { return __builtin_add_overflow(x, y, z); });
  }
  friend Int operator-(Int a, Int b) {
    return checked(a, b,
                   [](Index x, Index y, Index* z) { return __builtin_sub_overflow(x, y, z); });
  }
  friend Int operator*(Int a, Int b) {
    return checked(a, b,
                   [](Index x, Index y, Index* z) { return __builtin_mul_overflow(x, y, z); });
  }
  friend Int operator-(Int a) { return 0 - a; }

 private:
  template <typename Operation>
  static Int checked(Int a, Int b, Operation overflows) {
    if (!a.known() || !b.known()) return {};
    Int result;
    if (overflows(a.raw_, b.raw_, &result.raw_) || !result.known()) {
      undefined("overflows 64 bits");
    }
    return result;
  }

  Index raw_ = OPSMITH_UNKNOWN;
};

using Ints = Span<Int>;

// Whether two dims cannot be equal, whatever the unknown ones turn out to be.
inline bool differ(Int a, Int b) { return a.known() && b.known() && a != b; }

inline bool differ(Ints a, Ints b) {
  if (a.size() != b.size()) return true;
  for (Index i = 0; i < a.size(); ++i) {
    if (differ(a[i], b[i])) return true;
  }
  return false;
}

inline bool equal(Ints a, Ints b) { return !differ(a, b) && a == b; }

inline double real(Int a) { return static_cast<double>(a.get()); }
inline double real(const Scalar& a) { return a.real(); }

// `shape[-count]`, or 1 if it is shorter, as broadcasting sees it.
inline Int back(Ints shape, Int count) {
  return count > shape.size() ? 1 : shape[shape.size() - count.get()];
}

inline Span<Text> dtype_names() {
  static constexpr Text kNames[] = {kDTypeNames[0], kDTypeNames[1], kDTypeNames[2],
                                    kDTypeNames[3], kDTypeNames[4], kDTypeNames[5],
                                    kDTypeNames[6], kDTypeNames[7], kDTypeNames[8]};
  return {kNames, sizeof(kNames) / sizeof(Text)};
}

inline Int floor_divide(Int a, Int b) {
  if (b.known() && b == 0) undefined("divides by zero");
  if (!a.known() || !b.known()) return {};
  const Index x = a.get();
  const Index y = b.get();
  return x / y - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0);
}

inline Int remainder(Int a, Int b) { return a - floor_divide(a, b) * b; }

inline double divide(double a, double b) {
  if (b == 0) undefined("divides by zero");
  return a / b;
}

inline Int power(Int base, Int exponent) {
  if (!base.known() || !exponent.known()) return {};
  if (exponent < 0) undefined("raises an integer to a negative power");
  Int result = 1;
  for (Index rest = exponent.get(); rest != 0; rest /= 2) {
    if (rest % 2 != 0) result = result * base;
    if (rest > 1) base = base * base;
  }
  return result;
}

inline double power(double base, double exponent) { return __builtin_pow(base, exponent); }

// Gives an unknown integer, in place of no answer, where `compute` depends on an unknown dim.
template <typename Compute>
Int or_unknown(const Compute& compute) {
  try {
    return compute();
  } catch (const Undecided&) {
    return {};
  }
}

template <typename T>
T present(const Optional<T>& value) {
  if (!value) undefined("uses a value that is None");
  return *value;
}

template <typename List>
auto at(const List& items, Int index) {
  const Index i = index.get();
  if (i < -items.size() || i >= items.size()) undefined("has an index out of range");
  return items[i < 0 ? i + items.size() : i];
}

template <typename T, typename Item>
bool contains(Span<T> items, const Item& wanted) {
  for (const T& item : items) {
    if (item == wanted) return true;
  }
  return false;
}

template <typename T>
T sum(Span<T> items) {
  T total = 0;
  for (const T& item : items) total = total + item;
  return total;
}

template <typename T>
T prod(Span<T> items) {
  T total = 1;
  for (const T& item : items) total = total * item;
  return total;
}

template <typename T>
T extreme(Span<T> items, bool largest) {
  if (items.empty()) undefined("takes the min or max of an empty list");
  T best = items[0];
  for (const T& item : items) {
    if (largest ? best < item : item < best) best = item;
  }
  return best;
}

template <typename T>
T min(Span<T> items) {
  return extreme(items, false);
}

template <typename T>
T max(Span<T> items) {
  return extreme(items, true);
}

// A `let`, which is computed when it is first used.
template <typename Compute>
class Lazy {
 public:
  explicit Lazy(Compute compute) : compute_(compute) {}

  auto operator()() const {
    if (!value_) value_ = compute_();
    return *value_;
  }

 private:
  Compute compute_;
  mutable Optional<std::invoke_result_t<Compute>> value_;
};

// Builds lists in the memory of the call.
class Lists {
 public:
  explicit Lists(OpsmithArena* arena) : arena_(arena) {}

  template <typename T>
  T* allocate(Index count) const {
    if (count > kMaxLength) undefined("makes a list of more than 2**24 items");
    const Index bytes = (count * static_cast<Index>(sizeof(T)) + 7) / 8 * 8;
    if (arena_->end - arena_->next < bytes && !arena_->grow(arena_, bytes)) {
      undefined("runs out of memory");
    }
    void* memory = arena_->next;
    arena_->next += bytes;
    return static_cast<T*>(memory);
  }

  template <typename T>
  Span<T> list(Span<T> items) const {
    return join<T>({items});
  }

  template <typename T>
  Span<T> join(Span<Span<T>> parts) const {
    Index count = 0;
    for (const Span<T> part : parts) count += part.size();
    T* joined = allocate<T>(count);
    T* next = joined;
    for (const Span<T> part : parts) {
      for (const T& item : part) *next++ = item;
    }
    return Span<T>(joined, count);
  }

  // The items that `produce` passes to its argument: a comprehension.
  template <typename T, typename Produce>
  Span<T> collect(const Produce& produce) const {
    T* items = nullptr;
    Index count = 0;
    Index capacity = 0;
    produce([&](const T& item) {
      if (count == capacity) {
        capacity = capacity == 0 ? 8 : capacity * 2;
        T* larger = allocate<T>(capacity);
        for (Index i = 0; i < count; ++i) larger[i] = items[i];
        items = larger;
      }
      items[count++] = item;
    });
    return Span<T>(items, count);
  }

  Ints range(Int start, Int stop, Int step) const {
    if (step == 0) undefined("has a step of zero");
    const Index steps = (-floor_divide(start - stop, step)).get();
    const Index count = steps < 0 ? 0 : steps;
    Int* items = allocate<Int>(count);
    for (Index i = 0; i < count; ++i) items[i] = start + step * i;
    return {items, count};
  }

  template <typename T>
  Span<T> slice(Span<T> items, Optional<Int> start, Optional<Int> stop, Int step = 1) const {
    const Index back = step < 0 ? 1 : 0;
    const auto clamp = [&](Optional<Int> bound, Index missing) {
      if (!bound) return missing;
      const Index i = *bound < 0 ? bound->get() + items.size() : bound->get();
      return i < 0 ? -back : i >= items.size() ? items.size() - back : i;
    };
    const Index first = clamp(start, back != 0 ? items.size() - 1 : 0);
    const Index last = clamp(stop, back != 0 ? -1 : items.size());
    if (step == 1) return Span<T>(items.data() + first, last < first ? 0 : last - first);
    return collect<T>([&](const auto& add) {
      for (const Int i : range(first, last, step)) add(items[i.get()]);
    });
  }

  template <typename T>
  Span<T> sorted(Span<T> items) const {
    T* result = allocate<T>(items.size());
    for (Index i = 0; i < items.size(); ++i) {
      Index place = i;
      for (; place > 0 && items[i] < result[place - 1]; --place) result[place] = result[place - 1];
      result[place] = items[i];
    }
    return {result, items.size()};
  }

  // NumPy's rule. Beside an unknown dim, a known one other than 1 decides.
  static Int broadcast_dim(Ints dims) {
    Int result = 1;
    for (const Int dim : dims) {
      if (differ(result, dim) && result != 1 && dim != 1)
        undefined("has shapes that do not broadcast");
      if (!differ(result, 1) && (result.known() || differ(dim, 1))) result = dim;
    }
    return result;
  }

  Ints broadcast(Ints a, Ints b) const {
    if (a.size() < b.size()) return broadcast(b, a);
    const Index extra = a.size() - b.size();
    Index same = 0;
    while (same < b.size() && Index(a[extra + same]) == Index(b[same])) ++same;
    if (same == b.size()) return a;
    Int* result = allocate<Int>(a.size());
    for (Index i = 0; i < a.size(); ++i) {
      result[i] = i < extra ? a[i] : broadcast_dim({a[i], b[i - extra]});
    }
    return {result, a.size()};
  }

  // What the indices in an enum, dtype or list[bool] attr stand for.
  template <typename T>
  static T decode(Span<T> table, Index index) {
    return table[index];
  }

  template <typename T>
  Span<T> decode(Span<T> table, Span<Index> indices) const {
    return collect<T>([&](const auto& add) {
      for (const Index index : indices) add(table[index]);
    });
  }

  template <typename T, typename Stored>
  auto decode(Span<T> table, Optional<Stored> stored) const {
    using Result = Optional<decltype(decode(table, *stored))>;
    return stored ? Result(decode(table, *stored)) : Result();
  }

 private:
  static constexpr Index kMaxLength = Index{1} << 24;

  OpsmithArena* arena_;
};

}  // namespace opsmith::sizes
