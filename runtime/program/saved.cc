#include "program/saved.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "core/registry.h"
#include "program/desc.h"
#include "program/save_folder.h"

namespace opsmith {
namespace {

std::string library_of(const std::string& type) { return type.substr(0, type.rfind('.')); }

// Visits the ops that come from libraries, which are those with a version.
template <typename Visit>
void each_library_op(proto::ProgramDesc& program, const Visit& visit) {
  for (proto::BlockDesc& block : *program.mutable_blocks()) {
    for (proto::OpDesc& op : *block.mutable_ops()) {
      if (op.has_version()) visit(op);
    }
  }
}

void set_owner(proto::ProgramDesc& program, std::uint64_t origin) {
  for (proto::BlockDesc& block : *program.mutable_blocks()) {
    for (proto::VarDesc& variable : *block.mutable_vars()) {
      variable.set_origin(origin);
      variable.clear_shared();
    }
  }
}

// The weights take the place of the first values, which may be as large as they are.
proto::ProgramDesc desc_without_first_values(const Program& program) {
  std::deque<VarInfo> variables = program.variables();
  for (VarInfo& info : variables) {
    if (info.persistent()) info.initializer.reset();
  }
  proto::ProgramDesc desc = to_desc(Program(program.seed(), variables, program.ops()));
  // Origins differ from process to process, and the same model should give the same bytes.
  set_owner(desc, 0);
  return desc;
}

// A library that is built again in one process gets an alias, which another process will not know.
void record_aliases(proto::SaveDesc& save) {
  std::set<std::string> seen;
  each_library_op(*save.mutable_program(), [&](const proto::OpDesc& desc) {
    if (!seen.insert(library_of(desc.type())).second) return;
    const Op& op = Registry::global().get(desc.type());
    if (op.library() == op.entry().library) return;
    proto::SaveDesc::Alias& alias = *save.add_aliases();
    alias.set_alias(op.library());
    alias.set_library(op.entry().library);
  });
}

void save(const Path& folder, proto::SaveDesc desc, const Program& program, Executor& executor) {
  *desc.mutable_program() = desc_without_first_values(program);
  record_aliases(desc);
  StoredTensors weights;
  for (const VarInfo& info : program.variables()) {
    if (info.persistent()) weights[info.name] = {info.dtype, info.shape};
  }
  const auto paused = executor.pause();
  write_save(folder, desc, weights,
             [&](const std::string& name) { return executor.get(program.variable(name)); });
}

// Everything that stands in the way of a load, so that one error can say it all.
class Obstacles {
 public:
  template <typename... Parts>
  void add(const Parts&... text) {
    if (++count_ <= kShown) text_ += cat("\n  ", text...);
  }

  void refuse_if_any(const Path& folder) const {
    enforce(count_ == 0, "cannot load ", folder.string(), ":", text_,
            count_ > kShown ? cat("\n  and ", count_ - kShown, " more") : "");
  }

 private:
  static constexpr int kShown = 10;

  int count_ = 0;
  std::string text_;
};

// Ties each op to the name that it has in this process, and checks its version.
void find_ops(proto::SaveDesc& save, bool all_needed, Obstacles& obstacles) {
  const Names types = Registry::global().types();
  const auto registered = [&](const std::string& type) {
    return std::ranges::binary_search(types, type);
  };
  std::set<std::string> seen;
  each_library_op(*save.mutable_program(), [&](proto::OpDesc& desc) {
    for (const proto::SaveDesc::Alias& alias : save.aliases()) {
      if (alias.alias() != library_of(desc.type()) || registered(desc.type())) continue;
      desc.set_type(alias.library() + desc.type().substr(alias.alias().size()));
    }
    const std::string& type = desc.type();
    if (!seen.insert(type).second) return;
    const std::string library = library_of(type);
    if (registered(type)) {
      const int version = Registry::global().get(type).entry().version;
      if (version == desc.version()) return;
      obstacles.add("it was saved with version ", desc.version(), " of ", type, ", but version ",
                    version, " is loaded");
    } else if (!all_needed) {
      return;
    } else if (std::ranges::find(types, library, library_of) == types.end()) {
      obstacles.add("it needs ", type, ", but the op library '", library,
                    "' is not loaded; import, build or link that first");
    } else {
      obstacles.add("it needs ", type, ", but the library '", library, "' is loaded or linked ",
                    "without that op");
    }
  });
}

// What an op keeps for its gradient may change while its version does not, since the generator
// chooses that. An output that the op no longer has matters only if another op reads it.
void drop_retired_outputs(proto::ProgramDesc& program) {
  std::unordered_set<std::string_view> read;
  each_library_op(program, [&](const proto::OpDesc& desc) {
    for (const proto::OpDesc::Slot& slot : desc.inputs()) {
      read.insert(slot.variables().begin(), slot.variables().end());
    }
  });
  const auto is_read = [&](const std::string& name) { return read.contains(name); };
  each_library_op(program, [&](proto::OpDesc& desc) {
    const auto& outputs = Registry::global().get(desc.type()).outputs();
    const auto retired = [&](const proto::OpDesc::Slot& slot) {
      return std::ranges::count(outputs, slot.name(), &OpsmithTensorInfo::name) == 0 &&
             std::ranges::none_of(slot.variables(), is_read);
    };
    auto& slots = *desc.mutable_outputs();
    slots.erase(std::remove_if(slots.begin(), slots.end(), retired), slots.end());
  });
}

// The variables of the program that the save has values for.
std::vector<const VarInfo*> match_weights(const Program& program, const StoredTensors& weights,
                                          bool strict, Obstacles& obstacles) {
  std::vector<const VarInfo*> matched;
  for (const VarInfo& info : program.variables()) {
    if (!info.persistent()) continue;
    const auto found = weights.find(info.name);
    if (found == weights.end()) {
      if (strict) obstacles.add("it lacks the ", kind_name(info.kind), " '", info.name, "'");
      continue;
    }
    const StoredTensor& stored = found->second;
    if (stored.dtype != info.dtype || stored.shape != info.shape) {
      obstacles.add("its '", info.name, "' is ", stored.dtype, Span<Index>(stored.shape),
                    ", but the program's is ", info.type_text());
    }
    matched.push_back(&info);
  }
  for (const auto& [name, stored] : weights) {
    const auto found = program.find(name);
    if (strict && !(found && program.variables()[*found].persistent())) {
      obstacles.add("it has '", name, "', which the program lacks");
    }
  }
  if (!strict && matched.empty()) obstacles.add("it has none of the program's variables");
  return matched;
}

void restore(const Path& folder, const File& file, const Program& program, Executor& executor,
             bool strict) {
  const StoredTensors weights = list_safetensors(file);
  Obstacles obstacles;
  const auto matched = match_weights(program, weights, strict, obstacles);
  obstacles.refuse_if_any(folder);
  const auto paused = executor.pause();
  for (const VarInfo* info : matched) {
    executor.set(*info, read_tensor(file, weights.at(info->name)).view());
  }
}

void check_ops(const Path& folder, proto::SaveDesc& save, bool all_needed) {
  Obstacles obstacles;
  find_ops(save, all_needed, obstacles);
  obstacles.refuse_if_any(folder);
}

// The offsets of a LoD are data too, but they are filled from the feed that they belong to.
Names feeds_of(const proto::ProgramDesc& program) {
  Names feeds;
  std::set<std::string> offsets;
  for (const proto::VarDesc& variable : program.blocks(0).vars()) {
    if (variable.kind() != proto::VarDesc::DATA) continue;
    feeds.push_back(variable.name());
    offsets.insert(variable.lod().begin(), variable.lod().end());
  }
  std::erase_if(feeds, [&](const std::string& name) { return offsets.contains(name); });
  return feeds;
}

Program read_program(const Path& folder, const proto::ProgramDesc& desc) try {
  return from_desc(desc);
} catch (const CheckError& error) {
  fail("cannot load ", folder.string(), ": ", error.what());
}

}  // namespace

void save_model(const Path& folder, const Program& program, Executor& executor, const Names& fetch,
                bool for_inference) {
  enforce(!fetch.empty(), "a model needs at least one variable to fetch");
  const Program clone = program.clone(for_inference);
  proto::SaveDesc desc;
  for (const std::string& name : fetch) {
    enforce(clone.find(program.variable(name).name).has_value(), "'", name,
            "' belongs to training, so a program for inference lacks it; to save it, turn "
            "for_inference off");
    desc.add_fetches(name);
  }
  save(folder, std::move(desc), clone.pruned(fetch), executor);
}

Model load_model(const Path& folder, Executor& executor) {
  auto [desc, weights] = open_save(folder);
  check_ops(folder, desc, /*all_needed=*/true);
  drop_retired_outputs(*desc.mutable_program());
  set_owner(*desc.mutable_program(), Program().id());
  Model model{read_program(folder, desc.program()),
              feeds_of(desc.program()),
              {desc.fetches().begin(), desc.fetches().end()}};
  restore(folder, weights, model.program, executor, /*strict=*/true);
  return model;
}

void save_checkpoint(const Path& folder, const Program& program, Executor& executor,
                     const std::string& extra) {
  proto::SaveDesc desc;
  desc.set_extra(extra);
  save(folder, std::move(desc), program, executor);
}

std::string load_checkpoint(const Path& folder, const Program& program, Executor& executor,
                            bool strict) {
  auto [desc, weights] = open_save(folder);
  if (strict) check_ops(folder, desc, /*all_needed=*/false);
  restore(folder, weights, program, executor, strict);
  return desc.extra();
}

}  // namespace opsmith
