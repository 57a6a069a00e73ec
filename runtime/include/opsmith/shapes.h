// What a generated shape function is written in: matching shapes, checks, and output shapes.
#pragma once

#include "opsmith/abi.h"
#include "opsmith/fault.h"
#include "opsmith/sizes.h"

namespace opsmith::sizes {

// The shape of one tensor: an input, or an argument of an op that the formula calls.
class Input {
 public:
  Input() = default;
  explicit Input(Ints shape) : shape_(shape) {}
  Input(const OpsmithTensor& tensor, const OpsmithTensorInfo* info)
      : shape_(reinterpret_cast<const Int*>(tensor.shape), tensor.rank), info_(info) {}

  explicit operator bool() const { return info_ != nullptr; }
  const OpsmithTensorInfo& info() const { return *info_; }
  Ints shape() const { return shape_; }
  Int rank() const { return shape_.size(); }

 private:
  Ints shape_;
  const OpsmithTensorInfo* info_ = nullptr;
};

// A named dim, and the input that first gave it a value.
struct Dim : Int {
  explicit Dim(const char* text) : name(text) {}
  const char* name;
  Input source;
};

// A named run of dims, such as `*batch`.
struct Dims : Ints {
  explicit Dims(const char* text) : name(text) {}
  const char* name;
  Input source;
};

// One item of a shape signature.
struct Part {
  // NOLINTBEGIN(google-explicit-constructor)
  Part(Dim& named) : dim(&named) {}
  Part(Dims& named) : dims(&named), starred(true) {}
  // NOLINTEND(google-explicit-constructor)
  constexpr explicit Part(bool any_number) : starred(any_number) {}

  Dim* dim = nullptr;
  Dims* dims = nullptr;
  bool starred = false;
};

inline constexpr Part kAnyDim(false);
inline constexpr Part kAnyDims(true);

class Shapes : public Lists {
 public:
  Shapes(OpsmithArgs* args, OpsmithArena* arena, OpsmithReporter* reporter)
      : Lists(arena), args_(args), reporter_(reporter) {}

  Input input(int slot) const { return {args_->inputs[slot].items[0], args_->input_infos + slot}; }

  Optional<Input> optional_input(int slot) const {
    return args_->inputs[slot].count == 0 ? Optional<Input>() : input(slot);
  }

  Span<Input> inputs(int slot) const {
    const OpsmithSlot& given = args_->inputs[slot];
    auto* items = allocate<Input>(given.count);
    for (Index i = 0; i < given.count; ++i) items[i] = {given.items[i], args_->input_infos + slot};
    return {items, given.count};
  }

  template <typename T>
  T attr(int index) const {
    return Codec<T>::unpack(args_->attrs[index]);
  }

  // Names the rule that the following expressions belong to, in case one has no value.
  void enter(const Rule& rule) { rule_ = rule; }

  // Checks the rank of `tensor`, and binds or checks the names in its signature.
  void match(const Input& tensor, Span<Part> parts) const {
    const Ints shape = tensor.shape();
    Index fixed = 0;
    for (const Part& part : parts) fixed += part.starred ? 0 : 1;
    if (fixed == parts.size() ? shape.size() != fixed : shape.size() < fixed) {
      mismatch(tensor, fixed == parts.size() ? "rank" : "rank at least", "", pack(fixed), {});
    }
    const Int* next = shape.data();
    for (const Part& part : parts) {
      if (part.dim != nullptr) bind(*part.dim, *next, tensor);
      if (part.dims != nullptr) bind(*part.dims, {next, shape.size() - fixed}, tensor);
      next += part.starred ? shape.size() - fixed : 1;
    }
  }

  // Checks one dim of `tensor` against the expression `text`, whose value is `wanted`.
  void expect(const Input& tensor, Index axis, const char* text, Int wanted) const {
    if (differ(at(tensor.shape(), axis), wanted)) mismatch(tensor, text, " =", pack(wanted), {});
  }

  void expect(const Input& tensor, Ints wanted) const {
    if (differ(tensor.shape(), wanted)) mismatch(tensor, "shape", "", pack(wanted), {});
  }

  // Binds `dim` so that one dim of `tensor` is scale * dim + offset.
  void solve(const Input& tensor, Index axis, const char* text, Dim& dim, Int scale,
             Int offset) const {
    const Int rest = at(tensor.shape(), axis) - offset;
    const Int value = floor_divide(rest, scale);
    if (differ(value * scale, rest) || (value.known() && value < 0)) {
      fail({"{} has shape {}, but {}{} needs a dim of the form {}", tensor.info().where},
           {tensor.info().name, tensor.shape(), tensor.info().type, tensor.info().shape, text});
    }
    bind(dim, value, tensor);
  }

  // Whether a check holds, or must wait for dims that are unknown.
  template <typename Condition>
  bool holds(const Rule& rule, const Condition& condition) {
    enter(rule);
    try {
      return condition();
    } catch (const Undecided&) {
      return true;
    }
  }

  // Reports that the check last given to `holds` does not.
  [[noreturn]] void refuse(Span<Detail> details, bool with_shapes = false) const {
    auto* all = allocate<Detail>(details.size() + 1);
    all[0] = rule_.text;
    for (Index i = 0; i < details.size(); ++i) all[i + 1] = details[i];
    report(reporter_, {"needs {}", rule_.where, rule_.note}, Span<Detail>(all, details.size() + 1),
           with_shapes);
    throw Reported{};
  }

  // Range-checks an axis attr and makes it non-negative, for the kernel too.
  Int axis(int index, const Input& tensor, Int value) const {
    const Int result = wrap(tensor, value);
    args_->attrs[index] = pack(result);
    return result;
  }

  Ints axis(int index, const Input& tensor, Ints values) const {
    Int* result = allocate<Int>(values.size());
    for (Index i = 0; i < values.size(); ++i) result[i] = wrap(tensor, values[i]);
    args_->attrs[index] = pack(Ints(result, values.size()));
    return {result, values.size()};
  }

  template <typename T>
  Optional<T> axis(int index, const Input& tensor, Optional<T> value) const {
    return value ? Optional<T>(axis(index, tensor, *value)) : value;
  }

  // The memory of each shape must be the call's: an input's shape, or a list built here.
  void outputs(int slot, Span<Ints> shapes) const {
    auto* items = allocate<OpsmithTensor>(shapes.size());
    for (Index i = 0; i < shapes.size(); ++i) {
      items[i] = {};
      items[i].shape = reinterpret_cast<const Index*>(shapes[i].data());
      items[i].rank = static_cast<std::int32_t>(shapes[i].size());
    }
    args_->outputs[slot] = {items, shapes.size()};
  }

  void output(int slot, Ints shape) const { outputs(slot, {&shape, 1}); }

  // Gives a dynamic dim its bound, with which the outputs are allocated.
  static void limit(Dim& dim, Int bound) { static_cast<Int&>(dim) = bound; }

  // Says that one axis of an output is the op's dynamic dim `index`, for the kernel to lower.
  void dynamic(int slot, Int axis, int index, const Dim& dim) const {
    OpsmithTensor& tensor = args_->outputs[slot].items[0];
    OpsmithDynamicDim*& uses = args_->dynamic_dims;
    // An output's dynamic dims come one after another, and share one shape that it alone has.
    if (uses == nullptr || uses->output != &tensor) {
      auto* own = allocate<Index>(tensor.rank);
      for (Index i = 0; i < tensor.rank; ++i) own[i] = tensor.shape[i];
      tensor.shape = own;
    }
    Index* size = const_cast<Index*>(tensor.shape) + axis.get();
    auto* use = allocate<OpsmithDynamicDim>(1);
    *use = {dim.name, index, &tensor, size, *size, false, uses};
    uses = use;
  }

  // Runs what only a kernel needs, unless that must wait for dims that are unknown.
  template <typename Body>
  void if_decided(const Body& body) const {
    try {
      body();
    } catch (const Undecided&) {
      args_->sizes = nullptr;
    }
  }

  template <typename... Values>
  void export_sizes(const Values&... values) const {
    args_->sizes = allocate<OpsmithValue>(sizeof...(values));
    OpsmithValue* next = args_->sizes;
    ((*next++ = pack(values)), ...);
  }

  // Runs a generated shape function, and returns the C status.
  int run(void (*function)(Shapes&)) noexcept {
    try {
      function(*this);
      return 0;
    } catch (const Undefined& error) {
      report(reporter_, {"{} {}", rule_.where}, {rule_.text, error.why}, /*with_arguments=*/true);
    } catch (const Undecided&) {
      report(reporter_, {"{} needs a dim that is not known until run time", rule_.where},
             {rule_.text});
    } catch (const Reported&) {  // The host has the fault.
    }
    return 1;
  }

 private:
  [[noreturn]] void fail(const Rule& rule, Span<Detail> details) const {
    report(reporter_, rule, details);
    throw Reported{};
  }

  [[noreturn, gnu::cold, gnu::noinline]] void mismatch(const Input& tensor, const char* what,
                                                       const char* sign, OpsmithValue wanted,
                                                       const Input& source) const {
    const OpsmithTensorInfo& info = tensor.info();
    Detail details[] = {info.name,
                        tensor.shape(),
                        info.type,
                        info.shape,
                        what,
                        sign,
                        0,
                        source ? source.info().name : "",
                        source ? source.shape() : Ints()};
    details[6].value = wanted;
    fail({source ? "{} has shape {}, but {}{} needs {}{} {} (from {}, shape {})"
                 : "{} has shape {}, but {}{} needs {}{} {}",
          info.where},
         Span<Detail>(details, sizeof(details) / sizeof(Detail)));
  }

  void bind(Dim& dim, Int value, const Input& tensor) const {
    if (differ(dim, value)) mismatch(tensor, dim.name, " =", pack<Int>(dim), dim.source);
    if (dim.known()) return;
    static_cast<Int&>(dim) = value;
    dim.source = tensor;
  }

  void bind(Dims& dims, Ints values, const Input& tensor) const {
    if (!dims.source) {
      static_cast<Ints&>(dims) = values;
      dims.source = tensor;
      return;
    }
    if (differ(dims, values)) mismatch(tensor, dims.name, " =", pack<Ints>(dims), dims.source);
    Int* merged = allocate<Int>(values.size());
    for (Index i = 0; i < values.size(); ++i) merged[i] = dims[i].known() ? dims[i] : values[i];
    static_cast<Ints&>(dims) = {merged, values.size()};
  }

  Int wrap(const Input& tensor, Int value) const {
    if (value < -tensor.rank() || value >= tensor.rank()) {
      fail({"{} is {}, which is out of range for {} of shape {}", rule_.where},
           {rule_.text, value, tensor.info().name, tensor.shape()});
    }
    return value < 0 ? value + tensor.rank() : value;
  }

  OpsmithArgs* args_;
  OpsmithReporter* reporter_;
  Rule rule_{"the shape function"};
};

}  // namespace opsmith::sizes
