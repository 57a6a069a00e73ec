// Changes to a protobuf message that leave it parseable, so that they reach the checks behind that.
#pragma once

#include <string>

namespace opsmith::fuzz {

// One field, at any depth, is changed, dropped, doubled, moved, or made like another of its number.
// Bytes that are no message are changed as they are.
std::string mutate(const std::string& bytes, unsigned seed);

}  // namespace opsmith::fuzz
