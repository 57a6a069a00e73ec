// What the generated table of a shared op library needs.
#pragma once

#include "opsmith/cpu_level.h"
#include "opsmith/entry.h"

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

// Stands in for a built-in op that this library calls. A static link gets the real entry instead.
#define OPSMITH_IMPORT_BUILTIN_OP(op, op_version)                \
  namespace opsmith::entries::lib_opsmith {                      \
  extern constinit const OpsmithOp op_##op = {                   \
      .library = "opsmith", .name = #op, .version = op_version}; \
  }                                                              \
  static_assert(true)

#define OPSMITH_EXPORT_LIBRARY(table)                                                            \
  extern "C" [[gnu::visibility("default")]] const OpsmithLibrary* opsmith_library() {            \
    static constexpr OpsmithLibrary kLibrary{OPSMITH_ABI_VERSION, OPSMITH_TEXT(OPSMITH_LIBRARY), \
                                             OPSMITH_CPU_LEVEL, table};                          \
    return &kLibrary;                                                                            \
  }                                                                                              \
  static_assert(true)
