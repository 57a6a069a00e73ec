#include "program/var_info.h"

#include <algorithm>
#include <array>
#include <sstream>

#include "core/eager.h"

namespace opsmith {
namespace {

// Binds every input of an initializer's op to `state`, and infers its output.
Call initializer_call(const Initializer& initializer, const Tensor& state, Arena& arena) {
  const Op& op = *initializer.op;
  enforce(std::ranges::all_of(op.inputs(), &OpsmithTensorInfo::random) && op.outputs().size() == 1,
          op.name(), " cannot be an initializer, which has one output and no input but a seed");
  Call call(op, arena);
  for (std::size_t slot = 0; slot < op.inputs().size(); ++slot) bind_input(call, slot, {&state, 1});
  call.set_attrs(initializer.attrs);
  call.infer();
  enforce(call.output(0).size() == 1, op.name(), " gives no single tensor to initialise with");
  return call;
}

}  // namespace

OpsmithTensor VarInfo::view() const {
  return {nullptr,
          shape.data(),
          nullptr,
          count_elements(shape),
          static_cast<int>(shape.size()),
          static_cast<int>(dtype)};
}

std::string VarInfo::type_text() const { return cat(dtype, Span<Index>(shape)); }

void VarInfo::check_fits(const OpsmithTensor& tensor, std::string_view what) const {
  const bool fits = std::ranges::equal(shape, shape_of(tensor), [](Index declared, Index dim) {
    return declared == OPSMITH_UNKNOWN || declared == dim;
  });
  if (fits && dtype_of(tensor) == dtype) return;
  fail(what, " for '", name, "' is ", dtype_of(tensor), shape_of(tensor),
       ", but the variable is declared as ", type_text());
}

void VarInfo::check() const {
  enforce(!name.empty(), "a variable needs a name");
  const Index size = count_elements(shape);
  if (size == -1 || shape.size() > OPSMITH_MAX_RANK) {
    fail("'", name, "' cannot have the shape ", Span<Index>(shape), ": it needs at most ",
         OPSMITH_MAX_RANK, " dims, none negative, and a size that memory could hold");
  }
  if (kind == VarKind::kTemporary || kind == VarKind::kData) return;
  enforce(size != OPSMITH_UNKNOWN, "the ", kind_name(kind), " '", name,
          "' needs all of its dims, but has the shape ", Span<Index>(shape));
  enforce(kind != VarKind::kRandom || (dtype == DType::kInt64 && size == 2), "the random state '",
          name, "' must be int64[2]");
  if (persistent() && !initializer) return;
  const bool computed = initializer && initializer->op != nullptr && persistent();
  enforce(computed || (initializer && initializer->value.defined()), "the ", kind_name(kind), " '",
          name, "' has no first value");
  if (!computed) return check_fits(initializer->value.view(), "the first value");
  Arena arena;
  const Tensor state = random_state(initializer->seed);
  check_fits(initializer_call(*initializer, state, arena).output(0)[0], "the first value");
}

Tensor VarInfo::first_value() const {
  enforce(initializer != nullptr, "'", name,
          "' has no value in this executor; its program was loaded into another one");
  if (initializer->op == nullptr) return lasting_copy(initializer->value.view());
  Arena arena;
  const Tensor state = random_state(initializer->seed);
  Call call = initializer_call(*initializer, state, arena);
  Tensor value = lasting_tensor(call.output(0)[0]);
  call.output(0)[0].data = value.view().data;
  call.run(DeviceContext());
  return value;
}

std::string VarInfo::first_value_text() const {
  if (!initializer) return "";
  if (initializer->op != nullptr) {
    std::vector<std::string> arguments;
    for (const auto& [attr, value] : initializer->attrs) {
      if (attr != "shape" && attr != "dtype")
        arguments.push_back(attr + "=" + value.debug_string());
    }
    return cat(" = ", initializer->op->name(), "(", join(arguments), ")");
  }
  if (!shape.empty()) return "";
  return visit_dtype(dtype, [&]<typename T>(T /*unused*/) -> std::string {
    if constexpr (std::is_arithmetic_v<T>) {
      std::ostringstream text;
      text << " = " << +*initializer->value.data<T>();
      return text.str();
    }
    return "";
  });
}

std::string_view kind_name(VarKind kind) {
  constexpr std::array kNames = {"temporary", "data", "constant", "parameter", "state", "random"};
  return kNames.at(static_cast<int>(kind));
}

Tensor lasting_tensor(const OpsmithTensor& type) {
  const std::shared_ptr<void> block(memory::allocate_exactly(bytes_of(type)), memory::Release());
  return {{block.get(), type.shape, nullptr, type.size, type.rank, type.dtype},
          /*read_only=*/false,
          [block] {}};
}

Tensor lasting_copy(const OpsmithTensor& value) {
  Tensor copy = lasting_tensor(value);
  DeviceContext().copy(value, copy.view());
  return copy;
}

Tensor random_state(Index seed) { return Tensor::from<Index>({2}, {seed, 0}); }

}  // namespace opsmith
