#include "core/error.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>
#include <vector>

namespace opsmith {
namespace {

template <typename T>
std::string show_list(const OpsmithValue& value) {
  std::vector<std::string> items;
  for (const T& item : Span<T>(static_cast<const T*>(value.data), value.count)) {
    items.push_back(show(item));
  }
  return "[" + join(items) + "]";
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replace = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replace, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

std::string show_dim(Index dim) { return dim == OPSMITH_UNKNOWN ? "?" : show(dim); }

}  // namespace

std::string show(double number) {
  std::array<char, 32> digits{};
  std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string show(DType dtype) { return kDTypeNames[static_cast<int>(dtype)]; }

std::string show(Span<Index> shape) {
  std::vector<std::string> dims;
  for (const Index dim : shape) dims.push_back(show_dim(dim));
  return "[" + join(dims) + "]";
}

std::string show(const OpsmithValue& value) {
  switch (value.kind) {
    case kOpsmithBoolean:
      return value.integer != 0 ? "True" : "False";
    case kOpsmithInteger:
      return show_dim(value.integer);
    case kOpsmithReal:
      return show(value.real);
    case kOpsmithText:
      return cat("'", std::string_view(static_cast<const char*>(value.data), value.count), "'");
    case kOpsmithIntegers:
      return show(Codec<Span<Index>>::unpack(value));
    case kOpsmithReals:
      return show_list<double>(value);
    case kOpsmithValues:
      return show_list<OpsmithValue>(value);
    default:
      return "None";
  }
}

std::string join(std::span<const std::string> items, std::string_view separator) {
  std::string text;
  for (const std::string& item : items) {
    if (&item != items.data()) text += separator;
    text += item;
  }
  return text;
}

std::string suggest(std::string_view name, std::span<const std::string> candidates) {
  const std::string* best = nullptr;
  std::size_t least = name.size() / 3 + 2;
  for (const std::string& candidate : candidates) {
    const std::size_t distance = edit_distance(name, candidate);
    if (distance < least && distance < name.size()) {
      least = distance;
      best = &candidate;
    }
  }
  return best == nullptr ? "" : cat("; did you mean '", *best, "'?");
}

}  // namespace opsmith
