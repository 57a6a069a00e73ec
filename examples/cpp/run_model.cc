// Runs a saved model on the tensors in one safetensors file, and writes its outputs to another.
#include <iostream>

#include "core/registry.h"
#include "program/safetensors.h"
#include "program/saved.h"

namespace {

using namespace opsmith;

// The offsets of a variable `x` that holds sequences are the tensors "x@LOD0", "x@LOD1" and so on.
std::map<std::string, LoDTensor> read_feed(const Model& model, const Path& path) {
  const NamedTensors tensors = read_safetensors(path);
  const auto tensor = [&](const std::string& name) {
    enforce(tensors.contains(name), path.string(), " lacks the input '", name, "'");
    return tensors.at(name);
  };
  std::map<std::string, LoDTensor> feed;
  for (const std::string& name : model.feeds) {
    LoD lod;
    for (const std::string& level : model.program.variable(name).lod) {
      const auto offsets = tensor(level).values<Index>();
      lod.emplace_back(offsets.begin(), offsets.end());
    }
    feed.emplace(name, LoDTensor(tensor(name), lod));
  }
  return feed;
}

}  // namespace

int main(int argc, char** argv) try {
  enforce(argc >= 4, "usage: run_model MODEL INPUTS OUTPUTS [OP_LIBRARY.so ...]");
  Registry::global().load(BUILTIN_OPS);
  for (int i = 4; i < argc; ++i) Registry::global().load(argv[i]);

  Executor executor;
  const Model model = load_model(argv[1], executor);
  const auto results = executor.run(model.program, read_feed(model, argv[2]), model.fetches);

  NamedTensors outputs;
  for (std::size_t i = 0; i < results.size(); ++i) {
    outputs.emplace(model.fetches[i], results[i]);
    std::cout << cat(model.fetches[i], ": ", results[i].dtype(), results[i].shape(), "\n");
  }
  write_safetensors(argv[3], outputs);
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
