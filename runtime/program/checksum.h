// The checksum of saved files.
#pragma once

#include <cstdint>
#include <string_view>

namespace opsmith {

// The CRC-32C of `bytes`, or of a longer text whose earlier part has the checksum `before`.
std::uint32_t crc32c(std::string_view bytes, std::uint32_t before = 0);

}  // namespace opsmith
