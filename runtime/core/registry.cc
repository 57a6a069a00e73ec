#include "core/registry.h"

#include <dlfcn.h>
#include <pthread.h>

#include "core/device_context.h"

namespace opsmith {
namespace {

std::string_view bare_name(std::string_view type) { return type.substr(type.rfind('.') + 1); }

const OpsmithLibrary& open_library(const std::filesystem::path& path) {
  // Never closed: ops, and tensors made by them, may be in use until the process ends.
  void* handle = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) throw Error(cat("cannot load an op library: ", dlerror()));
  auto* entry = reinterpret_cast<decltype(&opsmith_library)>(dlsym(handle, "opsmith_library"));
  if (entry == nullptr) throw Error(cat(path.string(), " is not an opsmith op library"));
  // The loader of an installed library has none if the file for this CPU's level is unusable.
  const OpsmithLibrary* table = entry();
  if (table == nullptr) {
    const char* cause = dlerror();
    throw Error(cat("cannot load an op library: ", cause != nullptr ? cause : path.c_str()));
  }
  const OpsmithLibrary& library = *table;
  if (library.abi_version != OPSMITH_ABI_VERSION) {
    throw Error(cat(path.string(), " was built for version ", library.abi_version,
                    " of the opsmith ABI, but this runtime has version ", OPSMITH_ABI_VERSION,
                    "; rebuild it"));
  }
  if (!cpu_supports(library.cpu_level)) {
    throw Error(cat("the op library '", library.name, "' (", path.string(), ") was built for ",
                    library.cpu_level, ", which this CPU cannot run; rebuild it here"));
  }
  return library;
}

}  // namespace

Registry& Registry::global() {
  static Registry* const registry = [] {
    const auto unlock = [] { global().mutex_.unlock(); };
    // The allocator's handlers go first, so that a fork takes the locks in the order that we do.
    memory::stats();
    pthread_atfork([] { global().mutex_.lock(); }, unlock, unlock);
    return new Registry;
  }();
  return *registry;
}

void Registry::add(const OpsmithOp& entry) { add_all({&entry}, entry.library, "this program"); }

std::string Registry::load(const std::filesystem::path& path, std::string_view alias) {
  const OpsmithLibrary& library = open_library(path);
  Index count = 0;
  while (library.ops[count] != nullptr) ++count;
  const std::string_view name = alias.empty() ? library.name : alias;
  add_all({library.ops, count}, name, path.string());
  return std::string(name);
}

void Registry::add_all(Span<const OpsmithOp*> entries, std::string_view library,
                       const std::string& origin) {
  const std::lock_guard lock(mutex_);
  Records added;
  for (const OpsmithOp* entry : entries) {
    for (std::string forward; entry != nullptr; entry = entry->grad) {
      std::string type = cat(library, ".", entry->name);
      const auto known = records_.find(type);
      if (known != records_.end() && known->second.entry != entry) {
        fail("the op ", type, " is defined twice: by ", known->second.entry->where, " in ",
             known->second.origin, ", and by ", entry->where, " in ", origin);
      }
      added.emplace(type, Record{entry, origin, forward, nullptr});
      forward = std::move(type);
    }
  }
  records_.merge(added);
}

Registry::Records::const_iterator Registry::find(std::string_view type) const {
  const bool bare = bare_name(type) == type;
  auto found = bare ? records_.find(cat(kBuiltinLibrary, ".", type)) : records_.find(type);
  if (found != records_.end()) return found;

  std::vector<std::string> matches;
  std::vector<std::string> names;
  for (const auto& [known, record] : records_) {
    if (bare_name(known) == type) matches.push_back(known);
    names.emplace_back(bare ? bare_name(known) : known);
  }
  enforce(matches.size() <= 1, "the op name '", type, "' is ambiguous; write one of ",
          join(matches));
  if (matches.empty()) fail("there is no op named '", type, "'", suggest(type, names));
  return records_.find(matches[0]);
}

const Op& Registry::build(const Records::value_type& item) const {
  const auto& [type, record] = item;
  if (!record.forward.empty()) return *build(*records_.find(record.forward)).grad();
  if (!record.op) record.op = std::make_unique<Op>(*record.entry, type.substr(0, type.rfind('.')));
  return *record.op;
}

const Op& Registry::get(std::string_view type) const {
  const std::lock_guard lock(mutex_);
  return build(*find(type));
}

const Op& Registry::resolve(const OpsmithOp& entry) {
  const std::lock_guard lock(mutex_);
  std::unique_ptr<Op>& op = callees_[&entry];
  if (op) return *op;
  const OpsmithOp& real = entry.make_proto != nullptr
                              ? entry
                              : *find(cat(entry.library, ".", entry.name))->second.entry;
  enforce(real.version == entry.version, "it was built to call version ", entry.version, " of ",
          entry.name, ", but version ", real.version, " is loaded; rebuild it");
  op = std::make_unique<Op>(real, real.library);
  return *op;
}

std::vector<std::string> Registry::types() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> all;
  for (const auto& [type, record] : records_) all.push_back(type);
  return all;
}

}  // namespace opsmith
