// Repeats a call as a C++ program makes it, with a runtime of its own. Python only sets it up.
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <cstring>

#include "core/eager.h"
#include "core/registry.h"
#include "opsmith/ops/add.h"

namespace opsmith {
namespace {

namespace nb = nanobind;

// A dtype, a shape, and the elements.
using Array = std::tuple<std::string, std::vector<Index>, nb::bytes>;
using Slots = std::vector<std::vector<Array>>;
using Setting = std::variant<std::monostate, bool, Index, double, std::string, std::vector<Index>>;

std::vector<Tensors> to_tensors(const Slots& slots) {
  std::vector<Tensors> tensors;
  for (const auto& arrays : slots) {
    Tensors& slot = tensors.emplace_back();
    for (const auto& [dtype, shape, bytes] : arrays) {
      const Tensor& tensor = slot.emplace_back(parse_dtype(dtype).value(), shape);
      std::memcpy(tensor.view().data, bytes.data(), bytes.size());
    }
  }
  return tensors;
}

Slots to_arrays(const std::vector<Tensors>& slots) {
  Slots arrays;
  for (const Tensors& tensors : slots) {
    auto& slot = arrays.emplace_back();
    for (const Tensor& tensor : tensors) {
      const std::vector<Index> shape(tensor.shape().begin(), tensor.shape().end());
      const Index size = bytes_of(tensor.view());
      slot.emplace_back(show(tensor.dtype()), shape, nb::bytes(tensor.view().data, size));
    }
  }
  return arrays;
}

template <typename Work>
double seconds(Index number, const Work& work) {
  const auto started = std::chrono::steady_clock::now();
  for (Index i = 0; i < number; ++i) work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
}

class Repeated {
 public:
  Repeated(const std::string& type, const Slots& inputs,
           const std::map<std::string, Setting>& attrs, const Slots& upstream, bool runs_forward)
      : op_(&Registry::global().get(type)),
        inputs_(to_tensors(inputs)),
        upstream_(to_tensors(upstream)),
        runs_forward_(runs_forward) {
    for (const auto& [name, setting] : attrs) {
      const auto convert = []<typename T>(const T& value) {
        if constexpr (std::is_same_v<T, std::monostate>) {
          return Attribute();
        } else {
          return Attribute(value);
        }
      };
      attrs_.emplace(name, std::visit(convert, setting));
    }
  }

  // The outputs, or the gradients of the inputs.
  std::vector<Tensors> by_name() const {
    std::vector<Tensors> outputs;
    if (runs_forward_) outputs = call(*op_, inputs_, attrs_);
    if (upstream_.empty()) return outputs;
    return vjp(*op_, inputs_, upstream_, attrs_);
  }

  Tensor typed_add() const { return ops::add(inputs_[0][0], inputs_[1][0]); }
  const std::vector<Tensors>& inputs() const { return inputs_; }

 private:
  const Op* op_;
  std::vector<Tensors> inputs_;
  std::vector<Tensors> upstream_;
  bool runs_forward_;
  AttributeMap attrs_;
};

}  // namespace

NB_MODULE(from_cpp, module) {
  module.def("load", [](const std::string& path) { return Registry::global().load(path); });
  nb::class_<Repeated>(module, "Repeated")
      .def(nb::init<const std::string&, const Slots&, const std::map<std::string, Setting>&,
                    const Slots&, bool>())
      .def("inputs", [](const Repeated& self) { return to_arrays(self.inputs()); })
      .def("results",
           [](const Repeated& self, bool is_typed) {
             return to_arrays(is_typed ? std::vector<Tensors>{{self.typed_add()}} : self.by_name());
           })
      .def("seconds", [](const Repeated& self, bool is_typed, Index number) {
        return is_typed ? seconds(number, [&] { self.typed_add(); })
                        : seconds(number, [&] { self.by_name(); });
      });
}

}  // namespace opsmith
