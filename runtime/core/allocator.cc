#include "core/allocator.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <new>

#include "core/alignment.h"
#include "core/settings.h"

// Lets AddressSanitizer see an access past the bytes that were asked for, or to a cached block.
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes)
#endif

namespace opsmith::memory {
namespace {

constexpr Index kHugePage = Index{2} << 20;
constexpr Index kLargest = Index{1} << 56;
constexpr int kNoClass = -1;

struct Header;

struct Links {
  Header* older;
  Header* newer;
};

// Precedes every block.
struct alignas(alignment_for(0)) Header {
  void* start;  // Of what the system gave.
  Index bytes;
  int size_class;
  Links in_class;
  Links in_cache;
};

// Cached blocks in the order that they were freed.
template <Links Header::*kLinks>
struct Queue {
  Header* oldest = nullptr;
  Header* newest = nullptr;

  void push(Header* block) {
    block->*kLinks = {newest, nullptr};
    (newest != nullptr ? (newest->*kLinks).newer : oldest) = block;
    newest = block;
  }

  void remove(Header* block) {
    const auto [older, newer] = block->*kLinks;
    (older != nullptr ? (older->*kLinks).newer : oldest) = newer;
    (newer != nullptr ? (newer->*kLinks).older : newest) = older;
  }
};

// Four sizes to each power of two, so that a block is at most a quarter too large.
std::pair<int, Index> classify(Index bytes) {
  const auto last = static_cast<std::uint64_t>(std::max<Index>(bytes, 256) - 1);
  const int shift = static_cast<int>(std::bit_width(last)) - 3;
  const auto steps = static_cast<Index>(last >> shift) + 1;
  return {shift * 4 + static_cast<int>(steps) - 5, steps << shift};
}

Header* from_system(Index bytes) {
  const Index lead = alignment_for(bytes);
  const Index alignment = bytes >= 2 * kHugePage ? kHugePage : lead;
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, lead + bytes) != 0) return nullptr;
#ifdef MADV_HUGEPAGE
  if (alignment == kHugePage) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  Header* block = reinterpret_cast<Header*>(static_cast<char*>(memory) + lead) - 1;
  block->start = memory;
  return block;
}

class Cache {
 public:
  static Cache& instance() {
    // Never destroyed, since tensors may be freed while the process exits.
    static auto* const cache = new Cache;
    return *cache;
  }

  void* allocate(Index wanted, bool exactly) {
    if (wanted < 0 || wanted > kLargest) throw std::bad_alloc();
    const auto [size_class, bytes] = exactly ? std::pair(kNoClass, wanted) : classify(wanted);
    const std::lock_guard lock(mutex_);
    Header* block = exactly ? nullptr : classes_[size_class].newest;
    if (block != nullptr) {
      take(block);
    } else {
      block = fresh(bytes);
      block->size_class = size_class;
    }
    ++stats_.allocations;
    stats_.in_use += bytes;
    stats_.peak = std::max(stats_.peak, stats_.in_use);
    ASAN_POISON_MEMORY_REGION(block + 1, bytes);
    ASAN_UNPOISON_MEMORY_REGION(block + 1, wanted);
    return block + 1;
  }

  void release(void* memory) {
    Header* block = static_cast<Header*>(memory) - 1;
    const std::lock_guard lock(mutex_);
    stats_.in_use -= block->bytes;
    if (block->size_class == kNoClass || block->bytes > stats_.cache_limit) {
      return std::free(block->start);
    }
    ASAN_POISON_MEMORY_REGION(memory, block->bytes);
    classes_[block->size_class].push(block);
    all_.push(block);
    stats_.cached += block->bytes;
    trim(stats_.cache_limit);
  }

  template <typename Change>
  Stats update(const Change& change) {
    const std::lock_guard lock(mutex_);
    change(stats_);
    trim(stats_.cache_limit);
    return stats_;
  }

 private:
  Cache() {
    const Index physical = Index{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
    stats_.cache_limit = setting("OPSMITH_CACHE_BYTES", 0, kLargest)
                             .value_or(std::min(Index{1} << 30, physical / 8));
    // A fork must not copy the lists while another thread is changing them.
    const auto unlock = [] { instance().mutex_.unlock(); };
    pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
  }

  Header* fresh(Index bytes) {
    Header* block = from_system(bytes);
    if (block == nullptr) {
      trim(0);
      block = from_system(bytes);
    }
    if (block == nullptr) throw std::bad_alloc();
    ++stats_.system_allocations;
    block->bytes = bytes;
    return block;
  }

  void take(Header* block) {
    classes_[block->size_class].remove(block);
    all_.remove(block);
    stats_.cached -= block->bytes;
  }

  void trim(Index limit) {
    while (stats_.cached > limit) {
      Header* block = all_.oldest;
      take(block);
      std::free(block->start);
    }
  }

  std::mutex mutex_;
  std::array<Queue<&Header::in_class>, 256> classes_;
  Queue<&Header::in_cache> all_;
  Stats stats_{};
};

}  // namespace

void* allocate(Index bytes) { return Cache::instance().allocate(bytes, /*exactly=*/false); }

void* allocate_exactly(Index bytes) { return Cache::instance().allocate(bytes, /*exactly=*/true); }

void release(void* block) noexcept {
  if (block != nullptr) Cache::instance().release(block);
}

Stats stats() {
  return Cache::instance().update([](Stats&) {});
}

void reset_peak() {
  Cache::instance().update([](Stats& stats) { stats.peak = stats.in_use; });
}

void set_cache_limit(Index bytes) {
  enforce(bytes >= 0, "the cache limit is ", bytes, ", but must not be negative");
  Cache::instance().update([&](Stats& stats) { stats.cache_limit = bytes; });
}

}  // namespace opsmith::memory
