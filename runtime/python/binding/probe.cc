#include "python/binding/probe.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <list>
#include <mutex>
#include <optional>

#include "core/call.h"
#include "core/thread_pool.h"
#include "python/binding/attrs.h"
#include "python/binding/guarded.h"
#include "python/binding/numpy.h"

namespace opsmith::python {
namespace {

// Fixed, so that a failure shows on any machine; and odd, so that few counts divide by it.
constexpr int kThreads = 3;
constexpr Index kScratchAlignment = 64;
constexpr Index kDeviceAlignment = 256;
constexpr auto kPatience = std::chrono::microseconds(500);

enum class Order { kForward, kBackward, kTogether };

// One `parallel_for`, split however small it is, as a host is free to do.
struct Job {
  RangeFn body;
  const void* closure;
  Index count;
  Index parts;
  mutable std::atomic<int> started = 0;

  void run(Index part) const { body(closure, boundary(part), boundary(part + 1)); }
  Index boundary(Index part) const { return count / parts * part + std::min(part, count % parts); }

  // Left alone, one thread would often finish before another woke.
  void wait_for_company() const {
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    for (++started; started < 2 && std::chrono::steady_clock::now() < deadline;) {
    }
  }
};

// Stands between an op and its CPU kernels, to give them guarded scratch and ordered ranges. There
// is one at a time, since a probe holds the GIL.
class Watch {
 public:
  Watch(const Op& real, Guarded::Style style, Order order)
      : entry_(real.entry()),
        kernels_(entry_.kernels, entry_.kernels + entry_.kernel_count),
        style_(style),
        order_(order) {
    for (OpsmithKernel& kernel : kernels_) kernel.run = run;
    entry_.kernels = kernels_.data();
    entry_.grad = nullptr;
    op_.emplace(entry_, real.library());
    real_kernels_ = real.entry().kernels;
    current = this;
  }
  Watch(const Watch&) = delete;
  ~Watch() { current = nullptr; }

  const Op& op() const { return *op_; }
  void choose(const OpsmithKernel& kernel) { chosen_ = real_kernels_ + (&kernel - entry_.kernels); }
  const char* broken_scratch_band() const { return broken_band_; }

 private:
  static int run(const OpsmithContext* given, const OpsmithArgs* args) {
    OpsmithContext context = *given;
    context.parallel_for = split;
    context.allocate = allocate;
    context.release = release;
    return current->chosen_->run(&context, args);
  }

  static void split(const OpsmithContext* /*context*/, Index count, Index /*cost*/, RangeFn body,
                    const void* closure) {
    const Job job{body, closure, count, std::clamp<Index>(count, 0, kThreads)};
    if (current->order_ != Order::kTogether || job.parts < 2) {
      for (Index i = 0; i < job.parts; ++i)
        job.run(current->order_ == Order::kBackward ? job.parts - 1 - i : i);
      return;
    }
    const RangeFn run_parts = [](const void* shared, Index begin, Index end) {
      const auto& self = *static_cast<const Job*>(shared);
      self.wait_for_company();
      for (Index part = begin; part < end; ++part) self.run(part);
    };
    parallel_for(std::clamp(num_threads(), 2, kThreads), job.parts, kParallelWork, run_parts, &job);
  }

  static void* allocate(const OpsmithContext* /*context*/, Index bytes) {
    if (bytes < 0 || bytes > INT64_MAX / 4) return nullptr;
    const std::lock_guard lock(current->mutex_);
    try {
      return current->scratch_.emplace_back(bytes, kScratchAlignment, current->style_)
          .lend(DeviceContext());
    } catch (const std::bad_alloc&) {
      return nullptr;
    }
  }

  static void release(const OpsmithContext* /*context*/, void* memory) {
    const std::lock_guard lock(current->mutex_);
    const auto block = std::ranges::find(current->scratch_, memory, &Guarded::data);
    if (block == current->scratch_.end()) return;
    if (const char* band = block->broken_band()) current->broken_band_ = band;
    current->scratch_.erase(block);
  }

  static inline Watch* current = nullptr;

  OpsmithOp entry_;
  std::vector<OpsmithKernel> kernels_;
  const OpsmithKernel* real_kernels_ = nullptr;
  const OpsmithKernel* chosen_ = nullptr;
  std::optional<Op> op_;
  Guarded::Style style_;
  Order order_;
  std::mutex mutex_;
  std::list<Guarded> scratch_;
  const char* broken_band_ = nullptr;
};

// A tensor of the call, moved with its strides into guarded memory.
class Argument {
 public:
  // `tensor` has the values to start with, unless its data is null.
  Argument(std::string name, OpsmithTensor& tensor, bool written, Guarded::Style style,
           const DeviceContext& context)
      : name_(std::move(name)), tensor_(tensor), given_(tensor), written_(written) {
    std::array<Index, OPSMITH_MAX_RANK> strides{};
    get_strides(tensor, strides.data());
    const Index item = item_size(dtype_of(tensor));
    Index bytes = tensor.size == 0 ? 0 : item;
    for (int axis = 0; axis < tensor.rank && tensor.size != 0; ++axis) {
      const Index reach = (tensor.shape[axis] - 1) * strides[axis] * item;
      bytes += std::abs(reach);
      first_ -= std::min<Index>(reach, 0);
    }
    memory_.emplace(bytes, context.is_cuda() ? kDeviceAlignment : item, style);
    fill();
    tensor.data = memory_->lend(context) + first_;
  }

  // What the kernel wrote, or None for an input that it may not write.
  nb::object collect(const DeviceContext& context) const {
    memory_->take_back(context);
    if (!written_) return nb::none();
    nb::object result = to_array(Tensor::copy_of(on_host()));
    // Any difference that is left then lies between the elements.
    fill();
    return result;
  }

  const std::string& name() const { return name_; }

  // After `collect`: where the kernel wrote that it should not have; or null.
  const char* damage() const {
    if (const char* band = memory_->broken_band()) return band;
    if (given_.data == nullptr || !memory_->bytes_changed()) return nullptr;
    return written_ ? "between" : "inside";
  }

 private:
  OpsmithTensor on_host() const {
    OpsmithTensor view = tensor_;
    view.data = memory_->data() + first_;
    return view;
  }

  void fill() const {
    if (given_.data == nullptr || given_.size == 0) return;
    // A copy's target may not overlap itself, so a broadcast dim counts as 1.
    std::array<Index, OPSMITH_MAX_RANK> shape{};
    for (int axis = 0; axis < given_.rank; ++axis) {
      const bool repeats = given_.strides != nullptr && given_.strides[axis] == 0;
      shape[axis] = repeats ? 1 : given_.shape[axis];
    }
    OpsmithTensor source = given_;
    source.shape = shape.data();
    source.size = count_elements(shape_of(source));
    OpsmithTensor target = source;
    target.data = on_host().data;
    DeviceContext({}, 1).copy(source, target);
  }

  std::string name_;
  const OpsmithTensor& tensor_;
  OpsmithTensor given_;
  bool written_;
  Index first_ = 0;  // In bytes, from the lowest address to the first element.
  std::optional<Guarded> memory_;
};

// Declines the outputs that are not wanted. Gives a bit for each slot that is.
std::uint64_t decline_others(Call& call, const nb::dict& wanted) {
  std::uint64_t slots = 0;
  for (std::size_t slot = 0; slot < call.op().outputs().size(); ++slot) {
    if (wanted.contains(call.op().outputs()[slot].name)) {
      slots |= std::uint64_t{1} << slot;
    } else {
      call.decline(slot);
    }
  }
  return slots;
}

nb::tuple probe(const Op& real, const nb::dict& inputs, const nb::dict& attrs, nb::handle wanted,
                const char* device, int poison, bool fenced, int order) {
  const DeviceContext context(Place::parse(device), kThreads);
  const Guarded::Style style{static_cast<std::byte>(poison), fenced && !context.is_cuda()};
  Watch watch(real, style, static_cast<Order>(order));
  // A check on a GPU may fail after the call, and then names an op that must still be there.
  const Op& op = context.is_cuda() ? real : watch.op();
  Arena arena;
  Call call(op, arena);
  for (std::size_t slot = 0; slot < op.inputs().size(); ++slot) {
    const nb::list arrays(inputs[op.inputs()[slot].name]);
    const auto tensors = call.add_input(slot, arrays.size());
    for (std::size_t item = 0; item < tensors.size(); ++item) {
      const nb::handle array = arrays[item];
      const auto dtype = is_array(array) && is_usable(array) ? find_dtype(array) : std::nullopt;
      enforce(dtype.has_value(), "a probe takes aligned NumPy arrays");
      tensors[item] = view_of(array, *dtype, arena);
    }
  }
  call.set_attrs(to_attrs(op, attrs));
  call.infer();
  if (!context.is_cuda()) watch.choose(call.kernel(context.place()));

  const std::uint64_t slots =
      wanted.is_none() ? ~std::uint64_t{0} : decline_others(call, nb::cast<nb::dict>(wanted));
  std::list<Argument> arguments;
  for (std::size_t slot = 0; slot < op.inputs().size(); ++slot) {
    const OpsmithTensorInfo& info = op.inputs()[slot];
    for (std::size_t item = 0; OpsmithTensor & tensor : call.input(slot)) {
      if (op.reads(slot, slots)) {
        arguments.emplace_back(argument_name(info, item++), tensor, info.mutated, style, context);
      } else {
        tensor.data = nullptr;
      }
    }
  }
  for (std::size_t slot = 0; slot < op.outputs().size(); ++slot) {
    const OpsmithTensorInfo& info = op.outputs()[slot];
    for (std::size_t item = 0; item < call.output(slot).size(); ++item) {
      OpsmithTensor& tensor = call.output(slot)[item];
      tensor.data = nullptr;
      if (wanted.is_none() || nb::cast<nb::set>(wanted[info.name]).contains(item))
        arguments.emplace_back(argument_name(info, item), tensor, true, style, context);
    }
  }
  call.run(context);
  context.synchronize();

  const nb::dict results;
  const nb::dict damage;
  for (const Argument& argument : arguments) {
    if (const nb::object result = argument.collect(context); !result.is_none())
      results[argument.name().c_str()] = result;
    if (const char* where = argument.damage()) damage[argument.name().c_str()] = where;
  }
  if (const char* band = watch.broken_scratch_band()) damage["its scratch memory"] = band;
  return nb::make_tuple(results, damage);
}

}  // namespace

void bind_probe(nb::module_& module) {
  module.def("probe", probe, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
             nb::arg(), nb::arg(), nb::arg());
}

}  // namespace opsmith::python
