// The exceptions of the C++ API, and the one helper that throws them.
#pragma once

#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

#include "opsmith/values.h"

namespace opsmith {

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A caller's mistake: an argument, a name or a program that breaks a rule.
class CheckError : public Error {
 public:
  using Error::Error;
};

// A CheckError for a rule of a spec. It reads "message  [file:line]".
class RuleError : public CheckError {
 public:
  RuleError(const std::string& message, const char* where)
      : CheckError(message + "  [" + where + "]"), length_(message.size()), where_(where) {}

  std::string_view message() const { return {what(), length_}; }
  const char* where() const { return where_; }

 private:
  std::size_t length_;
  const char* where_;
};

// The forms that values take in messages. A shape reads "[?, 3]" if its first dim is unknown.
inline std::string show(std::string_view text) { return std::string(text); }
std::string show(double number);
std::string show(DType dtype);
std::string show(Span<Index> shape);
std::string show(const OpsmithValue& value);

template <typename T>
requires std::is_integral_v<T> std::string show(T number) { return std::to_string(number); }

template <typename... Parts>
std::string cat(const Parts&... parts) {
  std::string text;
  ((text += show(parts)), ...);
  return text;
}

std::string join(std::span<const std::string> items, std::string_view separator = ", ");

// "; did you mean 'x'?" for the candidate nearest to `name`, or nothing if none is near.
std::string suggest(std::string_view name, std::span<const std::string> candidates);

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... message) {
  throw CheckError(cat(message...));
}

// Throws a CheckError, made of the parts of `message`, unless `condition` holds.
template <typename... Parts>
void enforce(bool condition, const Parts&... message) {
  if (!condition) fail(message...);
}

}  // namespace opsmith
