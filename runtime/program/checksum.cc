#include "program/checksum.h"

#include <array>
#include <cstring>

#if defined(__SSE4_2__)
#include <nmmintrin.h>
#endif

namespace opsmith {
namespace {

constexpr auto kByteRemainders = [] {
  constexpr std::uint32_t kPolynomial = 0x82f63b78;
  std::array<std::uint32_t, 256> table{};
  for (std::uint32_t byte = 0; byte < table.size(); ++byte) {
    std::uint32_t rest = byte;
    for (int bit = 0; bit < 8; ++bit) rest = rest >> 1U ^ (rest & 1U) * kPolynomial;
    table[byte] = rest;
  }
  return table;
}();

}  // namespace

std::uint32_t crc32c(std::string_view bytes, std::uint32_t before) {
  std::uint64_t state = ~before;
#if defined(__SSE4_2__)
  for (std::uint64_t word = 0; bytes.size() >= sizeof word; bytes.remove_prefix(sizeof word)) {
    std::memcpy(&word, bytes.data(), sizeof word);
    state = _mm_crc32_u64(state, word);
  }
#endif
  for (const unsigned char byte : bytes)
    state = state >> 8U ^ kByteRemainders[(state ^ byte) & 255U];
  return ~static_cast<std::uint32_t>(state);
}

}  // namespace opsmith
