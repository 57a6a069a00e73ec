#include "core/fault.h"

#include <span>
#include <vector>

#include "core/call.h"
#include "core/layout.h"

namespace opsmith {
namespace {

std::string describe(const OpsmithFault& fault) {
  std::string message;
  std::string_view rest = fault.text;
  std::vector<std::string> named;
  for (const auto& [name, value] : std::span(fault.details, fault.detail_count)) {
    const std::size_t hole = rest.find("{}");
    if (name != nullptr) {
      named.push_back(cat(name, " = ", value));
    } else if (hole != std::string_view::npos) {
      message += rest.substr(0, hole);
      message += value.kind == kOpsmithText
                     ? std::string(static_cast<const char*>(value.data), value.count)
                     : show(value);
      rest.remove_prefix(hole + 2);
    }
  }
  message += rest;
  if (!named.empty()) message += ", but " + join(named);
  return message;
}

std::string describe_arguments(const Op& op, const OpsmithArgs& args) {
  std::vector<std::string> parts;
  for (std::size_t slot = 0; slot < op.inputs().size(); ++slot) {
    for (Index item = 0; item < std::min<Index>(args.inputs[slot].count, 8); ++item) {
      parts.push_back(cat(argument_name(op.inputs()[slot], item), " has shape ",
                          shape_of(args.inputs[slot].items[item])));
    }
  }
  // Of the attrs, only plain integers can have a part in a shape.
  for (std::size_t i = 0; i < op.attrs().size(); ++i) {
    if (op.attrs()[i].type == kOpsmithAttrInt || op.attrs()[i].type == kOpsmithAttrAxis) {
      parts.push_back(cat(op.attrs()[i].name, " = ", args.attrs[i]));
    }
  }
  return parts.empty() ? "" : " (" + join(parts) + ")";
}

}  // namespace

void FaultLog::record(OpsmithReporter* self, const OpsmithFault* fault) noexcept {
  auto& log = *static_cast<FaultLog*>(self);
  if (log.failed_.exchange(true)) return;
  log.message_ = describe(*fault);
  log.note_ = fault->note;
  log.where_ = fault->where;
  log.with_arguments_ = fault->with_arguments;
}

void FaultLog::raise(const Op& op, const OpsmithArgs& args) const {
  op.refuse(where_ != nullptr ? where_ : op.entry().where, message_,
            with_arguments_ ? describe_arguments(op, args) : "",
            note_ != nullptr ? cat(": ", note_) : "");
}

void FaultLog::raise(const OpsmithOp& op) const {
  throw RuleError(cat(op.name, ": ", message_, note_ != nullptr ? cat(": ", note_) : ""),
                  where_ != nullptr ? where_ : op.where);
}

}  // namespace opsmith
