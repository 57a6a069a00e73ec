// The values that one thread works on at once, and their 16-byte loads and stores.
#pragma once

#include "opsmith/cuda/scalar.h"

namespace opsmith::cuda {

inline constexpr int kVectorBytes = 16;

// The lanes at which the widest of Ts, as it lies in memory, fills one access. More than 8 would
// cost more in code than they gain.
template <typename... Ts>
inline constexpr int kLanes = [] {
  std::size_t widest = 2;
  ((widest = sizeof(Ts) > widest ? sizeof(Ts) : widest), ...);
  return kVectorBytes / static_cast<int>(widest);
}();

template <typename T, int N>
struct Vec {
  using Element = T;
  static constexpr int kSize = N;

  T lanes[N];

  Vec() = default;
  OPSMITH_HOST_DEVICE explicit Vec(T value) {
    OPSMITH_UNROLL()
    for (int i = 0; i < N; ++i) lanes[i] = value;
  }

  OPSMITH_HOST_DEVICE T& operator[](int i) { return lanes[i]; }
  OPSMITH_HOST_DEVICE T operator[](int i) const { return lanes[i]; }
};

// A value that is the same throughout a pass, while it is computed ahead of that pass.
template <typename T>
using Uniform = Vec<T, 1>;

template <typename Vector, typename Value>
OPSMITH_HOST_DEVICE Vector splat(Value value) {
  if constexpr (std::is_arithmetic_v<Value>) {
    return Vector(static_cast<typename Vector::Element>(value));
  } else {
    return splat<Vector>(value[0]);
  }
}

#define OPSMITH_LANEWISE(name, function)                                      \
  template <int N, typename... T>                                             \
  OPSMITH_HOST_DEVICE auto name(const Vec<T, N>&... operands) {               \
    Vec<decltype(scalar::function(operands[0]...)), N> result;                \
    OPSMITH_UNROLL()                                                          \
    for (int i = 0; i < N; ++i) result[i] = scalar::function(operands[i]...); \
    return result;                                                            \
  }
#define OPSMITH_FUNCTION(name) OPSMITH_LANEWISE(name, name)
#define OPSMITH_OPERATOR(symbol, name)                                               \
  OPSMITH_FUNCTION(name)                                                             \
  template <typename T, int N>                                                       \
  OPSMITH_HOST_DEVICE auto operator symbol(const Vec<T, N>& a, const Vec<T, N>& b) { \
    return name(a, b);                                                               \
  }

OPSMITH_OPERATOR(+, add)
OPSMITH_OPERATOR(-, subtract)
OPSMITH_OPERATOR(*, multiply)
OPSMITH_OPERATOR(/, divide)
OPSMITH_OPERATOR(<, less)
OPSMITH_OPERATOR(<=, less_equal)
OPSMITH_OPERATOR(>, greater)
OPSMITH_OPERATOR(>=, greater_equal)
OPSMITH_OPERATOR(==, equal)
OPSMITH_OPERATOR(!=, not_equal)
OPSMITH_OPERATOR(&, bitwise_and)
OPSMITH_OPERATOR(|, bitwise_or)
OPSMITH_OPERATOR(^, bitwise_xor)
OPSMITH_FUNCTION(negative)
OPSMITH_FUNCTION(invert)
OPSMITH_FUNCTION(where)
OPSMITH_FUNCTION(abs)
OPSMITH_FUNCTION(sign)
OPSMITH_FUNCTION(minimum)
OPSMITH_FUNCTION(maximum)
OPSMITH_FUNCTION(floor)
OPSMITH_FUNCTION(ceil)
OPSMITH_FUNCTION(round)
OPSMITH_FUNCTION(isnan)
OPSMITH_FUNCTION(isinf)
OPSMITH_FUNCTION(sqrt)
OPSMITH_FUNCTION(rsqrt)
OPSMITH_FUNCTION(exp)
OPSMITH_FUNCTION(expm1)
OPSMITH_FUNCTION(log)
OPSMITH_FUNCTION(log1p)
OPSMITH_FUNCTION(sin)
OPSMITH_FUNCTION(cos)
OPSMITH_FUNCTION(tanh)
OPSMITH_FUNCTION(erf)
OPSMITH_FUNCTION(erfc)
OPSMITH_FUNCTION(sigmoid)
OPSMITH_FUNCTION(power)
OPSMITH_FUNCTION(floor_divide)
OPSMITH_FUNCTION(remainder)

#undef OPSMITH_OPERATOR
#undef OPSMITH_FUNCTION
#undef OPSMITH_LANEWISE

template <typename T, int N>
OPSMITH_HOST_DEVICE Vec<T, N> operator-(const Vec<T, N>& x) {
  return negative(x);
}

template <typename T, int N>
OPSMITH_HOST_DEVICE Vec<T, N> operator~(const Vec<T, N>& x) {
  return invert(x);
}

// Converts to S, and holds the result as S is computed.
template <typename S, typename T, int N>
OPSMITH_HOST_DEVICE Vec<Acc<S>, N> cast(const Vec<T, N>& x) {
  Vec<Acc<S>, N> result;
  OPSMITH_UNROLL()
  for (int i = 0; i < N; ++i) result[i] = scalar::convert<S>(x[i]);
  return result;
}

template <int kBytes>
using Word = std::conditional_t<
    kBytes == 1, std::uint8_t,
    std::conditional_t<kBytes == 2, std::uint16_t,
                       std::conditional_t<kBytes == 4, std::uint32_t, std::uint64_t>>>;

// N elements of kItem bytes, as they lie in memory. They are held as whole words, so that nothing
// waits for a load until its elements are used.
template <int kItem, int N>
struct alignas(kItem* N < kVectorBytes ? kItem * N : kVectorBytes) Bits {
  static constexpr int kWordBytes = kItem == 8 ? 8 : kItem * N < 4 ? kItem * N : 4;
  static constexpr int kPerWord = kWordBytes / kItem;
  using Item = Word<kItem>;

  Word<kWordBytes> words[N / kPerWord];

  OPSMITH_HOST_DEVICE Item get(int i) const {
    return static_cast<Item>(words[i / kPerWord] >> (8 * kItem * (i % kPerWord)));
  }

  // In order, from the first.
  OPSMITH_HOST_DEVICE void put(int i, Item item) {
    auto& word = words[i / kPerWord];
    word =
        i % kPerWord == 0 ? item : word | (Word<kWordBytes>{item} << (8 * kItem * (i % kPerWord)));
  }
};

template <typename T, int N>
OPSMITH_HOST_DEVICE Vec<Acc<T>, N> decode(const Bits<sizeof(T), N>& bits) {
  Vec<Acc<T>, N> result;
  OPSMITH_UNROLL()
  for (int i = 0; i < N; ++i) {
    if constexpr (std::is_same_v<T, bool>) {
      result[i] = bits.get(i) != 0;
    } else {
      result[i] = bit_cast<T>(bits.get(i));
    }
  }
  return result;
}

template <typename T, typename U, int N>
OPSMITH_HOST_DEVICE Bits<sizeof(T), N> encode(const Vec<U, N>& values) {
  Bits<sizeof(T), N> bits;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if constexpr (kIsHalf<T> && N > 1) {
    OPSMITH_UNROLL()
    for (int i = 0; i < N; i += 2) {
      const float low = scalar::before_half(values[i]);
      const float high = scalar::before_half(values[i + 1]);
      if constexpr (std::is_same_v<T, Half>) {
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits.words[i / 2]) : "f"(high), "f"(low));
      } else {
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits.words[i / 2]) : "f"(high), "f"(low));
      }
    }
  } else
#endif
  {
    OPSMITH_UNROLL()
    for (int i = 0; i < N; ++i)
      bits.put(i, bit_cast<Word<sizeof(T)>>(scalar::convert<T>(values[i])));
  }
  return bits;
}

// Whether N elements at a time can be loaded from here.
template <int N, typename T>
bool is_aligned(const T* data) {
  return reinterpret_cast<std::uintptr_t>(data) % alignof(Bits<sizeof(T), N>) == 0;
}

// The address must be aligned for N elements. Any non-zero byte is a true bool.
template <int N, typename T>
OPSMITH_HOST_DEVICE Vec<Acc<T>, N> load(const T* data) {
  const auto bits = *reinterpret_cast<const Bits<sizeof(T), N>*>(data);
  return decode<T, N>(bits);
}

template <typename T, typename U, int N>
OPSMITH_HOST_DEVICE void store(T* data, const Vec<U, N>& values) {
  *reinterpret_cast<Bits<sizeof(T), N>*>(data) = encode<T>(values);
}

}  // namespace opsmith::cuda
