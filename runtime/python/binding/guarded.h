// Memory that shows whether a kernel went outside it.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "core/tensor.h"

namespace opsmith::python {

// Poisoned bytes between two poisoned bands. On a GPU, this is a mirror of what the kernel sees.
class Guarded {
 public:
  struct Style {
    std::byte poison;
    // In place of the second band comes a page that cannot be touched, so that reads show too. The
    // alignment of the bytes is the same either way.
    bool fenced;
  };

  Guarded(Index bytes, Index alignment, Style style);
  Guarded(const Guarded&) = delete;
  ~Guarded();

  // The host's copy of the bytes.
  std::byte* data() const { return bytes_.data(); }

  // Remembers the contents, and gives the address at which a kernel on the device finds them.
  std::byte* lend(const DeviceContext& context);
  void take_back(const DeviceContext& context) const;

  // "before" or "after" for a band that has changed since `lend`; else null.
  const char* broken_band() const;
  bool bytes_changed() const;

 private:
  bool changed(const std::byte* begin, const std::byte* end) const;

  std::span<std::byte> pages_;
  std::span<std::byte> whole_;
  std::span<std::byte> bytes_;
  std::vector<std::byte> lent_;
  Tensor on_device_;
};

}  // namespace opsmith::python
