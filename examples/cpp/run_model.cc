// Runs a saved model on the tensors in one safetensors file, and writes its outputs to another.
#include <iostream>

#include "core/registry.h"
#include "program/safetensors.h"
#include "program/saved.h"

int main(int argc, char** argv) try {
  using namespace opsmith;
  enforce(argc >= 4, "usage: run_model MODEL INPUTS OUTPUTS [OP_LIBRARY.so ...]");
  Registry::global().load(BUILTIN_OPS);
  for (int i = 4; i < argc; ++i) Registry::global().load(argv[i]);

  Executor executor;
  const Model model = load_model(argv[1], executor);
  const auto results = executor.run(model.program, read_safetensors(argv[2]), model.fetches);

  Tensors outputs;
  for (std::size_t i = 0; i < results.size(); ++i) {
    outputs.emplace(model.fetches[i], results[i]);
    std::cout << cat(model.fetches[i], ": ", results[i].dtype(), results[i].shape(), "\n");
  }
  write_safetensors(argv[3], outputs);
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
