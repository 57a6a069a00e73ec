#include "testing/conformance.h"

#include <cmath>
#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>

#include "core/eager.h"

namespace opsmith::testing {
namespace {

using Json = nlohmann::json;

Json read_trials(const Op& op, std::string_view kind) {
  const char* folder = std::getenv("OPSMITH_TRIALS");
  enforce(folder != nullptr, "OPSMITH_TRIALS is not set; run these tests through ctest");
  std::ifstream file(cat(folder, "/", op.name(), ".", kind, ".json"));
  Json trials = Json::parse(file);
  enforce(!trials.empty(), op.name(), " has no trials");
  return trials;
}

Tensor to_tensor(const Json& json) {
  Tensor tensor(parse_dtype(json["dtype"].get<std::string>()).value(),
                json["shape"].get<std::vector<Index>>());
  const auto& hex = json["bytes"].get_ref<const std::string&>();
  const auto digit = [&](std::size_t i) {
    return hex[i] <= '9' ? hex[i] - '0' : hex[i] - 'a' + 10;
  };
  auto* bytes = static_cast<std::uint8_t*>(tensor.view().data);
  for (std::size_t i = 0; i < hex.size(); i += 2) bytes[i / 2] = digit(i) * 16 + digit(i + 1);
  return tensor;
}

Tensors to_tensors(const Json& json) {
  Tensors tensors;
  for (const Json& item : json) tensors.push_back(to_tensor(item));
  return tensors;
}

Attribute to_attr(const Json& json) {
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number()) return json.get<Index>();
  if (json.is_string()) return json.get<std::string>();
  if (json.is_object()) return *to_tensor(json).data<double>();
  if (json.is_null()) return {};
  Attribute::List items;
  for (const Json& item : json) items.push_back(to_attr(item));
  return items;
}

struct Arguments {
  explicit Arguments(const Json& trial) {
    for (const Json& slot : trial["inputs"]) inputs.push_back(to_tensors(slot));
    for (const auto& [name, value] : trial["attrs"].items()) attrs.emplace(name, to_attr(value));
  }

  std::vector<Tensors> inputs;
  AttributeMap attrs;
};

void compare(const Json& expected, const Tensors& results) {
  SCOPED_TRACE(expected["name"].get<std::string>());
  ASSERT_LT(expected["item"].get<std::size_t>(), results.size());
  const Tensor& actual = results[expected["item"].get<std::size_t>()];
  const Tensor values = to_tensor(expected["values"]);
  const Tensor allowed = to_tensor(expected["allowed"]);
  ASSERT_EQ(show(actual.shape()), show(values.shape()));
  for (Index i = 0; i < actual.size(); ++i) {
    const double got = visit_dtype(actual.dtype(), [&]<typename T>(T /*unused*/) {
      return static_cast<double>(actual.data<T>()[i]);
    });
    const double wanted = values.data<double>()[i];
    const double bound = allowed.data<double>()[i];
    if (std::isinf(bound) || got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
    ASSERT_NEAR(got, wanted, bound) << "at element " << i;
  }
}

// The gradient of one input, from a call that can read nothing that it said it would not.
Tensors gradient_alone(const Op& op, const Arguments& arguments,
                       const std::vector<Tensors>& outputs, const std::vector<Tensors>& upstream,
                       int input) {
  const int wanted = op.gradient_slot(input).value();
  Arena arena;
  Call grad(*op.grad(), arena);
  grad.set_attrs(arguments.attrs);
  for (std::size_t slot = 0; slot < op.grad_inputs().size(); ++slot) {
    const auto [role, forward] = op.grad_inputs()[slot];
    const auto& source = role == kOpsmithForwardInput    ? arguments.inputs
                         : role == kOpsmithForwardOutput ? outputs
                                                         : upstream;
    bind_input(grad, slot, source[forward]);
    for (OpsmithTensor& tensor : grad.input(slot)) {
      if (!op.grad()->reads(slot, std::uint64_t{1} << wanted)) tensor.data = nullptr;
    }
  }
  grad.infer();
  for (int slot = 0; slot < std::ssize(op.grad_outputs()); ++slot) {
    if (slot != wanted) grad.decline(slot);
  }
  Tensors gradient = allocate_output(grad, wanted);
  grad.run(DeviceContext());
  return gradient;
}

}  // namespace

void check_values(const OpsmithOp& entry) {
  const Op op(entry, entry.library);
  for (const Json& trial : read_trials(op, "values")) {
    SCOPED_TRACE(trial["case"].get<std::string>());
    const Arguments arguments(trial);
    const std::vector<Tensors> outputs = call(op, arguments.inputs, arguments.attrs);
    for (const Json& expected : trial["expected"]) {
      const auto name = expected["name"].get<std::string>();
      const bool is_input =
          std::ranges::any_of(op.inputs(), [&](const auto& info) { return info.name == name; });
      compare(expected,
              is_input ? arguments.inputs[op.input_index(name)] : outputs[op.output_index(name)]);
    }
  }
}

void check_gradients(const OpsmithOp& entry) {
  const Op op(entry, entry.library);
  for (const Json& trial : read_trials(op, "gradients")) {
    SCOPED_TRACE(trial["case"].get<std::string>());
    const Arguments arguments(trial);
    const std::vector<Tensors> outputs = call(op, arguments.inputs, arguments.attrs);
    // An output that is not floating in this trial has no gradient, and any tensor like it will do.
    std::vector<Tensors> upstream = outputs;
    for (const auto& [name, tensors] : trial["upstream"].items())
      upstream[op.output_index(name)] = to_tensors(tensors);
    const std::vector<Tensors> together = vjp(op, arguments.inputs, upstream, arguments.attrs);
    for (const Json& expected : trial["expected"]) {
      const int input = op.input_index(expected["name"].get<std::string>());
      compare(expected, together[input]);
      compare(expected, gradient_alone(op, arguments, outputs, upstream, input));
    }
  }
}

}  // namespace opsmith::testing
