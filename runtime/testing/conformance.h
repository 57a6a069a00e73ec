// What a generated GoogleTest calls. It runs, through the C++ API, the trials that the Python
// harness drew from the op's spec: see opsmith_add_tests.
#pragma once

#include <gtest/gtest.h>

#include "opsmith/entry.h"

#define OPSMITH_USE_TESTED_OP(op) OPSMITH_DECLARE_ENTRY(OPSMITH_NAMESPACE, op_##op)
#define OPSMITH_TESTED_OP(op) opsmith::entries::OPSMITH_NAMESPACE::op_##op

namespace opsmith::testing {

// Results agree with the oracle.
void check_values(const OpsmithOp& entry);

// Gradients agree with finite differences: all at once, and each alone with only the inputs that
// the grad op says it reads for that one.
void check_gradients(const OpsmithOp& entry);

}  // namespace opsmith::testing
