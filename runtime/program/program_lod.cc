// The part of Program that knows which variables hold the sequence offsets of which.
//
// It is all settled as ops are appended. To a run, offsets are variables like any other.
#include <algorithm>

#include "program/program.h"

namespace opsmith {
namespace {

constexpr int kMaxLodLevel = 16;

// Finds the outputs that have a row for each row of an input. It asks the op's own shape rule, with
// a telling number in place of each unknown count of rows, and so serves any op of any library.
class RowProbe {
 public:
  RowProbe(const Program& program, const OperatorWithKernel& op) : program_(program), op_(op) {
    // An op may need its inputs to have the same rows, as `add` does.
    if (!attempt(/*same_rows=*/false)) attempt(/*same_rows=*/true);
  }

  // Null if it has none.
  const Names* lod(std::size_t slot, std::size_t item) const {
    if (!call_ || item >= call_->output(slot).size()) return nullptr;
    const OpsmithTensor& output = call_->output(slot)[item];
    for (const auto& [rows, lod] : lods_) {
      if (output.rank > 0 && output.shape[0] == rows) return lod;
    }
    return nullptr;
  }

 private:
  // Small enough to multiply by other dims. The rest follow too closely to be sums or multiples.
  static constexpr Index kFirstRows = 1'000'003;

  bool attempt(bool same_rows) {
    lods_.clear();
    Index next = kFirstRows;
    const auto lookup = [&](const std::string& name) {
      const VarInfo& info = program_.variable(name);
      OpsmithTensor tensor = info.view();
      if (tensor.rank == 0 || info.shape[0] != OPSMITH_UNKNOWN) return tensor;
      if (holds_offsets(name)) return tensor;
      Index* shape = arena_.copy(tensor.shape, tensor.rank);
      shape[0] = same_rows ? kFirstRows : next += 10'007;
      for (const auto& [rows, lod] : lods_) {
        if (*lod == info.lod) shape[0] = rows;
      }
      if (!info.lod.empty()) lods_.emplace_back(shape[0], &info.lod);
      tensor.shape = shape;
      tensor.size = count_elements(shape_of(tensor));
      enforce(tensor.size != -1, "the probe is too large");
      return tensor;
    };
    try {
      call_ = op_.infer(lookup, arena_);
    } catch (const CheckError&) {
      return false;
    }
    call_->forget_dynamic_dims();
    return true;
  }

  bool holds_offsets(const std::string& name) const {
    return std::ranges::any_of(op_.op().inputs(), [&](const OpsmithTensorInfo& info) {
      return info.offsets_of != nullptr && std::ranges::count(op_.inputs(info.name), name) != 0;
    });
  }

  const Program& program_;
  const OperatorWithKernel& op_;
  Arena arena_;
  std::optional<Call> call_;
  std::vector<std::pair<Index, const Names*>> lods_;
};

}  // namespace

const VarInfo& Program::add_data(std::string name, DType dtype, std::vector<Index> shape,
                                 int lod_level) {
  enforce(lod_level >= 0 && lod_level <= kMaxLodLevel, "the lod_level of '", name, "' is ",
          lod_level, ", but must be from 0 to ", kMaxLodLevel);
  enforce(lod_level == 0 || (!shape.empty() && shape[0] == OPSMITH_UNKNOWN), "'", name,
          "' has a LoD, so its first dim counts the rows of all sequences, and must be None");
  const std::size_t added = variables_.size();
  atomically([&] {
    declare({name, VarKind::kData, dtype, std::move(shape)});
    for (int level = 0; level < lod_level; ++level) {
      const VarInfo& offsets =
          declare({cat(name, "@LOD", level), VarKind::kData, DType::kInt64, {OPSMITH_UNKNOWN}});
      variables_[added].lod.push_back(offsets.name);
    }
  });
  return variables_[added];
}

void Program::fill_offsets(const Op& op, Slots& inputs) const {
  for (const OpsmithTensorInfo& info : op.inputs()) {
    if (info.offsets_of == nullptr || !inputs[info.name].empty()) continue;
    const Names& rows = inputs[info.offsets_of];
    if (rows.empty()) continue;
    const Names& lod = variable(rows[0]).lod;
    if (!lod.empty()) {
      inputs[info.name] = {lod.back()};
    } else if (!info.dispensable) {
      op.refuse(info.where, info.offsets_of, " must be made of sequences, but '", rows[0],
                "' has no LoD; declare its data with lod_level=1");
    }
  }
}

void Program::pass_lod(const OperatorWithKernel& op) {
  const Op& schema = op.op();
  const auto lod_of = [&](const char* slot) {
    const Names& names = op.inputs(slot);
    return names.empty() ? Names() : variable(names[0]).lod;
  };
  const auto has_lod = [&](const auto& slot) {
    return std::ranges::any_of(slot.second,
                               [&](auto& name) { return !variable(name).lod.empty(); });
  };
  std::optional<RowProbe> probe;
  if (std::ranges::any_of(op.inputs(), has_lod)) probe.emplace(*this, op);
  for (std::size_t slot = 0; slot < schema.outputs().size() && probe; ++slot) {
    const OpsmithTensorInfo& info = schema.outputs()[slot];
    const Names& names = op.outputs_at(slot);
    for (std::size_t item = 0; item < names.size(); ++item) {
      if (names[item].empty()) continue;
      VarInfo& output = variables_[index(names[item])];
      if (output.shape.empty() || output.shape[0] != OPSMITH_UNKNOWN) continue;
      if (info.lod == nullptr) {
        if (const Names* lod = probe->lod(slot, item)) output.lod = *lod;
      } else if (const char* rows = schema.inputs()[schema.input_index(info.lod)].offsets_of) {
        // It has a row for each sequence of the last level.
        const Names lod = lod_of(rows);
        if (!lod.empty() && op.inputs(info.lod) == Names{lod.back()}) {
          output.lod.assign(lod.begin(), lod.end() - 1);
        }
      } else {
        output.lod = lod_of(info.lod);
      }
    }
  }
  for (const OpsmithTensorInfo& info : schema.outputs()) {
    if (info.offsets_of == nullptr || !any_named(op.outputs(info.name))) continue;
    if (!any_named(op.outputs(info.offsets_of))) continue;
    variables_[index(op.output(info.offsets_of))].lod = op.outputs(info.name);
  }
}

void Program::restore_lod(VarInfo& info, const Names& lod) {
  enforce(lod.empty() || !info.shape.empty(), "the scalar '", info.name, "' cannot have a LoD");
  for (const std::string& name : lod) {
    const VarInfo& offsets = variable(name);
    enforce(offsets.shape.size() == 1 && offsets.records == 0 &&
                (offsets.dtype == DType::kInt64 || offsets.dtype == DType::kInt32),
            "'", name, "' is ", offsets.type_text(), ", so it cannot be in the LoD of '", info.name,
            "'");
  }
  info.lod = lod;
}

}  // namespace opsmith
