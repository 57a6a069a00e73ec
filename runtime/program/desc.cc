#include "program/desc.h"

#include <bit>
#include <climits>
#include <cstring>

#include "core/registry.h"
#include "program/framework.pb.h"

namespace opsmith {
namespace {

static_assert(std::endian::native == std::endian::little, "VarDesc.value is copied as it is");

template <typename Message>
using Repeated = google::protobuf::RepeatedPtrField<Message>;

std::string or_empty(const char* text) { return text == nullptr ? "" : text; }

Names names_of(const Repeated<std::string>& names) { return {names.begin(), names.end()}; }

void describe(const OpsmithTensorInfo& info, proto::OpProto::Var& var) {
  std::string type =
      cat(info.accumulator ? cat("acc(", info.type, ")") : info.type, or_empty(info.shape));
  if (info.duplicable) type = "list[" + type + "]";
  var.set_name(info.name);
  var.set_type(info.dispensable ? type + " | None" : type);
  var.set_doc(or_empty(info.doc));
  var.set_duplicable(info.duplicable);
  var.set_dispensable(info.dispensable);
  var.set_intermediate(info.intermediate);
  var.set_mutated(info.mutated);
  var.set_random(info.random);
  var.set_offsets_of(or_empty(info.offsets_of));
  var.set_lod(or_empty(info.lod));
  var.set_dynamic(info.dynamic);
}

void write_slots(const Slots& slots, Repeated<proto::OpDesc::Slot>& descs) {
  for (const auto& [name, variables] : slots) {
    proto::OpDesc::Slot& desc = *descs.Add();
    desc.set_name(name);
    desc.mutable_variables()->Add(variables.begin(), variables.end());
  }
}

Slots read_slots(const Repeated<proto::OpDesc::Slot>& descs) {
  Slots slots;
  for (const proto::OpDesc::Slot& desc : descs) {
    const bool added =
        slots.try_emplace(desc.name(), desc.variables().begin(), desc.variables().end()).second;
    enforce(added, "an OpDesc has two slots named '", desc.name(), "'");
  }
  return slots;
}

proto::OpDesc write_op(const Op& op, const AttributeMap& attrs) {
  proto::OpDesc desc;
  desc.set_type(op.type());
  desc.set_version(op.entry().version);
  for (const auto& [name, value] : attrs) {
    proto::OpDesc::Attr& attr = *desc.add_attrs();
    attr.set_name(name);
    *attr.mutable_value() = to_desc(value);
  }
  return desc;
}

const Op& read_op(const proto::OpDesc& desc) {
  const Op& op = Registry::global().get(desc.type());
  enforce(!desc.has_version() || desc.version() == op.entry().version, "the OpDesc is for version ",
          desc.version(), " of ", desc.type(), ", but version ", op.entry().version, " is loaded");
  return op;
}

AttributeMap read_attrs(const proto::OpDesc& desc) {
  AttributeMap attrs;
  for (const proto::OpDesc::Attr& attr : desc.attrs()) {
    const bool added = attrs.emplace(attr.name(), from_desc(attr.value())).second;
    enforce(added, "an OpDesc has two attrs named '", attr.name(), "'");
  }
  return attrs;
}

void write_variable(const VarInfo& info, proto::VarDesc& desc) {
  desc.set_name(info.name);
  desc.set_kind(static_cast<proto::VarDesc::Kind>(info.kind));
  desc.set_dtype(show(info.dtype));
  for (const Index dim : info.shape) desc.add_shape(dim == OPSMITH_UNKNOWN ? -1 : dim);
  desc.set_stop_gradient(info.stop_gradient);
  desc.set_is_gradient(info.is_gradient);
  desc.set_shared(info.shared);
  desc.set_origin(info.origin);
  desc.mutable_lod()->Add(info.lod.begin(), info.lod.end());
  if (!info.initializer) return;
  if (info.initializer->op != nullptr) {
    *desc.mutable_initializer() = write_op(*info.initializer->op, info.initializer->attrs);
    desc.set_initializer_seed(info.initializer->seed);
  } else {
    const OpsmithTensor value = info.initializer->value.view();
    desc.set_value(static_cast<const char*>(value.data), bytes_of(value));
  }
}

Tensor read_value(const VarInfo& info, const std::string& bytes) {
  const Index size = count_elements(info.shape);
  enforce(size >= 0 && size * item_size(info.dtype) == std::ssize(bytes), "the value of '",
          info.name, "' has ", bytes.size(), " bytes, which is not a ", info.type_text());
  Tensor value(info.dtype, info.shape);
  std::memcpy(value.view().data, bytes.data(), bytes.size());
  return value;
}

VarInfo read_variable(const proto::VarDesc& desc) {
  const auto dtype = parse_dtype(desc.dtype());
  enforce(dtype.has_value(), "'", desc.name(), "' has the unknown dtype '", desc.dtype(), "'");
  VarInfo info{.name = desc.name(),
               .kind = static_cast<VarKind>(desc.kind()),
               .dtype = *dtype,
               .stop_gradient = desc.stop_gradient(),
               .is_gradient = desc.is_gradient(),
               .shared = desc.shared(),
               .origin = desc.origin(),
               .lod = names_of(desc.lod())};
  for (const Index dim : desc.shape()) info.shape.push_back(dim == -1 ? OPSMITH_UNKNOWN : dim);
  if (desc.has_initializer()) {
    info.initializer = std::make_shared<Initializer>(Initializer{
        {}, &read_op(desc.initializer()), read_attrs(desc.initializer()), desc.initializer_seed()});
  } else if (desc.has_value()) {
    info.initializer = std::make_shared<Initializer>(Initializer{read_value(info, desc.value())});
  }
  return info;
}

// Returns the index of the new block.
int write_block(const Operators& ops, int parent, proto::ProgramDesc& program) {
  const int index = program.blocks_size();
  proto::BlockDesc& block = *program.add_blocks();
  block.set_parent(parent);
  for (const OperatorPtr& op : ops) {
    proto::OpDesc& desc = *block.add_ops();
    if (const NetOp* net = as_net(*op)) {
      desc.set_type(NetOp::kType);
      desc.set_block(write_block(net->ops(), index, program));
    } else {
      desc = to_desc(as_leaf(*op));
    }
    const LoopOp* loop = as_loop(*op);
    if (loop == nullptr) continue;
    const Body& body = loop->body();
    const int child = write_block(body.ops, index, program);
    proto::BlockDesc& inner = *program.mutable_blocks(child);
    inner.mutable_arguments()->Add(body.arguments.begin(), body.arguments.end());
    inner.mutable_results()->Add(body.results.begin(), body.results.end());
    inner.mutable_restored()->Add(body.restored.begin(), body.restored.end());
    for (proto::OpDesc::Attr& attr : *desc.mutable_attrs()) {
      if (attr.name() == LoopOp::kBodyAttr) attr.mutable_value()->set_integer(child);
    }
  }
  return index;
}

// Reads the blocks from last to first, so that each finds its children made.
Operators read_blocks(const proto::ProgramDesc& program) {
  std::vector<std::optional<Operators>> blocks(program.blocks_size());
  for (int index = program.blocks_size(); index-- > 0;) {
    const auto take = [&](Index child) {
      enforce(child > index && child < program.blocks_size() && blocks[child] &&
                  program.blocks(static_cast<int>(child)).parent() == index,
              "an op in block ", index, " names block ", child,
              ", which is not an unused child of that block");
      return *std::exchange(blocks[child], std::nullopt);
    };
    Operators ops;
    for (const proto::OpDesc& desc : program.blocks(index).ops()) {
      if (desc.type() == NetOp::kType) {
        ops.push_back(create_net(take(desc.block())));
      } else if (const auto kind = LoopOp::kind_of(read_op(desc))) {
        const AttributeMap attrs = read_attrs(desc);
        const auto child = attrs.get<Index>(LoopOp::kBodyAttr);
        Operators body = take(child);
        const proto::BlockDesc& block = program.blocks(static_cast<int>(child));
        ops.push_back(
            std::make_shared<LoopOp>(*kind, read_slots(desc.inputs()), read_slots(desc.outputs()),
                                     Body{names_of(block.arguments()), std::move(body),
                                          names_of(block.results()), names_of(block.restored())},
                                     attrs));
      } else {
        ops.push_back(create_op(desc));
      }
    }
    blocks[index] = std::move(ops);
  }
  return *blocks[0];
}

}  // namespace

proto::OpProto to_proto(const Op& op) {
  proto::OpProto result;
  result.set_type(op.type());
  result.set_version(op.entry().version);
  result.set_doc(std::string(op.doc()));
  for (const TypeVariable& variable : op.types()) {
    proto::OpProto::Type& type = *result.add_types();
    type.set_name(variable.name);
    for (int i = 0; i < kDTypeCount; ++i) {
      if (variable.allows(static_cast<DType>(i))) type.add_dtypes(kDTypeNames[i]);
    }
  }
  for (const OpsmithTensorInfo& info : op.inputs()) describe(info, *result.add_inputs());
  for (const OpsmithTensorInfo& info : op.outputs()) describe(info, *result.add_outputs());
  for (const OpsmithAttrInfo& info : op.attrs()) {
    proto::OpProto::Attr& attr = *result.add_attrs();
    attr.set_name(info.name);
    attr.set_type(type_text(info));
    attr.set_doc(or_empty(info.doc));
    if (info.has_default) *attr.mutable_default_value() = to_desc(Attribute(info.default_value));
  }
  result.mutable_checks()->Add(op.checks().begin(), op.checks().end());
  return result;
}

proto::Value to_desc(const Attribute& value) {
  proto::Value desc;
  const Attribute::Value* held = &value.value();
  if (const auto* boolean = std::get_if<bool>(held)) desc.set_boolean(*boolean);
  if (const auto* integer = std::get_if<Index>(held)) desc.set_integer(*integer);
  if (const auto* real = std::get_if<double>(held)) desc.set_real(*real);
  if (const auto* text = std::get_if<std::string>(held)) desc.set_text(*text);
  if (const auto* items = std::get_if<Attribute::List>(held)) {
    proto::Value::List& list = *desc.mutable_list();
    for (const Attribute& item : *items) *list.add_items() = to_desc(item);
  }
  return desc;
}

Attribute from_desc(const proto::Value& value) {
  if (value.has_boolean()) return value.boolean();
  if (value.has_integer()) return Index{value.integer()};
  if (value.has_real()) return value.real();
  if (value.has_text()) return value.text();
  if (!value.has_list()) return {};
  Attribute::List items;
  for (const proto::Value& item : value.list().items()) items.push_back(from_desc(item));
  return items;
}

proto::OpDesc to_desc(const LeafOp& op) {
  proto::OpDesc desc = write_op(op.op(), op.attrs());
  write_slots(op.inputs(), *desc.mutable_inputs());
  write_slots(op.outputs(), *desc.mutable_outputs());
  return desc;
}

OperatorPtr create_op(const proto::OpDesc& desc) {
  return std::make_shared<OperatorWithKernel>(read_op(desc), read_slots(desc.inputs()),
                                              read_slots(desc.outputs()), read_attrs(desc));
}

proto::ProgramDesc to_desc(const Program& program) {
  program.check_no_open_loop("saved");
  proto::ProgramDesc desc;
  desc.set_format_version(kProgramFormatVersion);
  desc.set_random_state(program.seed());
  proto::BlockDesc& root = *desc.mutable_blocks(write_block(program.ops(), -1, desc));
  for (const VarInfo& info : program.variables()) write_variable(info, *root.add_vars());
  return desc;
}

Program from_desc(const proto::ProgramDesc& desc) {
  enforce(desc.format_version() == kProgramFormatVersion, "the ProgramDesc has format version ",
          desc.format_version(), ", but this runtime reads version ", kProgramFormatVersion);
  enforce(desc.blocks_size() > 0 && desc.has_random_state(), "the ProgramDesc is not whole");
  std::deque<VarInfo> variables;
  for (const proto::VarDesc& var : desc.blocks(0).vars()) variables.push_back(read_variable(var));
  return {desc.random_state(), variables, read_blocks(desc)};
}

std::string serialize(const Program& program) {
  const proto::ProgramDesc desc = to_desc(program);
  enforce(desc.ByteSizeLong() <= INT_MAX, "the program, with its constants, is larger than 2 GiB");
  return desc.SerializeAsString();
}

Program parse_program(std::string_view bytes) {
  proto::ProgramDesc desc;
  const bool parsed =
      bytes.size() <= INT_MAX && desc.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
  enforce(parsed, "the bytes are not a ProgramDesc");
  return from_desc(desc);
}

}  // namespace opsmith
