#include "hosts/torch/boxed.h"

#include <atomic>
#include <bit>
#include <charconv>
#include <exception>
#include <utility>

#include "hosts/torch/call.h"
#include "hosts/torch/trampolines.h"

namespace opsmith::torch {
namespace {

std::array<const Op*, kTrampolineCount> ops;
std::atomic<std::size_t> op_count = 0;

thread_local std::exception_ptr last_error;

template <typename Handle>
Handle* handle_in(Boxed value) {
  return std::bit_cast<Handle*>(value);
}

// Takes what an optional holds, and frees it.
std::optional<Boxed> open_optional(Boxed value) {
  const std::unique_ptr<Boxed> held(handle_in<Boxed>(value));
  return held ? std::optional(*held) : std::nullopt;
}

// The kernel owns its arguments. This takes them all before any check can throw.
class Arguments {
 public:
  Arguments(const Op& op, const Boxed* stack, Arena& arena)
      : arena_(arena),
        inputs_(arena.allocate<std::span<Boxed>>(op.inputs().size())),
        attrs_(arena.allocate<OpsmithValue>(op.attrs().size())) {
    for (std::size_t slot = 0; slot < inputs_.size(); ++slot) {
      inputs_[slot] = take_input(op.inputs()[slot], *stack++);
    }
    for (std::size_t i = 0; i < attrs_.size(); ++i) attrs_[i] = take_attr(op.attrs()[i], *stack++);
    if (const auto device = inputs_.empty() ? open_optional(*stack++) : std::nullopt) {
      device_ = {static_cast<std::int32_t>(*device >> 32U), static_cast<std::int32_t>(*device)};
    }
    if (takes_wanted(op)) wanted_ = *stack;
  }

  Arguments(const Arguments&) = delete;

  ~Arguments() {
    for (const std::span<Boxed> items : inputs_) {
      for (const Boxed item : items) shim.delete_tensor(handle_in<AtenTensor>(item));
    }
  }

  std::uint64_t wanted() const { return wanted_; }

  void give_to(TorchCall& target) const {
    Call& call = target.call();
    for (std::size_t slot = 0; slot < inputs_.size(); ++slot) {
      const std::span<Boxed> items = inputs_[slot];
      // None comes as an undefined tensor where the operator takes no optional.
      if (!std::ranges::all_of(items, is_defined)) {
        const OpsmithTensorInfo& info = call.op().inputs()[slot];
        if (info.duplicable) call.op().refuse(info.where, info.name, " holds None");
        continue;
      }
      const auto tensors = call.add_input(slot, items.size());
      for (std::size_t i = 0; i < items.size(); ++i) {
        target.bind(slot, tensors[i], handle_in<AtenTensor>(items[i]));
      }
    }
    for (std::size_t i = 0; i < attrs_.size(); ++i) call.set_attr(i, attrs_[i]);
    if (inputs_.empty()) target.set_device(device_);
  }

 private:
  static bool is_defined(Boxed item) { return get(shim.is_defined, handle_in<AtenTensor>(item)); }

  std::span<Boxed> take_list(Boxed value) {
    auto* list = handle_in<AtenList>(value);
    const auto items = arena_.allocate<Boxed>(get(shim.list_size, list));
    for (std::size_t i = 0; i < items.size(); ++i) check(shim.list_item(list, i, &items[i]));
    shim.delete_list(list);
    return items;
  }

  std::span<Boxed> take_input(const OpsmithTensorInfo& info, Boxed value) {
    if (info.duplicable) return take_list(value);
    const std::optional<Boxed> given = info.dispensable ? open_optional(value) : value;
    return given ? std::span(arena_.copy(&*given, 1), 1) : std::span<Boxed>();
  }

  std::string_view take_text(Boxed value) {
    auto* text = handle_in<AtenString>(value);
    const std::size_t size = get(shim.string_size, text);
    const char* copy = arena_.copy(get(shim.string_data, text), size);
    shim.delete_string(text);
    return {copy, size};
  }

  static OpsmithValue text_value(std::string_view text) {
    return Text(text.data(), std::ssize(text)).raw();
  }

  static OpsmithValue parse_number(std::string_view text) {
    const auto parses = [&](auto& number) {
      const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
      return error == std::errc() && end == text.end();
    };
    if (Index whole = 0; parses(whole)) return pack(whole);
    double real = 0;
    return parses(real) ? pack(real) : text_value(text);
  }

  OpsmithValue take_item(const OpsmithAttrInfo& attr, Boxed value) {
    switch (attr.type) {
      case kOpsmithAttrFloat:
        return pack(std::bit_cast<double>(value));
      case kOpsmithAttrBool:
        return pack(static_cast<std::uint8_t>(value) != 0);
      case kOpsmithAttrScalar:
        return parse_number(take_text(value));
      case kOpsmithAttrStr:
      case kOpsmithAttrEnum:
        return text_value(take_text(value));
      case kOpsmithAttrDType: {
        const auto dtype = shim.find_dtype(static_cast<std::int32_t>(value));
        return text_value(dtype ? kDTypeNames[static_cast<int>(*dtype)] : "one that opsmith lacks");
      }
      default:
        return pack(static_cast<Index>(value));
    }
  }

  OpsmithValue take_attr(const OpsmithAttrInfo& attr, Boxed value) {
    const std::optional<Boxed> given = attr.optional ? open_optional(value) : value;
    if (!given) return {};
    if (!attr.list) return take_item(attr, *given);
    const std::span<Boxed> items = take_list(*given);
    const auto values = arena_.allocate<OpsmithValue>(items.size());
    for (std::size_t i = 0; i < items.size(); ++i) values[i] = take_item(attr, items[i]);
    return pack(Span<OpsmithValue>(values));
  }

  Arena& arena_;
  std::span<std::span<Boxed>> inputs_;
  std::span<OpsmithValue> attrs_;
  Device device_;
  std::uint64_t wanted_ = ~std::uint64_t{0};
};

void push_results(TorchCall& source, Boxed* stack) {
  const Call& call = source.call();
  auto owned = source.outputs().begin();
  const auto next = [&] { return std::bit_cast<Boxed>(owned++->release()); };
  for (std::size_t slot = 0; slot < call.op().outputs().size(); ++slot) {
    const std::size_t count = call.output(slot).size();
    if (call.op().outputs()[slot].duplicable) {
      AtenList* list = get(shim.new_list, count);
      for (std::size_t i = 0; i < count; ++i) check(shim.list_append(list, next()), "make a list");
      stack[slot] = std::bit_cast<Boxed>(list);
    } else if (count == 0) {
      AtenTensor* undefined = nullptr;
      check(shim.new_undefined(&undefined), "make a tensor");
      stack[slot] = std::bit_cast<Boxed>(undefined);
    } else {
      stack[slot] = next();
    }
  }
}

}  // namespace

void land(std::size_t index, Boxed* stack) {
  const Op& op = *ops[index];
  try {
    Arena arena;
    const Arguments arguments(op, stack, arena);
    TorchCall call(op, arena, arguments.wanted());
    arguments.give_to(call);
    call.prepare();
    call.run();
    push_results(call, stack);
  } catch (const Error&) {
    last_error = std::current_exception();
    throw;
  }
}

void rethrow_kernel_error(std::string_view text) {
  if (!last_error) return;
  try {
    std::rethrow_exception(std::exchange(last_error, nullptr));
  } catch (const Error& error) {
    if (text.find(error.what()) != std::string_view::npos) throw;
  }
}

void implement(const Op& op, const std::string& library, const std::string& name) {
  const std::size_t index = op_count++;
  if (index >= ops.size()) {
    throw Error(cat("a process can give PyTorch at most ", ops.size(), " ops, counting grad ops"));
  }
  ops[index] = &op;
  // One key serves all devices and layouts, so that the op itself can refuse those it lacks. The
  // library is never deleted, as that would take the kernel away.
  AtenLibrary* kernels = nullptr;
  check(shim.new_library(library.c_str(), "CompositeExplicitAutograd", "opsmith", 0, &kernels),
        "open a library");
  check(shim.implement(kernels, name.c_str(), kTrampolines[index], kShimVersion), "add a kernel");
}

}  // namespace opsmith::torch
