// What a generated registration file needs to put an op in its library's table.
#pragma once

#include "opsmith/abi.h"
#include "opsmith/args.h"
#include "opsmith/context.h"
#include "opsmith/entry.h"
#include "opsmith/proto_maker.h"
#include "opsmith/shapes.h"

// Protos name only the fields that differ from zero.
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

namespace opsmith {

template <void (*Make)(OpProtoMaker&)>
void proto_entry(OpsmithProtoSink* sink) noexcept {
  OpProtoMaker maker(sink);
  Make(maker);
}

template <void (*Function)(sizes::Shapes&)>
int shape_entry(OpsmithArgs* args, OpsmithArena* arena, OpsmithReporter* reporter) noexcept {
  return sizes::Shapes(args, arena, reporter).run(Function);
}

// The table row that runs `Kernel` when the op's type variables are `Types`.
template <void (*Kernel)(const CpuContext&, RawArgs), typename... Types>
constexpr OpsmithKernel cpu_kernel() {
  std::uint64_t key = 0;
  [[maybe_unused]] int byte = 0;
  ((key |= static_cast<std::uint64_t>(kDType<Types>) << (8 * byte++)), ...);
  return {kOpsmithCpu, key, [](const OpsmithContext* context, const OpsmithArgs* args) noexcept {
            return guard(context->reporter, [&] { Kernel(CpuContext(*context), RawArgs(*args)); });
          }};
}

namespace generated {

using sizes::Dim, sizes::Dims, sizes::Input, sizes::Int, sizes::Ints, sizes::Lazy, sizes::Shapes;
using sizes::kAnyDim, sizes::kAnyDims;

}  // namespace generated
}  // namespace opsmith

// Defines the table entry of an op of the library being compiled, as a symbol of its own. The
// other arguments initialise the fields of OpsmithOp that follow its name.
#define OPSMITH_REGISTER_OP(op, ...)                                       \
  namespace opsmith::entries::OPSMITH_NAMESPACE {                          \
  constinit const OpsmithOp op_##op = {                                    \
      .library = OPSMITH_TEXT(OPSMITH_LIBRARY), .name = #op, __VA_ARGS__}; \
  }                                                                        \
  static_assert(true)
