#include "hosts/jax/site.h"

#include <algorithm>
#include <bit>
#include <exception>
#include <mutex>
#include <utility>

#include "core/layout.h"
#include "core/registry.h"
#include "core/thread_pool.h"

namespace opsmith::xla {
namespace {

constexpr int element_type(DType dtype) { return kElementTypes[static_cast<int>(dtype)]; }

Attribute read(AttrKind kind, const void* value) {
  if (kind == AttrKind::kArray) return {};
  if (kind == AttrKind::kText) return std::string(static_cast<const Text*>(value)->view());
  if (kind == AttrKind::kScalar) {
    const auto [type, data] = *static_cast<const Scalar*>(value);
    if (type == element_type(DType::kBool)) return *static_cast<const bool*>(data);
    if (type == element_type(DType::kInt64)) return *static_cast<const Index*>(data);
    enforce(type == element_type(DType::kFloat64), "an attribute of the XLA call is damaged");
    return *static_cast<const double*>(data);
  }
  const auto& list = *static_cast<const Dictionary*>(value);
  Attribute::List items;
  for (Index i = 0; i < list.count; ++i) items.push_back(read(list.kinds[i], list.values[i]));
  return items;
}

Index position(const Dictionary& dictionary, std::string_view name) {
  for (Index i = 0; i < dictionary.count; ++i) {
    if (dictionary.names[i]->view() == name) return i;
  }
  fail("the XLA call has no attribute named '", name, "'");
}

template <typename T>
T get(const Dictionary& dictionary, std::string_view name) {
  const Index i = position(dictionary, name);
  return read(dictionary.kinds[i], dictionary.values[i]).as<T>();
}

const Dictionary& nested(const Dictionary& dictionary, Index i) {
  enforce(dictionary.kinds[i] == AttrKind::kDictionary, "an attribute of the XLA call is damaged");
  return *static_cast<const Dictionary*>(dictionary.values[i]);
}

const Op& find_op(const Dictionary& attributes) {
  auto type = get<std::string>(attributes, "op");
  const auto built_as = get<std::string>(attributes, "built_as");
  if (type != built_as && !std::ranges::binary_search(Registry::global().types(), type)) {
    type = built_as;
  }
  try {
    return Registry::global().get(type);
  } catch (const CheckError& error) {
    fail(error.what(), "; load its library before running this program");
  }
}

// A null pointer would tell a kernel that the tensor is unwanted, so an empty one points here.
alignas(64) char nothing = 0;

// The buffer without its first `skipped` dims, and without its last `dropped`.
OpsmithTensor view_of(const Buffer& buffer, int skipped, int dropped = 0) {
  const auto* type = std::ranges::find(kElementTypes, buffer.element_type);
  const Index rank = buffer.rank - skipped - dropped;
  enforce(type != kElementTypes.end() && rank >= 0, "a buffer of the XLA call is not as it says");
  OpsmithTensor view{buffer.data != nullptr ? buffer.data : &nothing,
                     buffer.dims + skipped,
                     nullptr,
                     1,
                     static_cast<int>(rank),
                     static_cast<int>(type - kElementTypes.begin())};
  for (const Index dim : shape_of(view)) view.size *= dim;
  return view;
}

void* part(const Buffer& buffer, const OpsmithTensor& view, Index index) {
  return view.size == 0 ? &nothing : static_cast<char*>(buffer.data) + index * bytes_of(view);
}

}  // namespace

Site::Site(const Dictionary& attributes)
    : op_(find_op(attributes)),
      counts_(op_.inputs().size()),
      depth_(static_cast<int>(get<Index>(attributes, "depth"))),
      one_of_many_(get<bool>(attributes, "one_of_many")) {
  if (const auto version = get<Index>(attributes, "version"); version != op_.entry().version) {
    op_.refuse(op_.entry().where, "this program calls version ", version, ", but version ",
               op_.entry().version, " is loaded; export it again");
  }
  Call call(op_, arena_);
  const Dictionary& given = nested(attributes, position(attributes, "attrs"));
  for (Index i = 0; i < given.count; ++i) {
    call.set_attr(op_.attr_index(given.names[i]->view()),
                  read(given.kinds[i], given.values[i]).raw(arena_));
  }
  attrs_.assign(call.args().attrs, call.args().attrs + op_.attrs().size());

  const Dictionary& operands = nested(attributes, position(attributes, "operands"));
  for (Index i = 0; i < operands.count; ++i) add_operand(nested(operands, i));
  const Dictionary& results = nested(attributes, position(attributes, "results"));
  for (Index i = 0; i < results.count; ++i) add_result(nested(results, i));

  // The op may have changed since the program was exported.
  for (int i = 0; i < std::ssize(operands_); ++i) {
    const Operand& operand = operands_[i];
    const bool is_returned = std::ranges::count(results_, i, &Result::operand) != 0;
    if ((operand.shape_only && op_.reads(operand.slot, wanted_)) ||
        op_.inputs()[operand.slot].mutated != is_returned) {
      refuse_mismatch();
    }
  }
}

void Site::add_operand(const Dictionary& entry) {
  const int slot = op_.input_index(get<std::string>(entry, "slot"));
  operands_.push_back({slot, counts_[slot]++, get<bool>(entry, "shape_only"),
                       static_cast<std::uint64_t>(get<Index>(entry, "loops"))});
}

void Site::add_result(const Dictionary& entry) {
  const auto name = get<std::string>(entry, "slot");
  Result result{0, static_cast<int>(get<Index>(entry, "item")), -1, get<bool>(entry, "narrowed")};
  const auto updated = std::ranges::find_if(operands_, [&](const Operand& operand) {
    return op_.inputs()[operand.slot].name == name && operand.item == result.item;
  });
  if (updated != operands_.end()) {
    result.slot = updated->slot;
    result.operand = static_cast<int>(updated - operands_.begin());
  } else {
    result.slot = op_.output_index(name);
    wanted_ |= std::uint64_t{1} << result.slot;
  }
  results_.push_back(result);
}

void Site::refuse_mismatch() const {
  op_.refuse(op_.entry().where, "this program was made for another form of the op; trace or ",
             "export it again");
}

void Site::bind_inputs(Call& call, const Frame& frame) const {
  for (std::size_t slot = 0; slot < counts_.size(); ++slot) call.add_input(slot, counts_[slot]);
  for (std::size_t i = 0; i < operands_.size(); ++i) {
    const auto [slot, item, shape_only, loops] = operands_[i];
    OpsmithTensor& input = call.input(slot)[item];
    input = view_of(*frame.operands.items[i], std::popcount(loops), shape_only ? 1 : 0);
    if (shape_only) input.data = nullptr;
  }
}

// XLA has allocated what the Python shape rule said.
void Site::check_outputs(Call& call, const Frame& frame) const {
  for (std::size_t i = 0; i < results_.size(); ++i) {
    const Result& result = results_[i];
    const auto tensors = result.operand < 0 ? call.output(result.slot) : call.input(result.slot);
    if (result.item >= std::ssize(tensors)) refuse_mismatch();
    OpsmithTensor& wanted = tensors[result.item];
    const OpsmithTensor given = view_of(*frame.results.items[i], depth_);
    if (given.dtype != wanted.dtype || shape_of(given) != shape_of(wanted)) {
      const OpsmithTensorInfo& info =
          (result.operand < 0 ? op_.outputs() : op_.inputs())[result.slot];
      op_.refuse(info.where, argument_name(info, result.item), " is ", dtype_of(wanted),
                 shape_of(wanted), ", but this program expects ", dtype_of(given), shape_of(given));
    }
    wanted.data = given.data;
  }
  for (std::size_t slot = 0; slot < op_.outputs().size(); ++slot) {
    if (op_.outputs()[slot].on_request) {
      if ((wanted_ >> slot & 1U) == 0) call.decline(slot);
    } else if (std::ranges::count(call.output(slot), nullptr, &OpsmithTensor::data) != 0) {
      refuse_mismatch();
    }
  }
}

// Moves the call's tensors to one step of the loop.
void Site::point_at(Call& call, const Frame& frame, Index step) const {
  const Index* extents = frame.results.items[0]->dims;
  for (std::size_t i = 0; i < operands_.size(); ++i) {
    const auto [slot, item, shape_only, loops] = operands_[i];
    if (shape_only) continue;
    Index index = 0;
    Index stride = 1;
    Index rest = step;
    for (int d = depth_; d-- > 0; rest /= extents[d]) {
      if ((loops >> d & 1U) == 0) continue;
      index += rest % extents[d] * std::exchange(stride, stride * extents[d]);
    }
    OpsmithTensor& input = call.input(slot)[item];
    input.data = part(*frame.operands.items[i], input, index);
  }
  for (std::size_t i = 0; i < results_.size(); ++i) {
    const auto [slot, item, operand, narrowed] = results_[i];
    OpsmithTensor& tensor = (operand < 0 ? call.output(slot) : call.input(slot))[item];
    tensor.data = part(*frame.results.items[i], tensor, step);
  }
}

void Site::run_steps(const Frame& frame, const DeviceContext& context, Index begin,
                     Index end) const {
  Arena arena;
  Call call(op_, arena);
  std::ranges::copy(attrs_, call.args().attrs);
  bind_inputs(call, frame);
  call.infer();
  check_outputs(call, frame);
  for (Index step = begin; step < end; ++step) {
    if (depth_ != 0) point_at(call, frame, step);
    call.run(context);
  }
}

// Many steps are shared among the threads. A few are run in turn, each on all the threads.
void Site::run_loop(const Frame& frame, const DeviceContext& context) const {
  constexpr Index kStepsPerThread = 4;
  constexpr Index kCostOfCall = 256;
  Index steps = 1;
  for (int d = 0; d < depth_; ++d) steps *= frame.results.items[0]->dims[d];
  if (context.threads() == 1 || steps < kStepsPerThread * context.threads()) {
    return run_steps(frame, context, 0, steps);
  }
  Index cost = kCostOfCall + view_of(*frame.results.items[0], depth_).size;
  for (std::size_t i = 0; i < operands_.size(); ++i) {
    cost += view_of(*frame.operands.items[i], std::popcount(operands_[i].loops)).size;
  }
  std::mutex mutex;
  std::exception_ptr error;
  Index failed_at = steps;
  parallel_for(context.raw(nullptr), steps, cost, [&](Index begin, Index end) {
    try {
      run_steps(frame, context, begin, end);
    } catch (...) {
      const std::lock_guard lock(mutex);
      if (begin < failed_at) error = std::current_exception();
      failed_at = std::min(failed_at, begin);
    }
  });
  if (error) std::rethrow_exception(error);
}

void Site::check_narrowed(const Frame& frame, const DeviceContext& context) const {
  for (std::size_t i = 0; i < results_.size(); ++i) {
    const Result& result = results_[i];
    if (!result.narrowed) continue;
    const OpsmithTensor all = view_of(*frame.results.items[i], 0);
    if (dtype_of(all) != DType::kInt64) refuse_mismatch();
    std::span values(static_cast<const Index*>(all.data), all.size);
    std::vector<Index> fetched;
    if (context.is_cuda() && all.size != 0) {
      fetched.resize(all.size);
      context.download(fetched.data(), all.data, bytes_of(all));
      values = fetched;
    }
    const auto large = std::ranges::find_if_not(values, std::in_range<std::int32_t, Index>);
    if (large == values.end()) continue;
    const OpsmithTensorInfo& info =
        (result.operand < 0 ? op_.outputs() : op_.inputs())[result.slot];
    op_.refuse(info.where, argument_name(info, result.item), " holds ", *large,
               ", which does not fit in int32; set jax_enable_x64");
  }
}

void Site::run(const Frame& frame, const DeviceContext& context) const {
  if (frame.operands.count != std::ssize(operands_) ||
      frame.results.count != std::ssize(results_)) {
    refuse_mismatch();
  }
  for (std::size_t i = 0; i < results_.size(); ++i) {
    // XLA gives a mutable input and its new value one buffer.
    const int operand = results_[i].operand;
    if (operand >= 0 && frame.results.items[i]->data != frame.operands.items[operand]->data &&
        view_of(*frame.results.items[i], 0).size != 0) {
      refuse_mismatch();
    }
  }
  depth_ == 0 ? run_steps(frame, context, 0, 1) : run_loop(frame, context);
  check_narrowed(frame, context);
}

}  // namespace opsmith::xla
