// Loads and runs a changed save. It must work, or be refused with an Error; nothing else may
// happen.
//
// An input is either file of a save. A program gets right checksums and weights that fit it, as it
// would from someone who edits it with care, or else no input would pass the first check.
#include "target.h"

#include <unistd.h>

#include <cstring>
#include <fstream>

#include "core/registry.h"
#include "mutate.h"
#include "program/desc.h"
#include "program/save_folder.h"
#include "program/saved.h"

namespace opsmith::fuzz {
namespace {

constexpr Index kMostElements = 1 << 16;
constexpr Index kRows = 2;

class Scratch {
 public:
  Scratch() {
    Registry::global().load(BUILTIN_OPS);
    std::filesystem::create_directory(path);
  }
  Scratch(const Scratch&) = delete;
  ~Scratch() { std::filesystem::remove_all(path); }

  const Path path = std::filesystem::temp_directory_path() / cat("opsmith-fuzz-", getpid());
};

bool is_small(Span<Index> shape) {
  return shape.size() <= OPSMITH_MAX_RANK && count_elements(shape) >= 0 &&
         count_elements(shape) <= kMostElements;
}

Tensor zeros(DType dtype, Span<Index> shape) {
  enforce(is_small(shape), "this tensor is too large to try");
  Tensor tensor(dtype, shape);
  std::memset(tensor.view().data, 0, bytes_of(tensor.view()));
  return tensor;
}

void write_with_weights(const Path& folder, proto::SaveDesc& desc) {
  StoredTensors weights;
  for (const proto::BlockDesc& block : desc.program().blocks()) {
    for (const proto::VarDesc& variable : block.vars()) {
      const auto dtype = parse_dtype(variable.dtype());
      const std::vector<Index> shape(variable.shape().begin(), variable.shape().end());
      if (variable.kind() >= proto::VarDesc::PARAMETER && dtype && is_small(shape)) {
        weights[variable.name()] = {*dtype, shape};
      }
    }
  }
  write_save(folder, desc, weights, [&](const std::string& name) {
    return zeros(weights.at(name).dtype, weights.at(name).shape);
  });
}

void run(const Model& model, Executor& executor) {
  // That an op asks for more memory or time than there is would be no fault of the loader.
  const auto filled = [](std::vector<Index> shape) {
    std::ranges::replace(shape, OPSMITH_UNKNOWN, kRows);
    return shape;
  };
  for (const VarInfo& info : model.program.variables()) {
    if (!is_small(filled(info.shape))) return;
  }
  std::map<std::string, LoDTensor> feed;
  for (const std::string& name : model.feeds) {
    const VarInfo& info = model.program.variable(name);
    feed.emplace(name, LoDTensor(zeros(info.dtype, filled(info.shape)),
                                 LoD(info.lod.size(), {0, 1, kRows})));
  }
  const RunOptions options{.poll = [] { throw Error("this loop may never end"); }};
  // The second run takes the paths of a plan that is kept.
  for (int i = 0; i < 2; ++i) executor.run(model.program, feed, model.fetches, options);
}

}  // namespace

Outcome try_input(const std::string& bytes) {
  static const Scratch scratch;
  Outcome outcome = Outcome::kRefused;
  try {
    if (proto::SaveDesc desc; desc.ParseFromString(bytes) && desc.has_program()) {
      write_with_weights(scratch.path / "save", desc);
      Executor executor;
      const Model model = load_model(scratch.path / "save", executor);
      outcome = Outcome::kLoaded;
      run(model, executor);
      outcome = Outcome::kRan;
      parse_program(serialize(model.program.clone(/*for_inference=*/true))).debug_string();
    } else {
      std::ofstream(scratch.path / "weights", std::ios::binary) << bytes;
      read_safetensors(scratch.path / "weights");
      outcome = Outcome::kLoaded;
    }
  } catch (const Error&) {
  } catch (const std::bad_alloc&) {
  }
  return outcome;
}

}  // namespace opsmith::fuzz

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  opsmith::fuzz::try_input({data, size});
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t most,
                                               unsigned seed) {
  return opsmith::fuzz::mutate({data, size}, seed).copy(data, most);
}
// NOLINTEND(readability-identifier-naming)
