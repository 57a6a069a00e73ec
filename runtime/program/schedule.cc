#include "program/schedule.h"

#include <algorithm>

namespace opsmith {
namespace {

std::vector<Schedule::Operand> operands(const Program& program, const Slots& slots,
                                        const std::vector<OpsmithTensorInfo>& infos) {
  std::vector<Schedule::Operand> found;
  for (int slot = 0; slot < std::ssize(infos); ++slot) {
    const Names& names = slots.find(infos[slot].name)->second;
    for (int item = 0; item < std::ssize(names); ++item) {
      if (!names[item].empty()) found.push_back({slot, item, program.index(names[item]), false});
    }
  }
  return found;
}

// The bits of the outputs that the op computes if it runs.
std::uint64_t computed(const Schedule::Node& node, const std::vector<Need>& needs) {
  const Op& op = node.op->op();
  if (op.mutates()) return ~std::uint64_t{0};
  std::uint64_t bits = 0;
  for (std::size_t slot = 0; slot < op.outputs().size(); ++slot) {
    if (!op.outputs()[slot].on_request) bits |= std::uint64_t{1} << slot;
  }
  for (const Schedule::Operand& output : node.outputs) {
    if (needs[output.variable] == Need::kData) bits |= std::uint64_t{1} << output.slot;
  }
  return bits;
}

}  // namespace

Schedule prune(const Program& program, std::span<const int> fetches,
               const std::vector<bool>& lasting) {
  Schedule schedule{{}, std::vector<Need>(program.variables().size())};
  std::vector<Need>& needs = schedule.needs;
  for (const int fetch : fetches) needs[fetch] = Need::kData;
  const auto leaves = flatten(program.ops());
  for (std::size_t i = leaves.size(); i-- > 0;) {
    const OperatorWithKernel* leaf = leaves[i];
    const Op& op = leaf->op();
    Schedule::Node node{leaf, operands(program, leaf->inputs(), op.inputs()),
                        operands(program, leaf->outputs(), op.outputs())};
    Need need = Need::kNothing;
    for (const Schedule::Operand& output : node.outputs) {
      need = std::max(need, needs[output.variable]);
    }
    for (const Schedule::Operand& input : node.inputs) {
      const bool seen = lasting[input.variable] || needs[input.variable] == Need::kData;
      if (op.inputs()[input.slot].mutated && seen) need = Need::kData;
    }
    if (need == Need::kNothing) continue;
    node.runs = need == Need::kData;
    const std::uint64_t outputs = computed(node, needs);
    for (Schedule::Operand& input : node.inputs) {
      input.read = node.runs && op.reads(input.slot, outputs);
      Need& known = needs[input.variable];
      known = std::max(known, input.read ? Need::kData : Need::kShape);
    }
    schedule.nodes.push_back(std::move(node));
  }
  std::ranges::reverse(schedule.nodes);
  return schedule;
}

}  // namespace opsmith
