// Builds a net, differentiates it, and trains it to tell the points inside a circle from the rest.
// Given a path, it saves the model there.
#include <iostream>
#include <random>

#include "program/backward.h"
#include "program/saved.h"

OPSMITH_USE_BACKWARD_OPS();
OPSMITH_USE_OP(add);
OPSMITH_USE_OP(matmul);
OPSMITH_USE_OP(mean);
OPSMITH_USE_OP(sgd);
OPSMITH_USE_OP(softmax_cross_entropy);
OPSMITH_USE_OP(tanh);
OPSMITH_USE_OP(uniform_random);

namespace {

using namespace opsmith;

// Declares the parameters of `output = input @ weight + bias`, and returns its ops as a net.
OperatorPtr linear(Program& program, const std::string& input, Index from, Index to,
                   const std::string& output) {
  const auto parameter = [&](const char* role, const std::vector<Index>& shape) {
    const Initializer uniform{.op = &Registry::global().get("uniform_random"),
                              .attrs = {{"shape", shape}, {"low", -1}, {"high", 1}}};
    const VarInfo info{.name = output + role, .kind = VarKind::kParameter, .shape = shape};
    return program.add_persistent(info, uniform).name;
  };
  const std::string weight = parameter(".weight", {from, to});
  const std::string bias = parameter(".bias", {to});
  const std::string product = output + ".product";
  return create_net({create_op("matmul", {{"x", {input}}, {"y", {weight}}}, {{"out", {product}}}),
                     create_op("add", {{"x", {product}}, {"y", {bias}}}, {{"out", {output}}})});
}

Program build() {
  Program program(/*seed=*/0);
  program.add_data("points", DType::kFloat32, {OPSMITH_UNKNOWN, 2});
  program.add_data("inside", DType::kInt64, {OPSMITH_UNKNOWN});
  program.append(create_net({
      linear(program, "points", 2, 16, "hidden"),
      create_op("tanh", {{"x", {"hidden"}}}, {{"out", {"features"}}}),
      linear(program, "features", 16, 2, "logits"),
      create_op("softmax_cross_entropy", {{"logits", {"logits"}}, {"label", {"inside"}}},
                {{"loss", {"losses"}}}),
      create_op("mean", {{"x", {"losses"}}}, {{"out", {"loss"}}}),
  }));

  const Names parameters = {"hidden.weight", "hidden.bias", "logits.weight", "logits.bias"};
  const Names slopes = gradients(program, "loss", parameters);
  const std::string rate = program.add_constant(Tensor::from<float>({}, {0.3F}).view()).name;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    program.append(create_op(
        "sgd", {{"param", {parameters[i]}}, {"gradient", {slopes[i]}}, {"learning_rate", {rate}}},
        {}));
  }
  return program;
}

// The circle covers about half of the square.
std::map<std::string, Tensor> batch(Index size, std::mt19937& random) {
  std::uniform_real_distribution<float> coordinate(-2, 2);
  const Tensor points(DType::kFloat32, {size, 2});
  const Tensor inside(DType::kInt64, {size});
  for (Index i = 0; i < size; ++i) {
    const float x = points.data<float>()[2 * i] = coordinate(random);
    const float y = points.data<float>()[2 * i + 1] = coordinate(random);
    inside.data<Index>()[i] = x * x + y * y < 2.5F ? 1 : 0;
  }
  return {{"points", points}, {"inside", inside}};
}

}  // namespace

int main(int argc, char** argv) try {
  const Program program = build();
  Executor executor;
  std::mt19937 random(0);
  for (int step = 0; step <= 2000; ++step) {
    const Tensor loss = executor.run(program, batch(256, random), {"loss"})[0];
    if (step % 500 == 0) std::cout << "step " << step << ": loss " << *loss.data<float>() << "\n";
  }

  constexpr Index kHeldOut = 2000;
  const auto test = batch(kHeldOut, random);
  const Tensor logits = executor.run(program.clone(/*for_inference=*/true), test, {"logits"})[0];
  Index right = 0;
  for (Index i = 0; i < kHeldOut; ++i) {
    const bool guess = logits.data<float>()[2 * i + 1] > logits.data<float>()[2 * i];
    right += guess == (test.at("inside").data<Index>()[i] == 1) ? 1 : 0;
  }
  std::cout << "Held-out accuracy: " << 100.0 * right / kHeldOut << "%\n";
  if (argc > 1) save_model(argv[1], program, executor, {"logits"});
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
