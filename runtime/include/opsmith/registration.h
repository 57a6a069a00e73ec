// What a generated registration file needs to put an op in its library's table.
#pragma once

#include "opsmith/abi.h"
#include "opsmith/args.h"
#include "opsmith/context.h"
#include "opsmith/entry.h"
#include "opsmith/kernel_table.h"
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
  return {kOpsmithCpu, dtype_key<Types...>(), run_guarded<CpuContext, Kernel>};
}

namespace generated {

using sizes::Dim, sizes::Dims, sizes::Input, sizes::Int, sizes::Ints, sizes::Lazy, sizes::Shapes;
using sizes::kAnyDim, sizes::kAnyDims;

}  // namespace generated
}  // namespace opsmith

// The kernels that the op's .cu file defines, if the build compiles that.
#ifdef OPSMITH_WITH_CUDA
#define OPSMITH_CUDA_KERNELS(op) cuda_##op
#else
#define OPSMITH_CUDA_KERNELS(op) nullptr
#endif

// Defines the table entry of an op of the library being compiled, as a symbol of its own. The
// other arguments initialise the fields of OpsmithOp that follow its name.
#define OPSMITH_REGISTER_OP(op, ...)                                       \
  namespace opsmith::entries::OPSMITH_NAMESPACE {                          \
  extern const OpsmithKernel cuda_##op[];                                  \
  constinit const OpsmithOp op_##op = {                                    \
      .library = OPSMITH_TEXT(OPSMITH_LIBRARY), .name = #op, __VA_ARGS__}; \
  }                                                                        \
  static_assert(true)
