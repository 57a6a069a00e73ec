#include "hosts/onnxruntime/node.h"

namespace opsmith::ort {

Node::Node(const Signature& signature, const AttributeReader& read, std::size_t input_count)
    : signature_(signature), inputs_(signature.op.inputs().size()) {
  check_version(read);
  find_inputs(read, input_count);
  Call call(op(), arena_);
  for (std::size_t index = 0; index < op().attrs().size(); ++index) {
    const OpsmithAttrInfo& attr = op().attrs()[index];
    const auto held = read(attr.name);
    if (!held) continue;
    attrs_.emplace_back(index, decode(op(), attr, *held).raw(arena_));
    call.set_attr(index, attrs_.back().second);
  }
  call.check_attrs();
}

void Node::check_version(const AttributeReader& read) const {
  const auto version = read("_version");
  if (!version || *version == op().entry().version) return;
  op().refuse(op().entry().where, "the model was made with version ", version->debug_string(),
              " of this op, but version ", op().entry().version, " is loaded");
}

void Node::find_inputs(const AttributeReader& read, std::size_t input_count) {
  std::size_t next = 0;
  for (const std::size_t slot : signature_.singles) {
    inputs_[slot] = {next, next < input_count ? 1U : 0U};
    next += inputs_[slot].count;
  }
  for (const std::size_t slot : signature_.lists) {
    std::size_t count = input_count - next;
    if (slot != signature_.lists.back()) {
      const OpsmithTensorInfo& info = op().inputs()[slot];
      const Attribute length = read(info.name).value_or(Attribute());
      const Index* given = std::get_if<Index>(&length.value());
      if (given == nullptr || *given < 0 || *given > static_cast<Index>(count)) {
        op().refuse(info.where, "the attribute ", info.name, " is ", length.debug_string(),
                    ", but must be the length of that list, from 0 to ", count);
      }
      count = *given;
    }
    inputs_[slot] = {next, count};
    next += count;
  }
}

}  // namespace opsmith::ort
