#include "hosts/onnxruntime/shapes.h"

#include <atomic>
#include <map>
#include <random>

#include "hosts/onnxruntime/node.h"

namespace opsmith::ort {
namespace {

using Names = std::vector<std::string>;

// The items of a shape as the spec has it, such as "*batch" and "2 * H".
class Pattern {
 public:
  explicit Pattern(const OpsmithTensorInfo& info) {
    const std::string_view text = info.shape == nullptr ? "[...]" : info.shape;
    int depth = 0;
    std::size_t begin = 1;
    for (std::size_t i = 0; i < text.size(); ++i) {
      depth += static_cast<int>(text[i] == '[' || text[i] == '(');
      depth -= static_cast<int>(text[i] == ']' || text[i] == ')');
      if (depth != 0 && !(depth == 1 && text[i] == ',')) continue;
      begin = text.find_first_not_of(' ', begin);
      if (begin < i) items_.push_back(text.substr(begin, i - begin));
      begin = i + 1;
    }
    stars_ = std::ranges::count_if(items_, is_starred);
  }

  std::optional<std::size_t> rank() const {
    return stars_ == 0 ? std::optional(items_.size()) : std::nullopt;
  }

  // Calls `visit(item, first, count)` with the dims that each item stands for, where that is plain.
  template <typename Visit>
  void align(std::size_t rank, const Visit& visit) const {
    if (stars_ == 0 ? rank != items_.size() : stars_ > 1 || rank + 1 < items_.size()) return;
    std::size_t first = 0;
    for (const std::string_view item : items_) {
      const std::size_t count = is_starred(item) ? rank + 1 - items_.size() : 1;
      if (item != "...") visit(std::string(item), first, count);
      first += count;
    }
  }

 private:
  static bool is_starred(std::string_view item) { return item[0] == '*' || item == "..."; }

  std::vector<std::string_view> items_;
  Index stars_;
};

// Carries the names of unknown dims, such as "batch", from the inputs to the outputs. ONNX Runtime
// takes dims of one name to be equal, so a name is passed on only where the spec says that they
// are.
class DimNames {
 public:
  void learn(const OpsmithTensorInfo& info, const Names& names) {
    if (info.duplicable) return;
    known_[cat("*", info.name, ".shape")] = names;
    Pattern(info).align(names.size(), [&](const std::string& item, Index first, Index count) {
      known_.try_emplace(item, names.begin() + first, names.begin() + first + count);
    });
  }

  // Empty for a dim whose size is known.
  Names of(const OpsmithTensorInfo& info, Span<Index> shape) {
    Names names(shape.size());
    if (info.mutated && !info.duplicable) {
      names = known_.at(cat("*", info.name, ".shape"));
    } else if (!info.duplicable) {
      Pattern(info).align(names.size(), [&](const std::string& item, Index first, Index count) {
        Names& known = known_.try_emplace(item, count).first->second;
        for (Index i = 0; i < count && count == std::ssize(known); ++i) {
          if (known[i].empty()) known[i] = fresh();
          names[first + i] = known[i];
        }
      });
    }
    for (Index i = 0; i < shape.size(); ++i) {
      if (shape[i] != OPSMITH_UNKNOWN) names[i].clear();
      if (shape[i] == OPSMITH_UNKNOWN && names[i].empty()) names[i] = fresh();
    }
    return names;
  }

 private:
  // Nor may it be a name that another process has saved in the model.
  static std::string fresh() {
    static std::atomic<std::uint64_t> next = std::uint64_t{std::random_device()()} << 16U;
    return cat("dim_", next++);
  }

  std::map<std::string, Names> known_;
};

void set_output(const Api& api, OrtShapeInferContext* context, std::size_t position,
                const OpsmithTensor& tensor, const Names& names) {
  std::vector<Index> dims(tensor.shape, tensor.shape + tensor.rank);
  std::ranges::replace(dims, OPSMITH_UNKNOWN, Index{-1});
  std::vector<const char*> texts;
  for (const std::string& name : names) texts.push_back(name.c_str());

  OrtTensorTypeAndShapeInfo* info = nullptr;
  api.check(api->CreateTensorTypeAndShapeInfo(&info));
  const std::shared_ptr<OrtTensorTypeAndShapeInfo> owner(info, api->ReleaseTensorTypeAndShapeInfo);
  api.check(api->SetTensorElementType(info, element_type(dtype_of(tensor))));
  api.check(api->SetDimensions(info, dims.data(), dims.size()));
  api.check(api->SetSymbolicDimensions(info, texts.data(), texts.size()));
  // It fails if the node has no such output, which is for the kernel to judge.
  api.succeeded(api->ShapeInferContext_SetOutputTypeShape(context, position, info));
}

}  // namespace

void infer_shapes(const Api& api, const Signature& signature, OrtShapeInferContext* context) {
  std::size_t count = 0;
  api.check(api->ShapeInferContext_GetInputCount(context, &count));
  const Node node(signature, attributes_of(signature.op, api, context), count);

  Arena arena;
  DimNames dim_names;
  bool has_ranks = true;
  Call call = node.bind(
      arena, [&](const OpsmithTensorInfo& input, std::size_t position, OpsmithTensor& tensor) {
        OrtTensorTypeAndShapeInfo* info = nullptr;
        api.check(api->ShapeInferContext_GetInputTypeShape(context, position, &info));
        ElementType type = kAnyType;
        api.check(api->GetTensorElementType(info, &type));
        if (type == kAnyType) return false;

        std::size_t given = 0;
        api.check(api->GetDimensionsCount(info, &given));
        // ONNX Runtime shows a tensor of unknown rank as a scalar, so only the spec can tell.
        const auto rank = given != 0 ? given : Pattern(input).rank();
        has_ranks = has_ranks && rank;
        const auto dims = arena.allocate<Index>(rank.value_or(0));
        std::ranges::fill(dims, -1);
        std::vector<const char*> names(dims.size(), "");
        api.check(api->GetDimensions(info, dims.data(), given));
        api.check(api->GetSymbolicDimensions(info, names.data(), given));
        for (Index& dim : dims) dim = dim < 0 ? OPSMITH_UNKNOWN : dim;
        dim_names.learn(input, Names(names.begin(), names.end()));
        tensor = node.tensor(input, type, dims);
        return true;
      });
  if (!has_ranks) return;
  call.infer();
  call.forget_dynamic_dims();

  // Nothing says how many outputs the node has, and older releases crash on one that it lacks.
  const std::size_t safe = api.release() >= 29 ? SIZE_MAX : signature.sure_outputs;
  node.each_output(call, [&](const Result& result, std::size_t position, OpsmithTensor* tensor) {
    if (tensor == nullptr || position >= safe) return;
    set_output(api, context, position, *tensor, dim_names.of(*result.info, shape_of(*tensor)));
  });
}

}  // namespace opsmith::ort
