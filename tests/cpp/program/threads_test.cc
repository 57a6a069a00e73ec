// Executors from several threads at once. These are mostly for ThreadSanitizer to watch.
#include <thread>

#include "core/registry.h"
#include "core/thread_pool.h"
#include "program/executor.h"
#include "testing.h"

OPSMITH_USE_OP(add);
OPSMITH_USE_OP(mean);
OPSMITH_USE_OP(sgd);

namespace opsmith {
namespace {

using ::testing::Each;

constexpr int kThreads = 4;
constexpr int kRuns = 25;
constexpr Index kSize = 4 * kParallelWork;

// Each run takes 1 from every element of `w`, and gives the mean of `x + x`.
Program counting_down() {
  Program program;
  program.add_data("x", DType::kFloat32, {OPSMITH_UNKNOWN});
  program.add_persistent(
      {.name = "w", .kind = VarKind::kParameter, .shape = {kSize}, .shared = true},
      {vector_of(Floats(kSize, 0))});
  const std::string ones = program.add_constant(vector_of(Floats(kSize, 1)).view()).name;
  const std::string rate = program.add_constant(Tensor::from<float>({}, {1}).view()).name;
  program.append(binary("add", "x", "x", "twice"));
  program.append(create_op("mean", {{"x", {"twice"}}}, {{"out", {"out"}}}));
  program.append(
      create_op("sgd", {{"param", {"w"}}, {"gradient", {ones}}, {"learning_rate", {rate}}}, {}));
  return program;
}

// Each run has a size of its own, so plans are made and dropped meanwhile.
void run_many(const Program& program, Executor& executor, int thread) {
  for (int i = 0; i < kRuns; ++i) {
    const Tensor x = vector_of(Floats(kSize + Index{thread} * kRuns + i, static_cast<float>(i)));
    EXPECT_EQ(floats(executor.run(program, {{"x", x}}, {"out"})[0]),
              Floats{static_cast<float>(2 * i)});
    const Floats w = floats(executor.get(program.variable("w")));
    EXPECT_EQ(w.front(), w.back());
  }
}

template <typename Work>
void on_threads(const Work& work) {
  std::vector<std::jthread> threads(kThreads);
  for (int i = 0; i < kThreads; ++i) threads[i] = std::jthread(work, i);
}

TEST(Executor, LosesNoUpdateWhenThreadsShareIt) {
  const Program program = counting_down();
  Executor executor;
  on_threads([&](int thread) { run_many(program, executor, thread); });
  EXPECT_THAT(floats(executor.get(program.variable("w"))), Each(-kThreads * kRuns));
}

TEST(Executor, SharesOnlyTheProgramWithOthers) {
  const Program program = counting_down();
  on_threads([&](int thread) {
    Executor executor;
    run_many(program, executor, thread);
    EXPECT_THAT(floats(executor.get(program.variable("w"))), Each(-kRuns));
  });
}

}  // namespace
}  // namespace opsmith
