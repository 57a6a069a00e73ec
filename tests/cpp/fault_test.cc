// What a caller is told when a kernel fails.
#include <gtest/gtest.h>

#include <stdexcept>

#include "core/eager.h"
#include "core/thread_pool.h"
#include "core/walk.h"
#include "fake_op.h"
#include "opsmith/compose.h"

OPSMITH_DECLARE_BUILTIN_OP(add);

namespace opsmith {
namespace {

template <void (*kKernel)(const CpuContext&, RawArgs)>
std::string error_of() {
  static constexpr OpsmithKernel kRow = cpu_kernel<kKernel>();
  static constexpr OpsmithOp kEntry = fake_op("mine", "outer", &kRow);
  try {
    call(Op(kEntry, "mine"), {}, {}, DeviceContext({}, 2));
  } catch (const CheckError& error) {
    return error.what();
  }
  return "no error";
}

void throw_on_a_thread(const CpuContext& ctx, RawArgs /*args*/) {
  ctx.parallel_for(2, kParallelWork, [](Index, Index) { throw std::out_of_range("no row {}"); });
}

TEST(Fault, ShowsWhatAnExceptionSays) {
  EXPECT_EQ(error_of<throw_on_a_thread>(),
            "outer: the kernel threw a C++ exception: no row {}  [fake.yaml:1]");
}

void throw_a_number(const CpuContext& /*ctx*/, RawArgs /*args*/) { throw 1; }

TEST(Fault, StopsAnyOtherException) {
  EXPECT_EQ(error_of<throw_a_number>(), "outer: the kernel threw a C++ exception  [fake.yaml:1]");
}

void add_unlike(const CpuContext& ctx, RawArgs /*args*/) {
  const Temporary<float> x(ctx, {2});
  const Temporary<double> y(ctx, {2});
  sdk::call(ctx, entries::lib_opsmith::op_add, {x, y}, {}, {x});
}

TEST(Fault, GivesOnePositionForACalledOp) {
  const std::string error = error_of<add_unlike>();
  EXPECT_EQ(error.substr(0, error.rfind(':')),
            "outer: add: y has dtype float64, but T is float32 (from x)  [opdefs/math/add.yaml");
}

void add_a_dim_too_many(const CpuContext& ctx, RawArgs /*args*/) {
  sdk::broadcast(Temporary<float>(ctx, {}), std::vector<Index>(OPSMITH_MAX_RANK + 1, 1));
}

TEST(Fault, NamesTheLimitOnRank) {
  EXPECT_EQ(error_of<add_a_dim_too_many>(),
            "outer: a value within the formula has more than 16 dims  [fake.yaml:1]");
}

void map_too_many(const CpuContext& ctx, RawArgs /*args*/) {
  const std::vector<OpsmithMapOperand> operands(kMaxOperands + 1);
  const OpsmithMap pass{.operands = operands.data(), .operand_count = kMaxOperands + 1};
  ctx.raw().map(&ctx.raw(), &pass);
}

void rows_too_many(const CpuContext& ctx, RawArgs /*args*/) {
  const std::vector<OpsmithRowOperand> operands(kMaxOperands + 1);
  const OpsmithRows pass{.operands = operands.data(), .operand_count = kMaxOperands + 1};
  ctx.raw().rows(&ctx.raw(), &pass);
}

TEST(Fault, NamesTheLimitOnOperands) {
  const std::string expected =
      "outer: one loop of the formula uses 257 tensors and slices, but the limit is 256; split it "
      "into several ops  [fake.yaml:1]";
  EXPECT_EQ(error_of<map_too_many>(), expected);
  EXPECT_EQ(error_of<rows_too_many>(), expected);
}

}  // namespace
}  // namespace opsmith
