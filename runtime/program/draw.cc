#include "program/draw.h"

#include <algorithm>
#include <array>
#include <cstdio>

#include "core/registry.h"
#include "program/desc.h"
#include "program/framework.pb.h"

namespace opsmith {
namespace {

// In the order of VarKind.
constexpr std::array kFills = {"white", "lightblue", "gray90", "palegreen", "khaki", "thistle"};
constexpr std::size_t kMaxAttrBytes = 60;
// Graphviz reads no longer string than 16 KiB, but joins any number of them.
constexpr std::size_t kMaxStringBytes = 2000;

bool continues_character(char byte) { return (byte & 0xc0) == 0x80; }

// In a label, Graphviz gives a meaning to backslashes and to HTML's entities.
std::string label(std::string_view text) {
  std::string result = "label=\"";
  std::size_t piece = 0;
  for (const char byte : text) {
    if (++piece > kMaxStringBytes && !continues_character(byte)) {
      result += R"(" + ")";
      piece = 0;
    }
    if (byte == '"' || byte == '\\') {
      result += {'\\', byte};
    } else if (byte == '&') {
      result += "&amp;";
    } else if (byte == '\n') {
      result += "\\n";
    } else if (static_cast<unsigned char>(byte) < ' ' || byte == '\x7f') {
      std::array<char, 8> code{};
      std::snprintf(code.data(), code.size(), R"(\\x%02x)", static_cast<unsigned char>(byte));
      result += code.data();
    } else {
      result += byte;
    }
  }
  return result + '"';
}

std::string shortened(const std::string& text) {
  if (text.size() <= kMaxAttrBytes) return text;
  std::size_t end = kMaxAttrBytes;
  while (end > 0 && continues_character(text[end])) --end;
  return text.substr(0, end) + "...";
}

// Its name, and the attrs that differ from their defaults.
std::string title(const Op& op, const proto::OpDesc& desc) {
  std::string text = op.library() == kBuiltinLibrary ? std::string(op.name()) : op.type();
  for (const proto::OpDesc::Attr& attr : desc.attrs()) {
    const OpsmithAttrInfo& info = op.attrs()[op.attr_index(attr.name())];
    const Attribute value = from_desc(attr.value());
    if (info.type == kOpsmithAttrBlock) continue;
    if (info.has_default && value == Attribute(info.default_value)) continue;
    text += cat("\n", attr.name(), "=", shortened(value.debug_string()));
  }
  return text;
}

class Drawing {
 public:
  explicit Drawing(const Program& program)
      : program_(program), desc_(to_desc(program)), drawn_(program.variables().size()) {}

  std::string text() && {
    for (const VarInfo& info : program_.variables()) {
      if (info.kind != VarKind::kTemporary) add_variable(info.name);
    }
    add_block(0);
    // A node belongs to the frame in which it is first named, so the edges come last.
    return cat("digraph program {\n",
               "node [fontname=Helvetica, fontsize=10, shape=box, style=filled, height=0.3]\n",
               "edge [fontname=Helvetica, fontsize=8, arrowsize=0.7]\n",
               "graph [fontname=Helvetica, fontsize=10, labeljust=l, ranksep=0.25]\n", nodes_,
               edges_, "}\n");
  }

 private:
  std::string add_variable(const std::string& name) {
    const int index = program_.index(name);
    std::string node = cat("v", index);
    if (drawn_[index]) return node;
    drawn_[index] = true;
    const VarInfo& info = program_.variables()[index];
    const std::string value = info.kind == VarKind::kConstant ? info.first_value_text() : "";
    nodes_ += cat(node, " [", label(cat(name, "\n", info.type_text(), value)),
                  R"(, style="filled,rounded", fillcolor=)",
                  info.is_gradient ? "mistyrose" : kFills[static_cast<int>(info.kind)], "]\n");
    return node;
  }

  void add_op(const proto::OpDesc& desc) {
    const Op& op = Registry::global().get(desc.type());
    const std::string node = cat("op", op_count_++);
    nodes_ += cat(node, " [", label(title(op, desc)), ", fillcolor=gray25, fontcolor=white]\n");
    const auto slot_label = [](const auto& slots, const proto::OpDesc::Slot& slot) {
      return label(slots.size() > 1 ? slot.name() : "");
    };
    for (const proto::OpDesc::Slot& slot : desc.inputs()) {
      const bool mutated = op.inputs()[op.input_index(slot.name())].mutated;
      for (const std::string& name : slot.variables()) {
        edges_ += cat(add_variable(name), " -> ", node, " [", slot_label(desc.inputs(), slot),
                      mutated ? ", dir=both, style=dashed" : "", "]\n");
      }
    }
    for (const proto::OpDesc::Slot& slot : desc.outputs()) {
      for (const std::string& name : slot.variables()) {
        if (name.empty()) continue;
        edges_ +=
            cat(node, " -> ", add_variable(name), " [", slot_label(desc.outputs(), slot), "]\n");
      }
    }
    if (LoopOp::kind_of(op)) add_body(desc, node);
  }

  // A frame beside the loop's node, with dotted edges to its arguments and from its results.
  void add_body(const proto::OpDesc& loop, const std::string& node) {
    const auto attr =
        std::ranges::find(loop.attrs(), LoopOp::kBodyAttr, &proto::OpDesc::Attr::name);
    const auto index = static_cast<int>(attr->value().integer());
    nodes_ += cat("subgraph cluster_", index, " {\n", label("body"), "\n");
    for (const std::string& name : desc_.blocks(index).arguments()) {
      edges_ += cat(node, " -> ", add_variable(name), " [style=dotted]\n");
    }
    add_block(index);
    nodes_ += "}\n";
    for (const std::string& name : desc_.blocks(index).results()) {
      edges_ += cat(add_variable(name), " -> ", node, " [style=dotted, constraint=false]\n");
    }
  }

  void add_block(int index) {
    for (const proto::OpDesc& desc : desc_.blocks(index).ops()) {
      if (!desc.has_block()) {
        add_op(desc);
        continue;
      }
      nodes_ += cat("subgraph cluster_", desc.block(), " {\n", label(desc.type()), "\n");
      add_block(desc.block());
      nodes_ += "}\n";
    }
  }

  const Program& program_;
  proto::ProgramDesc desc_;
  std::vector<bool> drawn_;
  int op_count_ = 0;
  std::string nodes_;
  std::string edges_;
};

}  // namespace

std::string draw(const Program& program) { return Drawing(program).text(); }

}  // namespace opsmith
