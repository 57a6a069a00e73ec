// Non-owning views of attr values, shared by kernels, shape functions and callers.
#pragma once

#include <cstddef>
#include <initializer_list>

#include "opsmith/abi.h"
#include "opsmith/dtype.h"

namespace opsmith {

// A read-only run of items. The SDK avoids the standard containers, whose headers would take
// longer to compile than a whole op does.
template <typename T>
class Span {
 public:
  constexpr Span() = default;
  constexpr Span(const T* data, Index size) : data_(data), size_(size) {}
  // NOLINTNEXTLINE(google-explicit-constructor)
  constexpr Span(std::initializer_list<T> items)
      : Span(items.begin(), static_cast<Index>(items.size())) {}
  template <typename Container>
  requires requires(const Container& items) { static_cast<const T*>(items.data()); }
  constexpr Span(const Container& items)  // NOLINT(google-explicit-constructor)
      : Span(items.data(), static_cast<Index>(items.size())) {}

  constexpr const T* data() const { return data_; }
  constexpr Index size() const { return size_; }
  constexpr bool empty() const { return size_ == 0; }
  constexpr const T& operator[](Index i) const { return data_[i]; }
  constexpr const T& back() const { return data_[size_ - 1]; }
  constexpr const T* begin() const { return data_; }
  constexpr const T* end() const { return data_ + size_; }

  friend constexpr bool operator==(Span a, Span b) {
    if (a.size_ != b.size_) return false;
    for (Index i = 0; i < a.size_; ++i) {
      if (!(a[i] == b[i])) return false;
    }
    return true;
  }

 private:
  const T* data_ = nullptr;
  Index size_ = 0;
};

// The value of a `str` attr: UTF-8, with no terminator.
class Text {
 public:
  constexpr Text() : Text("", 0) {}
  constexpr Text(const char* data, Index size)
      : raw_{.kind = kOpsmithText, .count = size, .data = data} {}
  constexpr Text(const char* text)  // NOLINT(google-explicit-constructor)
      : Text(text, static_cast<Index>(__builtin_strlen(text))) {}

  const char* data() const { return static_cast<const char*>(raw_.data); }
  Index size() const { return raw_.count; }
  constexpr const OpsmithValue& raw() const { return raw_; }

  friend bool operator==(const Text& a, const Text& b) { return Span<char>(a) == Span<char>(b); }

 private:
  OpsmithValue raw_;
};

// The value of a `scalar` attr: an integer or a float, held exactly.
class Scalar {
 public:
  constexpr Scalar() : Scalar(0) {}
  template <typename T>
  requires std::is_integral_v<T>
  constexpr Scalar(T value)  // NOLINT(google-explicit-constructor)
      : raw_(whole(static_cast<Index>(value))) {}
  constexpr Scalar(double value)  // NOLINT(google-explicit-constructor)
      : raw_{.kind = kOpsmithReal, .count = 0, .real = value} {}

  bool is_integer() const { return raw_.kind == kOpsmithInteger; }
  Index integer() const { return raw_.integer; }
  double real() const { return is_integer() ? static_cast<double>(raw_.integer) : raw_.real; }
  constexpr const OpsmithValue& raw() const { return raw_; }

 private:
  static constexpr OpsmithValue whole(Index value) {
    return {.kind = kOpsmithInteger, .count = 0, .integer = value};
  }

  OpsmithValue raw_;
};

// The value of an attr that may be None.
template <typename T>
class Optional {
 public:
  constexpr Optional() = default;
  template <typename From = T>
  requires std::is_convertible_v<From, T>
  constexpr Optional(const From& value)  // NOLINT(google-explicit-constructor)
      : value_(value), present_(true) {}

  constexpr explicit operator bool() const { return present_; }
  constexpr const T& operator*() const { return value_; }
  constexpr const T* operator->() const { return &value_; }

 private:
  T value_{};
  bool present_ = false;
};

// Converts to and from the form in which values cross the C boundary.
template <typename T>
struct Codec {
  static constexpr OpsmithValue pack(T value) {
    if constexpr (std::is_floating_point_v<T>) {
      return Scalar(value).raw();
    } else {
      OpsmithValue raw = Scalar(static_cast<Index>(value)).raw();
      if (std::is_same_v<T, bool>) raw.kind = kOpsmithBoolean;
      return raw;
    }
  }
  static T unpack(const OpsmithValue& raw) {
    if constexpr (std::is_floating_point_v<T>) {
      return raw.real;
    } else {
      return static_cast<T>(raw.integer);
    }
  }
};

template <typename T>
requires kIsOneOf<T, Text, Scalar>
struct Codec<T> {
  static OpsmithValue pack(const T& value) { return value.raw(); }
  static T unpack(const OpsmithValue& raw) { return __builtin_bit_cast(T, raw); }
};

template <>
struct Codec<const char*> {
  static OpsmithValue pack(const char* text) { return Text(text).raw(); }
};

template <typename T>
struct Codec<Span<T>> {
  static_assert(sizeof(T) == sizeof(Index) || sizeof(T) == sizeof(OpsmithValue));

  static constexpr OpsmithValue pack(Span<T> items) {
    const int kind = sizeof(T) == sizeof(OpsmithValue) ? kOpsmithValues
                     : std::is_floating_point_v<T>     ? kOpsmithReals
                                                       : kOpsmithIntegers;
    OpsmithValue raw{kind, items.size(), {}};
    raw.data = items.data();
    return raw;
  }
  static Span<T> unpack(const OpsmithValue& raw) {
    return {static_cast<const T*>(raw.data), raw.count};
  }
};

template <typename T>
struct Codec<Optional<T>> {
  static OpsmithValue pack(const Optional<T>& value) {
    return value ? Codec<T>::pack(*value) : OpsmithValue{};
  }
  static Optional<T> unpack(const OpsmithValue& raw) {
    return raw.kind == kOpsmithNone ? Optional<T>() : Optional<T>(Codec<T>::unpack(raw));
  }
};

template <typename T>
constexpr OpsmithValue pack(T value) {
  return Codec<T>::pack(value);
}

inline constexpr const char* kDTypeNames[] = {"bool",    "uint8",    "int8",    "int32",  "int64",
                                              "float16", "bfloat16", "float32", "float64"};

}  // namespace opsmith
