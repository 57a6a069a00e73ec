// The gradient of a loop, which is a loop whose body is the gradient of the forward body.
#include <algorithm>

#include "program/gradient_writer.h"

namespace opsmith {

// The loop_grad carries the gradient of each memory from step to step, and beside those, the sum so
// far of each captured variable's. It stacks those of the step inputs.
class GradientWriter::LoopWriter {
 public:
  LoopWriter(GradientWriter& outer, const Flow::Node& node, Operators& result)
      : outer_(outer),
        node_(node),
        loop_(*as_loop(*node.op)),
        outputs_(Flow::loop_outputs(node)),
        inputs_(Flow::loop_inputs(loop_)),
        result_(result),
        locals_(loop_.locals()) {
    // In a net, nothing else knows that these names are taken.
    outer_.shared_.names.insert(locals_.begin(), locals_.end());
  }

  void write() {
    const std::size_t first_memory = loop_.sequences().size();
    const std::size_t first_captured = first_memory + loop_.initial().size();
    for (std::size_t i = 0; i < first_memory; ++i) add_sequence(i);
    for (std::size_t i = 0; i < loop_.stacked().size(); ++i) add_step_output(i);
    for (std::size_t i = 0; i < loop_.initial().size(); ++i) add_memory(i, first_memory + i);
    for (std::size_t i = 0; i < loop_.captured().size(); ++i) add_captured(i, first_captured + i);
    write_body();
    auto gradient = std::make_shared<LoopOp>(
        LoopOp::Kind::kGradient,
        Slots{{"tape", {outer_.saved(node_.output("tape")[0], /*read=*/true, node_)}},
              {"sequences", sequences_},
              {"initial", initial_}},
        Slots{{"final", finals_}, {"stacked", stacked_}}, std::move(body_),
        AttributeMap{{"reverse", !loop_.reverse()}});
    for (const int value : node_.input("captured")) {
      const std::string& name = *outer_.flow_.values()[value].name;
      if (std::ranges::count(gradient->captured(), name) == 0) continue;
      outer_.saved(value, gradient->reads(name), node_);
    }
    result_.push_back(std::move(gradient));
    result_.insert(result_.end(), after_.begin(), after_.end());
  }

 private:
  // A variable of the forward body whose gradient the new body gives.
  struct Source {
    std::string name;
    std::string sum{};  // For a captured one: the argument that holds the sum so far.
  };

  int value_of(std::size_t input) const {
    return node_.inputs[inputs_[input].slot][inputs_[input].item];
  }

  bool wanted(std::size_t input) const {
    const std::vector<bool>& items = node_.wanted[inputs_[input].slot];
    return !items.empty() && items[inputs_[input].item];
  }

  bool has_gradient(std::size_t output) const {
    return outer_.flow_.values()[outputs_[output]].parts != 0;
  }

  // Whether a gradient passes through the memory on its way to an input that wants one.
  bool carries(std::size_t memory, std::size_t input) const {
    const Dependence& dependence = *node_.dependence;
    bool used = false;
    for (std::size_t output = 0; output < outputs_.size(); ++output) {
      used = used || (has_gradient(output) && dependence[output][input]);
    }
    bool varies = false;
    for (std::size_t other = 0; other < inputs_.size(); ++other) {
      varies = varies || (wanted(other) && dependence[memory][other]);
    }
    return used && varies;
  }

  const std::string& add_argument(const std::string& name) {
    return body_.arguments.emplace_back(outer_.fresh(name));
  }

  void add_sequence(std::size_t input) {
    if (!wanted(input)) return;
    const std::string& step = loop_.body().arguments[input];
    sequences_.push_back(outer_.saved(value_of(input), /*read=*/false, node_));
    add_argument(step + "@SHAPE");
    stacked_.push_back(outer_.add_part(value_of(input), after_));
    step_sources_.push_back({step});
  }

  void add_step_output(std::size_t i) {
    const std::size_t output = loop_.finals().size() + i;
    if (!has_gradient(output)) return;
    sequences_.push_back(outer_.gradients_[outputs_[output]].name);
    const std::string& name = loop_.step_output(i);
    upstream_[name].push_back(add_argument(gradient_name(name)));
  }

  void add_memory(std::size_t i, std::size_t input) {
    if (!carries(i, input)) return;
    initial_.push_back(
        has_gradient(i)
            ? outer_.gradients_[outputs_[i]].name
            : outer_.zeros_like(outer_.saved(outputs_[i], /*read=*/false, node_), result_));
    finals_.push_back(wanted(input) ? outer_.add_part(value_of(input), after_)
                                    : outer_.fresh(gradient_name(loop_.memory(i)) + "@FIRST"));
    upstream_[loop_.next(i)].push_back(add_argument(gradient_name(loop_.next(i))));
    carried_sources_.push_back({loop_.memory(i)});
  }

  void add_captured(std::size_t i, std::size_t input) {
    if (!wanted(input)) return;
    finals_.push_back(outer_.add_part(value_of(input), after_));
    initial_.push_back(
        outer_.zeros_like(outer_.saved(value_of(input), /*read=*/false, node_), result_));
    const std::string& name = loop_.captured()[i];
    carried_sources_.push_back({name, add_argument(gradient_name(name) + "@SUM")});
  }

  std::string sum(const Names& terms, const std::string& name) {
    if (terms.size() == 1) return terms[0];
    std::string total = outer_.fresh(name);
    body_.ops.push_back(create_op("sums", {{"xs", terms}}, {{"out", {total}}}));
    return total;
  }

  void write_body() {
    BackwardRequest request{{}, {}, outer_.request_.stops, [this](const std::string& name) {
                              return outer_.flow_.uses(name) || outer_.request_.taken(name);
                            }};
    for (const auto& [name, terms] : upstream_) {
      request.output_gradients.emplace(name, sum(terms, gradient_name(name)));
    }
    std::vector<Source> sources = carried_sources_;
    sources.insert(sources.end(), step_sources_.begin(), step_sources_.end());
    for (const Source& source : sources) request.inputs.push_back(source.name);

    GradientWriter inner(loop_.body().ops, request, outer_.shared_);
    std::ranges::copy(inner.reverse(loop_.body().ops), std::back_inserter(body_.ops));
    NameMap gradients = inner.input_gradients();
    for (const Source& source : sources) {
      Names terms{source.sum, gradients[source.name]};
      std::erase(terms, "");
      body_.results.push_back(terms.empty() ? outer_.zeros_like(source.name, body_.ops)
                                            : sum(terms, gradient_name(source.name) + "@SUM"));
    }
    const std::unordered_set<std::string_view> local(locals_.begin(), locals_.end());
    const NetOp all(body_.ops);
    for (const std::string& name : all.inputs(NetOp::kSlot)) {
      if (local.contains(name)) body_.restored.push_back(name);
    }
  }

  GradientWriter& outer_;
  const Flow::Node& node_;
  const LoopOp& loop_;
  Flow::Values outputs_;
  std::vector<Flow::Position> inputs_;
  Operators& result_;
  Names locals_;

  Names sequences_;
  Names initial_;
  Names finals_;
  Names stacked_;
  Body body_;
  Operators after_;
  std::map<std::string, Names> upstream_;  // For each result: the terms of its gradient.
  std::vector<Source> carried_sources_;
  std::vector<Source> step_sources_;
};

void GradientWriter::add_loop_grad(const Flow::Node& node, Operators& result) {
  LoopWriter(*this, node, result).write();
}

}  // namespace opsmith
