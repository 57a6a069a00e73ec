// Runs the threads of a launch as coroutines.
#include <ucontext.h>

#include <array>
#include <deque>
#include <memory>
#include <vector>

#include "emulator.h"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace emulator {
namespace {

constexpr unsigned kWarp = 32;
constexpr unsigned kMostThreads = 1024;
constexpr std::size_t kStackBytes = 256 << 10;

struct Fiber {
  ucontext_t context;
  std::unique_ptr<char[]> stack = std::make_unique_for_overwrite<char[]>(kStackBytes);
  unsigned thread;
};

struct Barrier {
  unsigned expected;  // Threads that have ended are not waited for.
  std::vector<Fiber*> waiting;
};

struct Warp {
  Barrier barrier;
  // Two sets, so that a lane can go on to its next exchange while others read the last.
  std::array<std::array<std::uint64_t, kWarp>, 2> values;
};

// One launch runs at a time.
struct Block {
  const std::function<void()>* body;
  unsigned started;
  Barrier barrier;
  std::array<Warp, kMostThreads / kWarp> warps;
  std::array<unsigned, kMostThreads> exchanges;
  std::deque<Fiber*> ready;
  std::deque<Fiber> fibers;
  Fiber* current;
  ucontext_t scheduler;
  alignas(16) std::array<char, kSharedBytes> shared;
} block;

void open_if_full(Barrier& barrier) {
  if (barrier.waiting.size() != barrier.expected) return;
  block.ready.insert(block.ready.end(), barrier.waiting.begin(), barrier.waiting.end());
  barrier.waiting.clear();
}

void wait(Barrier& barrier) {
  barrier.waiting.push_back(block.current);
  open_if_full(barrier);
  swapcontext(&block.current->context, &block.scheduler);
}

// A fiber runs thread after thread, so a kernel that never waits needs only one. They go from the
// last to the first, which is the order that a missing barrier is least likely to survive.
void run_threads() {
  while (block.started < blockDim.x) {
    threadIdx.x = block.current->thread = blockDim.x - ++block.started;
    (*block.body)();
    for (Barrier* barrier : {&block.barrier, &block.warps[threadIdx.x / kWarp].barrier}) {
      --barrier->expected;
      open_if_full(*barrier);
    }
  }
}

[[gnu::noinline]] Fiber* start_fiber(std::size_t index) {
  if (index == block.fibers.size()) getcontext(&block.fibers.emplace_back().context);
  Fiber& fiber = block.fibers[index];
  fiber.context.uc_stack = {fiber.stack.get(), 0, kStackBytes};
  fiber.context.uc_link = &block.scheduler;
  makecontext(&fiber.context, run_threads, 0);
  return &fiber;
}

void run_block(std::size_t shared_bytes) {
  block.started = 0;
  block.barrier.expected = blockDim.x;
  for (unsigned first = 0; first < blockDim.x; first += kWarp) {
    block.warps[first / kWarp] = {{std::min(kWarp, blockDim.x - first), {}}, {}};
  }
  block.exchanges.fill(0);
  std::memset(block.shared.data(), -1, shared_bytes);
  for (std::size_t used = 0; block.started < blockDim.x || !block.ready.empty();) {
    if (block.ready.empty()) block.ready.push_back(start_fiber(used++));
    block.current = block.ready.front();
    block.ready.pop_front();
    threadIdx.x = block.current->thread;
    swapcontext(&block.scheduler, &block.current->context);
  }
  if (block.barrier.expected != 0) stop("threads wait at a barrier that the others never reach");
}

}  // namespace

cudaError_t launch(const cudaLaunchConfig_t& config, std::function<void()> thread) {
  if (config.gridDim.x == 0 || config.blockDim.x == 0 || config.blockDim.x > kMostThreads ||
      config.dynamicSmemBytes > kSharedBytes) {
    return cudaErrorInvalidConfiguration;
  }
  return submit(config.stream, [config, body = std::move(thread)] {
    gridDim = config.gridDim;
    blockDim = config.blockDim;
    block.body = &body;
    for (blockIdx.x = gridDim.x; blockIdx.x-- > 0;) run_block(config.dynamicSmemBytes);
  });
}

void* shared_memory() { return block.shared.data(); }

const std::uint64_t* exchange(std::uint64_t mine) {
  Warp& warp = block.warps[threadIdx.x / kWarp];
  if (warp.barrier.expected != kWarp) stop("a shuffle needs all 32 threads of its warp");
  auto& values = warp.values[block.exchanges[threadIdx.x]++ % 2];
  values[threadIdx.x % kWarp] = mine;
  wait(warp.barrier);
  return values.data();
}

}  // namespace emulator

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
void __syncthreads() { emulator::wait(emulator::block.barrier); }
void __syncwarp(unsigned /*mask*/) {
  emulator::wait(emulator::block.warps[threadIdx.x / emulator::kWarp].barrier);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
