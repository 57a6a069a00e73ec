// How the ops of a library are named in C++, and called from it.
//
// Generated code never spells its library's name: the build defines OPSMITH_LIBRARY.
#pragma once

#include "opsmith/abi.h"
#include "opsmith/values.h"

#define OPSMITH_JOIN_TOKENS(a, b) a##b
#define OPSMITH_JOIN(a, b) OPSMITH_JOIN_TOKENS(a, b)
#define OPSMITH_QUOTE(tokens) #tokens
#define OPSMITH_TEXT(tokens) OPSMITH_QUOTE(tokens)

// Keeps apart the ops of two libraries that are linked into one program.
#define OPSMITH_NAMESPACE OPSMITH_JOIN(lib_, OPSMITH_LIBRARY)

#define OPSMITH_DECLARE_ENTRY(library, entry) \
  namespace opsmith::entries::library {       \
  extern const OpsmithOp entry;               \
  }                                           \
  static_assert(true)

#define OPSMITH_DECLARE_OP(op) OPSMITH_DECLARE_ENTRY(OPSMITH_NAMESPACE, op_##op)
#define OPSMITH_DECLARE_BUILTIN_OP(op) OPSMITH_DECLARE_ENTRY(lib_opsmith, op_##op)

namespace opsmith {

// The typed function of an op uses these, which core/eager.h defines.
class Tensor;
struct Eager;

}  // namespace opsmith
