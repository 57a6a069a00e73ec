#include "program/operator.h"

#include <algorithm>
#include <unordered_set>

#include "core/eager.h"
#include "core/registry.h"
#include "program/lod_tensor.h"

namespace opsmith {
namespace {

const Names& find_slot(const OperatorBase& op, const Slots& slots, std::string_view slot,
                       const char* kind) {
  const auto found = slots.find(slot);
  enforce(found != slots.end(), op.type(), " has no ", kind, " named '", slot, "'");
  return found->second;
}

const std::string& only(const OperatorBase& op, const Names& names, std::string_view slot) {
  enforce(names.size() == 1, op.type(), ": ", slot, " holds ", names.size(), " variables, not one");
  return names[0];
}

void check_count(const Op& op, const OpsmithTensorInfo& info, const Names& names,
                 const char* kind) {
  if (info.duplicable || names.size() == 1 || (names.empty() && info.dispensable)) return;
  op.refuse(info.where, "the ", kind, " ", info.name,
            names.empty() ? " is missing" : " takes one variable, not a list");
}

Slots complete_inputs(const Op& op, Slots slots) {
  for (const auto& [name, variables] : slots) op.input_index(name);
  for (const OpsmithTensorInfo& info : op.inputs()) {
    const Names& names = slots[info.name];
    check_count(op, info, names, "input");
    if (std::ranges::count(names, "") != 0) op.refuse(info.where, info.name, " has an empty name");
  }
  for (const OpsmithTensorInfo& info : op.inputs()) {
    if (!info.mutated) continue;
    for (const std::string& name : slots[info.name]) {
      std::ptrdiff_t uses = 0;
      for (const auto& [slot, names] : slots) uses += std::ranges::count(names, name);
      if (uses > 1) {
        op.refuse(info.where, info.name, " is updated in place, but '", name,
                  "' is also another of the inputs");
      }
    }
  }
  return slots;
}

Slots complete_outputs(const Op& op, Slots slots) {
  for (const auto& [name, variables] : slots) op.output_index(name);
  std::unordered_set<std::string_view> written;
  for (const OpsmithTensorInfo& info : op.outputs()) {
    Names& names = slots[info.name];
    const bool single = !info.duplicable && !info.dispensable;
    if (names.empty() && single && (info.intermediate || info.on_request)) names.emplace_back();
    check_count(op, info, names, "output");
    for (const std::string& name : names) {
      if (!name.empty() && !written.insert(name).second) {
        op.refuse(info.where, "two outputs are named '", name, "'");
      }
    }
  }
  return slots;
}

}  // namespace

OperatorBase::OperatorBase(std::string type, Slots inputs, Slots outputs, AttributeMap attrs)
    : type_(std::move(type)),
      inputs_(std::move(inputs)),
      outputs_(std::move(outputs)),
      attrs_(std::move(attrs)) {}

const Names& OperatorBase::inputs(std::string_view slot) const {
  return find_slot(*this, inputs_, slot, "input");
}

const Names& OperatorBase::outputs(std::string_view slot) const {
  return find_slot(*this, outputs_, slot, "output");
}

const std::string& OperatorBase::input(std::string_view slot) const {
  return only(*this, inputs(slot), slot);
}

const std::string& OperatorBase::output(std::string_view slot) const {
  return only(*this, outputs(slot), slot);
}

LeafOp::LeafOp(const Op& op, Slots inputs, Slots outputs, const AttributeMap& attrs)
    : OperatorBase(op.type(), complete_inputs(op, std::move(inputs)),
                   complete_outputs(op, std::move(outputs)), check_attrs(op, attrs)),
      op_(&op) {}

bool LeafOp::infers() const {
  const auto training = attrs().find("training");
  return training != attrs().end() && training->second == Attribute(false);
}

Names LeafOp::updates() const {
  if (!op_->mutates() || infers()) return {};
  Names names;
  for (const OpsmithTensorInfo& info : op_->inputs()) {
    if (info.mutated) std::ranges::copy(inputs(info.name), std::back_inserter(names));
  }
  return names;
}

OperatorWithKernel::OperatorWithKernel(const Op& op, Slots inputs, Slots outputs,
                                       const AttributeMap& attrs)
    : LeafOp(op, std::move(inputs), std::move(outputs), attrs) {
  if (op.entry().kernel_count != 0 || op.library() != kBuiltinLibrary) return;
  if (std::ranges::count(op.attrs(), kOpsmithAttrBlock, &OpsmithAttrInfo::type) == 0) return;
  op.refuse(op.entry().where, "it has a body, so build it with StaticRNN or While");
}

Call OperatorWithKernel::infer(const Lookup& lookup, Arena& arena) const {
  Call call = infer_call(op(), inputs(), attrs(), lookup, arena);
  for (std::size_t slot = 0; slot < op().outputs().size(); ++slot) {
    const OpsmithTensorInfo& info = op().outputs()[slot];
    const Names& names = outputs_at(slot);
    if (!any_named(names)) {
      if (info.on_request) call.decline(slot);
    } else if (names.size() != call.output(slot).size()) {
      op().refuse(info.where, info.name, " has ", call.output(slot).size(), " tensors, but got ",
                  names.size(), " names");
    }
  }
  return call;
}

void OperatorWithKernel::run(Scope& scope, const DeviceContext& context) const {
  Arena arena;
  Call call =
      infer([&](const std::string& name) { return tensor_in(scope, name, context).view(); }, arena);
  for (std::size_t slot = 0; slot < op().inputs().size(); ++slot) {
    if (!op().inputs()[slot].mutated) continue;
    for (const std::string& name : inputs_at(slot)) {
      if (tensor_in(scope, name, context).read_only()) call.refuse_read_only(slot);
    }
  }
  // They reach the scope only after the run, since an output may have the name of an input.
  std::vector<std::tuple<std::size_t, std::string, Tensor>> results;
  for (std::size_t slot = 0; slot < op().outputs().size(); ++slot) {
    for (std::size_t item = 0; item < call.output(slot).size(); ++item) {
      const std::string& name = name_at(outputs_at(slot), item);
      if (name.empty() && op().outputs()[slot].on_request) continue;
      OpsmithTensor& output = call.output(slot)[item];
      Tensor tensor(dtype_of(output), shape_of(output), context);
      output.data = tensor.view().data;
      results.emplace_back(slot, name, std::move(tensor));
    }
  }
  call.run(context);
  for (auto& [slot, name, tensor] : results) {
    settle_output(call, slot, tensor);
    if (!name.empty()) scope.var(name).set(std::move(tensor));
  }
}

std::unique_ptr<OperatorBase> OperatorWithKernel::clone() const {
  return std::make_unique<OperatorWithKernel>(*this);
}

std::string LeafOp::heading(const Label& label) const {
  const auto slot_text = [](const OpsmithTensorInfo& info, const Names& names) {
    return info.duplicable ? cat("[", join(names), "]") : join(names);
  };
  Names results;
  for (const OpsmithTensorInfo& info : op_->outputs()) {
    Names names = outputs(info.name);
    for (std::string& name : names) name = name.empty() ? "_" : label(name);
    results.push_back(names.empty() ? "_" : slot_text(info, names));
  }
  Names arguments;
  for (const OpsmithTensorInfo& info : op_->inputs()) {
    const Names& names = inputs(info.name);
    if (!names.empty()) arguments.push_back(cat(info.name, "=", slot_text(info, names)));
  }
  for (const OpsmithAttrInfo& attr : op_->attrs()) {
    if (attr.type == kOpsmithAttrBlock && depth() != 0) continue;
    arguments.push_back(cat(attr.name, "=", attrs().at(attr.name).debug_string()));
  }
  return cat(join(results), results.empty() ? "" : " = ",
             op_->library() == kBuiltinLibrary ? op_->name() : type(), "(", join(arguments), ")");
}

OperatorPtr create_op(std::string_view type, Slots inputs, Slots outputs,
                      const AttributeMap& attrs) {
  return std::make_shared<OperatorWithKernel>(Registry::global().get(type), std::move(inputs),
                                              std::move(outputs), attrs);
}

Call infer_call(const Op& op, const Slots& inputs, const AttributeMap& attrs, const Lookup& lookup,
                Arena& arena) {
  Call call(op, arena);
  for (const auto& [slot, names] : inputs) {
    std::ranges::transform(names, call.add_input(op.input_index(slot), names.size()).begin(),
                           std::cref(lookup));
  }
  call.set_attrs(attrs);
  call.infer();
  return call;
}

const Tensor& tensor_in(const Scope& scope, const std::string& name, const DeviceContext& context) {
  const Variable& variable = scope.at(name);
  const Tensor& tensor =
      variable.holds<LoDTensor>() ? variable.get<LoDTensor>() : variable.get<Tensor>();
  enforce(tensor.defined(), "the variable '", name, "' holds no tensor");
  if (tensor.place() != context.place()) {
    fail("the variable '", name, "' is on ", tensor.place().name(), ", but the run is on ",
         context.place().name());
  }
  tensor.use_on(context);
  return tensor;
}

const std::string& name_at(const Names& names, std::size_t item) {
  static const std::string kNone;
  return item < names.size() ? names[item] : kNone;
}

bool any_named(const Names& names) { return !std::ranges::all_of(names, &std::string::empty); }

}  // namespace opsmith
