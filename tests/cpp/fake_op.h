// Table entries written by hand, for ops that no spec would give.
#pragma once

#include "opsmith/registration.h"

namespace opsmith {

inline void describe_nothing(OpsmithProtoSink* /*sink*/) {}

// An op without tensors, which runs `kernel` if there is one.
constexpr OpsmithOp fake_op(const char* library, const char* name,
                            const OpsmithKernel* kernel = nullptr) {
  return {.library = library,
          .name = name,
          .version = 1,
          .where = "fake.yaml:1",
          .make_proto = describe_nothing,
          .infer = [](OpsmithArgs*, OpsmithArena*, OpsmithReporter*) { return 0; },
          .kernels = kernel,
          .kernel_count = kernel == nullptr ? 0 : 1};
}

}  // namespace opsmith
