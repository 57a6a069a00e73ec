// The loader of an installed op library.
#include <cstdio>

#include "loader/pick.h"
#include "opsmith/abi.h"

// Null if the chosen file cannot be loaded, which dlerror then describes.
extern "C" [[gnu::visibility("default")]] const OpsmithLibrary* opsmith_library() {
  namespace loader = opsmith::loader;
  // The host refuses this by its level. It is also all that a host of another ABI would read.
  static constexpr std::array<const OpsmithOp*, 1> kNoOps{};
  static constexpr OpsmithLibrary kUnusable{OPSMITH_ABI_VERSION, OPSMITH_NAME, loader::kBuilt[0],
                                            kNoOps.data()};
  // Chosen once, since a second level's ops would be rivals of the first's.
  static const char* const level = [] {
    const loader::Choice choice = loader::choose();
    if (!choice.complaint.empty()) std::fprintf(stderr, "warning: %s\n", choice.complaint.c_str());
    return choice.level;
  }();
  if (level == nullptr) return &kUnusable;
  auto* entry = reinterpret_cast<decltype(&opsmith_library)>(loader::find(level, __func__));
  return entry == nullptr ? nullptr : entry();
}
