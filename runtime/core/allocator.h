// Tensor and scratch memory, with a bounded cache of freed blocks.
//
// Reusing a large block saves the page faults that otherwise dominate a memory-bound op.
#pragma once

#include <memory>

#include "opsmith/dtype.h"

namespace opsmith::memory {

// Aligned to 64 bytes, and not null even for 0 bytes. Throws std::bad_alloc.
void* allocate(Index bytes);
// The same for a block that will live long: it is not rounded up, and never comes from the cache.
void* allocate_exactly(Index bytes);
void release(void* block) noexcept;

struct Release {
  void operator()(void* block) const { release(block); }
};
using Block = std::unique_ptr<void, Release>;

struct Stats {
  Index in_use;
  Index peak;  // Of `in_use`, since the last `reset_peak`.
  Index cached;
  Index cache_limit;
  Index allocations;
  Index system_allocations;  // Those that the cache could not serve.
};

Stats stats();
void reset_peak();

// Frees the blocks that have waited longest, whenever the cache holds more than `bytes`. The
// default is OPSMITH_CACHE_BYTES, or else 1 GiB or an eighth of physical memory if that is less.
void set_cache_limit(Index bytes);

}  // namespace opsmith::memory
