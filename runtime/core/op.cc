#include "core/op.h"

#include <algorithm>
#include <utility>

#include "core/attribute.h"

namespace opsmith {
namespace {

template <typename Info>
int index_of(const Op& op, const std::vector<Info>& infos, std::string_view name,
             std::string_view kind) {
  const auto found =
      std::ranges::find_if(infos, [&](const Info& info) { return info.name == name; });
  if (found != infos.end()) return static_cast<int>(found - infos.begin());
  std::vector<std::string> names;
  names.reserve(infos.size());
  for (const Info& info : infos) names.emplace_back(info.name);
  op.refuse(op.entry().where, "there is no ", kind, " named '", name, "'", suggest(name, names));
}

}  // namespace

struct Op::Sink : OpsmithProtoSink {
  struct Wire {
    OpsmithGradRole role;
    const char* forward;
    const char* grad;
  };

  explicit Sink(Op& target) : OpsmithProtoSink{}, op(target) {
    set_doc = [](OpsmithProtoSink* self, const char* doc) { of(self).op.doc_ = doc; };
    add_type = [](OpsmithProtoSink* self, const OpsmithTypeInfo* type) {
      of(self).op.types_.push_back({*type, -1, {}});
    };
    add_input = [](OpsmithProtoSink* self, const OpsmithTensorInfo* input) {
      of(self).op.inputs_.push_back(*input);
    };
    add_output = [](OpsmithProtoSink* self, const OpsmithTensorInfo* output) {
      of(self).op.outputs_.push_back(*output);
    };
    add_attr = [](OpsmithProtoSink* self, const OpsmithAttrInfo* attr) {
      Op& op = of(self).op;
      op.attrs_.push_back(*attr);
      op.attrs_.back().default_value = Attribute(attr->default_value).raw(op.arena_);
    };
    add_check = [](OpsmithProtoSink* self, const char* check) {
      of(self).op.checks_.emplace_back(check);
    };
    wire_grad = [](OpsmithProtoSink* self, int role, const char* forward, const char* grad) {
      of(self).wires.push_back({static_cast<OpsmithGradRole>(role), forward, grad});
    };
  }

  static Sink& of(OpsmithProtoSink* self) { return *static_cast<Sink*>(self); }

  Op& op;
  std::vector<Wire> wires;
};

std::string TypeVariable::allowed_names() const {
  std::vector<std::string> names;
  for (int i = 0; i < kDTypeCount; ++i) {
    if (allows(static_cast<DType>(i))) names.emplace_back(kDTypeNames[i]);
  }
  return join(names);
}

Op::Op(const OpsmithOp& entry, std::string library) : entry_(entry), library_(std::move(library)) {
  Sink sink(*this);
  entry.make_proto(&sink);
  for (std::size_t i = 0; i < attrs_.size(); ++i) {
    const OpsmithAttrInfo& attr = attrs_[i];
    defaults_.push_back(attr.has_default ? to_kernel_form(*this, attr, attr.default_value, arena_)
                                         : OpsmithValue{kUnset, 0, {}});
    for (TypeVariable& type : types_) {
      if (std::string_view(type.name) == attr.name) type.attr = static_cast<int>(i);
    }
  }
  for (const OpsmithTensorInfo& input : inputs_) {
    const int variable = input_types_.emplace_back(resolve(input)).variable;
    if (variable >= 0 && !input.accumulator)
      types_[variable].inputs.push_back(static_cast<int>(input_types_.size() - 1));
  }
  for (const OpsmithTensorInfo& output : outputs_) output_types_.push_back(resolve(output));
  while (entry.cuda_kernels != nullptr && entry.cuda_kernels[cuda_kernel_count_].run != nullptr) {
    ++cuda_kernel_count_;
  }
  mutates_ = std::ranges::any_of(inputs_, &OpsmithTensorInfo::mutated);
  has_dynamic_dims_ = std::ranges::any_of(outputs_, &OpsmithTensorInfo::dynamic);
  if (outputs_.size() == 1 && outputs_[0].view_of != nullptr) {
    view_source_ = input_index(outputs_[0].view_of);
  }

  if (entry.grad == nullptr) return;
  grad_ = std::make_unique<Op>(*entry.grad, library_);
  grad_inputs_.resize(grad_->inputs_.size());
  grad_outputs_.resize(grad_->outputs_.size());
  for (const auto& [role, forward, grad] : sink.wires) {
    const bool of_input = role == kOpsmithForwardInput || role == kOpsmithInputGradient;
    GradSlot& slot = role == kOpsmithInputGradient ? grad_outputs_[grad_->output_index(grad)]
                                                   : grad_inputs_[grad_->input_index(grad)];
    slot = {role, of_input ? input_index(forward) : output_index(forward)};
  }
}

TensorType Op::resolve(const OpsmithTensorInfo& tensor) const {
  if (const auto fixed = parse_dtype(tensor.type)) return {-1, *fixed};
  return {index_of(*this, types_, tensor.type, "type")};
}

int Op::input_index(std::string_view name) const { return index_of(*this, inputs_, name, "input"); }

int Op::output_index(std::string_view name) const {
  return index_of(*this, outputs_, name, "output");
}

int Op::attr_index(std::string_view name) const { return index_of(*this, attrs_, name, "attr"); }

std::optional<int> Op::gradient_slot(int input) const {
  const auto found = std::ranges::find(grad_outputs_, input, &GradSlot::forward);
  if (found == grad_outputs_.end()) return std::nullopt;
  return static_cast<int>(found - grad_outputs_.begin());
}

}  // namespace opsmith
