// Settings that come from the environment.
#pragma once

#include <charconv>
#include <cstdlib>
#include <optional>
#include <string_view>

#include "core/error.h"

namespace opsmith {

// The whole number in the environment variable `name`, if it is set.
inline std::optional<Index> setting(const char* name, Index least, Index most) {
  const char* given = std::getenv(name);
  if (given == nullptr || *given == '\0') return std::nullopt;
  const std::string_view text = given;
  Index value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  enforce(error == std::errc() && end == text.end() && value >= least && value <= most, name,
          " is '", text, "', but must be a whole number from ", least, " to ", most);
  return value;
}

}  // namespace opsmith
