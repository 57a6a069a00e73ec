// Calls ops on Tensors from C++. Include it to use the typed function in an op's header.
#pragma once

#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "core/call.h"
#include "core/placement.h"
#include "core/tensor.h"

namespace opsmith {

// The tensors of one input or output: none if it is absent, any number if it is a list.
using Tensors = std::vector<Tensor>;

// Runs an op, and returns all of its outputs, the intermediate ones too. A `view_of` output shares
// the memory of an input that is dense. Inputs on a GPU take the call there: see Placement.
std::vector<Tensors> call(const Op& op, std::span<const Tensors> inputs,
                          const AttributeMap& attrs = {},
                          const DeviceContext& context = DeviceContext());

// The gradient of each input, given that of each output. An output gradient that is left out or
// undefined counts as zeros; an input that has no gradient gets no tensors.
std::vector<Tensors> vjp(const Op& op, std::span<const Tensors> inputs,
                         std::span<const Tensors> output_grads, const AttributeMap& attrs = {},
                         const DeviceContext& context = DeviceContext());

// The same, for a call whose inputs and attrs are set.
std::vector<Tensors> vjp(Call& forward, std::span<const Tensors> output_grads,
                         const DeviceContext& requested);

// Gives `tensors`, which must outlive the call, to one input.
void bind_input(Call& call, std::size_t slot, Span<Tensor> tensors);

// After `infer`: new tensors for one output, which the call will write.
Tensors allocate_output(Call& call, std::size_t slot,
                        const DeviceContext& context = DeviceContext());

// After `run`: gives the tensor that was allocated for a dynamic output its real shape.
void settle_output(Call& call, std::size_t slot, Tensor& tensor);

// After `infer`: allocates every output, runs the call, and returns them.
std::vector<Tensors> finish_call(Call& call, const DeviceContext& context);

// The back end of the typed functions.
struct Eager {
  // Stands for an output that callers do not see.
  struct Hidden {};
  using One = Tensor;
  using Many = Tensors;

  // `Results` has One, Many or Hidden for each output. The arguments are the inputs, then the
  // attrs.
  template <const OpsmithOp& kEntry, typename... Results, typename... Arguments>
  static auto call(const Arguments&... arguments) {
    static const Op op(kEntry, kEntry.library);
    Arena arena;
    Call call(op, arena);
    [[maybe_unused]] std::size_t position = 0;
    (bind(call, position++, arguments), ...);
    call.infer();
    if constexpr (std::is_same_v<std::tuple<Results...>, std::tuple<One>>) {
      if (const int viewed = call.viewed_input(); viewed >= 0) {
        const std::initializer_list<const Tensor*> tensors{as_tensor(arguments)...};
        return tensors.begin()[viewed]->reshaped(shape_of(call.output(0)[0]));
      }
    }
    const Placement placement(call, DeviceContext());
    std::size_t slot = 0;
    [[maybe_unused]] const auto next = [&] { return slot++; };
    std::tuple<Held<Results>...> held{
        allocate<Held<Results>>(call, next(), placement.context())...};
    call.run(placement.context());
    if (op.has_dynamic_dims()) {
      slot = 0;
      std::apply([&](auto&... results) { (settle(call, next(), results), ...); }, held);
    }
    auto visible = std::apply(
        [](auto&... results) { return std::tuple_cat(keep<Results>(std::move(results))...); },
        held);
    if constexpr (std::tuple_size_v<decltype(visible)> == 1) {
      return std::move(std::get<0>(visible));
    } else if constexpr (std::tuple_size_v<decltype(visible)> > 1) {
      return visible;
    }
  }

 private:
  template <typename Result>
  using Held = std::conditional_t<std::is_same_v<Result, One>, Tensor, Tensors>;

  template <typename Argument>
  static void bind(Call& call, std::size_t position, const Argument& argument) {
    if constexpr (std::is_same_v<Argument, Tensor>) {
      bind_input(call, position, {&argument, 1});
    } else if constexpr (std::is_same_v<Argument, const Tensor*>) {
      bind_input(call, position, {argument, argument == nullptr ? 0 : 1});
    } else if constexpr (std::is_same_v<Argument, Span<Tensor>>) {
      bind_input(call, position, argument);
    } else {
      // Typed attrs are in the form that kernels take, but for the length of a fixed list.
      const std::size_t index = position - call.op().inputs().size();
      call.args().attrs[index] = pack(argument);
      if (call.op().attrs()[index].length != 0) call.set_attr(index, pack(argument));
    }
  }

  template <typename Result>
  static Result allocate(Call& call, std::size_t slot, const DeviceContext& context) {
    if constexpr (std::is_same_v<Result, Tensors>) {
      return allocate_output(call, slot, context);
    } else {
      if (call.output(slot).empty()) return {};
      OpsmithTensor& output = call.output(slot)[0];
      Tensor tensor(dtype_of(output), shape_of(output), context);
      output.data = tensor.view().data;
      return tensor;
    }
  }

  static const Tensor* as_tensor(const Tensor& tensor) { return &tensor; }
  static const Tensor* as_tensor(const auto& /*other*/) { return nullptr; }

  static void settle(Call& call, std::size_t slot, Tensor& tensor) {
    if (tensor.defined()) settle_output(call, slot, tensor);
  }
  static void settle(Call& call, std::size_t slot, Tensors& tensors) {
    if (tensors.size() == 1) settle_output(call, slot, tensors[0]);
  }

  template <typename Result, typename Value>
  static auto keep(Value value) {
    if constexpr (std::is_same_v<Result, Hidden>) {
      return std::tuple<>();
    } else {
      return std::tuple<Value>(std::move(value));
    }
  }
};

}  // namespace opsmith
