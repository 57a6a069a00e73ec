#include "core/allocator.h"

#include <gtest/gtest.h>

#include <cstring>
#include <new>

#include "refused.h"

namespace opsmith::memory {
namespace {

// Each test starts with an empty cache.
class Allocator : public ::testing::Test {
 protected:
  Allocator() {
    set_cache_limit(0);
    set_cache_limit(Index{1} << 30);
  }
  ~Allocator() override { set_cache_limit(limit_); }

  static bool is_cached(Index bytes) {
    const Index before = stats().system_allocations;
    const Block block(allocate(bytes));
    return stats().system_allocations == before;
  }

 private:
  Index limit_ = stats().cache_limit;
};

TEST_F(Allocator, GivesAlignedBlocksThatAreAtMostAQuarterTooLarge) {
  const Index before = stats().in_use;
  for (const Index bytes : {0, 1, 256, 257, 320, 321, 4095, 4097, 1'000'000, 5'000'000}) {
    const Block block(allocate(bytes));
    ASSERT_NE(block, nullptr);
    std::memset(block.get(), 1, bytes);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(block.get()) % (bytes < 32768 ? 64 : 4096), 0)
        << bytes;
    EXPECT_GE(stats().in_use - before, bytes);
    EXPECT_LE(stats().in_use - before, std::max<Index>(bytes + bytes / 4, 256));
  }
  EXPECT_EQ(stats().in_use, before);
}

TEST_F(Allocator, ReusesTheLatestBlockOfASize) {
  void* first = allocate(1000);
  void* second = allocate(1000);
  release(first);
  release(second);
  EXPECT_EQ(Block(allocate(1024)).get(), second);
  EXPECT_FALSE(is_cached(1025));
}

TEST_F(Allocator, EvictsTheOldestToKeepWithinItsBound) {
  set_cache_limit(4096 + 2048);
  for (const Index bytes : {2048, 4096, 1024}) release(allocate(bytes));
  EXPECT_EQ(stats().cached, 4096 + 1024);
  EXPECT_TRUE(is_cached(1024));
  EXPECT_TRUE(is_cached(4096));
  set_cache_limit(4096);
  EXPECT_EQ(stats().cached, 4096);
}

TEST_F(Allocator, EvictsNothingForABlockThatCannotFit) {
  set_cache_limit(4096);
  release(allocate(1024));
  release(allocate(8192));
  EXPECT_EQ(stats().cached, 1024);
}

TEST_F(Allocator, TracksItsPeak) {
  reset_peak();
  release(allocate(4096));
  EXPECT_EQ(stats().peak, stats().in_use + 4096);
  reset_peak();
  EXPECT_EQ(stats().peak, stats().in_use);
}

TEST_F(Allocator, RefusesImpossibleSizes) {
  EXPECT_THROW(allocate(-1), std::bad_alloc);
  EXPECT_THROW(allocate(INT64_MAX), std::bad_alloc);
  EXPECT_REFUSED(set_cache_limit(-1), "must not be negative");
}

}  // namespace
}  // namespace opsmith::memory
