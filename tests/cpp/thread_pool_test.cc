#include "core/thread_pool.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "core/host_threads.h"
#include "refused.h"

namespace opsmith {
namespace {

using Ranges = std::vector<std::pair<Index, Index>>;

template <typename Body>
void split(int threads, Index count, Index cost, const Body& body) {
  const auto call = [](const void* closure, Index begin, Index end) {
    (*static_cast<const Body*>(closure))(begin, end);
  };
  parallel_for(threads, count, cost, call, &body);
}

Ranges ranges_of(int threads, Index count, Index cost) {
  std::mutex mutex;
  Ranges ranges;
  split(threads, count, cost, [&](Index begin, Index end) {
    const std::lock_guard lock(mutex);
    ranges.emplace_back(begin, end);
  });
  std::sort(ranges.begin(), ranges.end());
  return ranges;
}

// The counts are not atomic, so that a race detector sees whether the pool orders them.
bool visits_each_once(int threads, Index count, Index cost = kParallelWork) {
  std::vector<int> visits(count);
  split(threads, count, cost, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) ++visits[i];
  });
  return std::count(visits.begin(), visits.end(), 1) == count;
}

// Ends only if two threads are in the job at once.
void meet_a_worker() {
  std::atomic<int> arrived = 0;
  split(2, 2, kParallelWork, [&](Index /*begin*/, Index /*end*/) {
    for (++arrived; arrived != 2;) std::this_thread::yield();
  });
}

// Starts a thread for each index.
struct NewThreads final : HostThreads {
  void run(Index count, RangeFn body, const void* closure) const override {
    ++jobs;
    std::vector<std::jthread> threads;
    for (Index i = 0; i < count; ++i) threads.emplace_back(body, closure, i, i + 1);
  }

  mutable std::atomic<int> jobs = 0;
};

TEST(ThreadPool, GivesAHostTheSameRanges) {
  const Ranges own = ranges_of(3, 1000, kParallelWork);
  const NewThreads host;
  EXPECT_EQ(ranges_of(3, 1000, kParallelWork), own);
  EXPECT_EQ(host.jobs, 1);
}

TEST(ThreadPool, KeepsAJobWithinAHostsJobOnItsThread) {
  const NewThreads host;
  std::atomic<int> strays = 0;
  split(2, 2, kParallelWork, [&](Index /*begin*/, Index /*end*/) {
    const auto here = std::this_thread::get_id();
    split(4, 64, kParallelWork, [&](Index /*begin*/, Index /*end*/) {
      strays += static_cast<int>(std::this_thread::get_id() != here);
    });
  });
  EXPECT_EQ(strays, 0);
  EXPECT_EQ(host.jobs, 1);
}

TEST(ThreadPool, VisitsEveryIndexOnce) {
  for (const int threads : {1, 2, 3, 7}) {
    for (const Index count : {0, 1, 2, 5, 63, 1000, 100'003}) {
      for (const Index cost : {Index{0}, Index{1}, kParallelWork, INT64_MAX}) {
        EXPECT_TRUE(visits_each_once(threads, count, cost))
            << threads << " threads, count " << count << ", cost " << cost;
      }
    }
  }
}

TEST(ThreadPool, SplitsOnlyWhatIsWorthIt) {
  EXPECT_EQ(ranges_of(4, kParallelWork - 1, 1).size(), 1);
  EXPECT_EQ(ranges_of(4, kParallelWork, 1).size(), 2);
}

TEST(ThreadPool, GivesANestedJobTheSameRanges) {
  const Ranges alone = ranges_of(3, 1001, kParallelWork);
  std::vector<Ranges> nested(4);
  split(2, 4, kParallelWork, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) nested[i] = ranges_of(3, 1001, kParallelWork);
  });
  EXPECT_EQ(nested, std::vector(4, alone));
}

TEST(ThreadPool, GivesTheSameRangesWhileBusy) {
  Ranges meanwhile;
  split(2, 2, kParallelWork, [&](Index begin, Index /*end*/) {
    if (begin == 0) std::thread([&] { meanwhile = ranges_of(3, 1001, kParallelWork); }).join();
  });
  EXPECT_EQ(meanwhile, ranges_of(3, 1001, kParallelWork));
}

TEST(ThreadPool, ServesManyCallers) {
  std::atomic<int> wrong = 0;
  std::vector<std::thread> callers(8);
  for (std::thread& caller : callers) {
    caller = std::thread([&] {
      for (int job = 0; job < 300; ++job) wrong += visits_each_once(2 + job % 4, job) ? 0 : 1;
    });
  }
  for (std::thread& caller : callers) caller.join();
  EXPECT_EQ(wrong, 0);
}

TEST(ThreadPool, HasWorkersAgainAfterAFork) {
  meet_a_worker();
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);  // A hang becomes a failure.
    meet_a_worker();
    _exit(visits_each_once(3, 1000) ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

TEST(ThreadPool, RefusesACountOutOfRange) {
  EXPECT_REFUSED(set_num_threads(0), "the thread count is 0, but must be from 1 to 256");
  EXPECT_REFUSED(set_num_threads(257), "the thread count is 257");
}

// A DeviceContext may name any count.
TEST(ThreadPool, TakesMoreThreadsThanItHasRoomFor) { EXPECT_TRUE(visits_each_once(5000, 5000)); }

}  // namespace
}  // namespace opsmith
