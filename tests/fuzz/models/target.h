#pragma once

#include <string>

namespace opsmith::fuzz {

enum class Outcome { kRefused, kLoaded, kRan };

// Takes the bytes of either file of a save, and says how far they got.
Outcome try_input(const std::string& bytes);

}  // namespace opsmith::fuzz
