// The ops that this process knows, by library and name.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/op.h"

namespace opsmith {

inline constexpr std::string_view kBuiltinLibrary = "opsmith";

// Safe from any thread. An op, once added, stays for the life of the process.
class Registry {
 public:
  static Registry& global();

  // Adds an op and its grad op. Adding the same entry again is harmless; a rival is an error.
  void add(const OpsmithOp& entry);

  // Loads a shared op library, and returns the name that its ops go by: `alias` if one is given,
  // else its own.
  std::string load(const std::filesystem::path& path, std::string_view alias = {});

  // Takes "library.name", or a bare name: the built-in op, else the only one of that name.
  const Op& get(std::string_view type) const;

  // The op of an entry that a kernel calls, whether or not that was ever added.
  const Op& resolve(const OpsmithOp& entry);

  // Every "library.name", sorted.
  std::vector<std::string> types() const;

 private:
  struct Record {
    const OpsmithOp* entry;
    std::string origin;
    std::string forward;  // For a grad op: the type of the op that owns it.
    // Made on first use, so that loading a large library runs no proto maker.
    mutable std::unique_ptr<Op> op;
  };
  using Records = std::map<std::string, Record, std::less<>>;

  void add_all(Span<const OpsmithOp*> entries, std::string_view library, const std::string& origin);
  Records::const_iterator find(std::string_view type) const;
  const Op& build(const Records::value_type& item) const;

  mutable std::mutex mutex_;
  Records records_;
  std::unordered_map<const OpsmithOp*, std::unique_ptr<Op>> callees_;
};

}  // namespace opsmith

// Takes one op of the library `library`, its grad op and its kernels out of a static archive, and
// registers them. Write it at global scope.
#define OPSMITH_USE_LIBRARY_OP(library, op) OPSMITH_USE_ENTRY(lib_##library, op_##op)

// The same, for a built-in op.
#define OPSMITH_USE_OP(op) OPSMITH_USE_ENTRY(lib_opsmith, op_##op)

#define OPSMITH_USE_ENTRY(library, op)                                                          \
  namespace opsmith::entries::library {                                                         \
  extern const OpsmithOp op;                                                                    \
  [[maybe_unused]] static const bool used_##op = (::opsmith::Registry::global().add(op), true); \
  }                                                                                             \
  static_assert(true)
