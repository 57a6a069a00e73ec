// Small allocations that are all freed together: the shapes and attrs of calls.
#pragma once

#include <algorithm>
#include <array>
#include <new>
#include <span>

#include "core/allocator.h"
#include "opsmith/abi.h"

namespace opsmith {

// Its first two kilobytes are inline, so an arena on the stack serves most calls alone.
class Arena : public OpsmithArena {
 public:
  Arena() {
    next = first_.data();
    end = next + first_.size();
    grow = [](OpsmithArena* self, Index bytes) {
      try {
        static_cast<Arena*>(self)->add_block(bytes);
        return true;
      } catch (const std::bad_alloc&) {
        return false;
      }
    };
  }
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  ~Arena() {
    while (last_ != nullptr) {
      void* previous = *static_cast<void**>(last_);
      memory::release(last_);
      last_ = previous;
    }
  }

  // Uninitialised items, which are never destroyed.
  template <typename T>
  requires std::is_trivially_destructible_v<T> std::span<T> allocate(std::size_t count) {
    const auto bytes = static_cast<Index>((count * sizeof(T) + 7) / 8 * 8);
    if (end - next < bytes) add_block(bytes);
    void* items = next;
    next += bytes;
    return {static_cast<T*>(items), count};
  }

  template <typename T>
  T* copy(const T* items, std::size_t count) {
    T* result = allocate<T>(count).data();
    for (std::size_t i = 0; i < count; ++i) result[i] = items[i];
    return result;
  }

 private:
  void add_block(Index bytes) {
    const Index size = std::max<Index>(bytes + 8, 16384);
    void* block = memory::allocate(size);
    *static_cast<void**>(block) = last_;
    last_ = block;
    next = static_cast<char*>(block) + 8;
    end = static_cast<char*>(block) + size;
  }

  void* last_ = nullptr;  // Each block begins with a pointer to the one before.
  alignas(8) std::array<char, 2048> first_;
};

}  // namespace opsmith
