// Each kernel here has one fault. With MENDED set in the environment, it is its own correct twin.
#pragma once

#include <cstdlib>

namespace opsmith::ops {

inline bool planted() { return std::getenv("MENDED") == nullptr; }

}  // namespace opsmith::ops
