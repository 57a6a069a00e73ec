#include "core/placement.h"

namespace opsmith {
namespace {

struct Input {
  const OpsmithTensorInfo& info;
  std::size_t item;
  OpsmithTensor& tensor;
  const Call::Resident& resident;  // With no `input` for the host's own memory.

  cuda::Usage* usage() const { return resident.usage; }
  Place place() const {
    return usage() == nullptr ? Place() : Place{kOpsmithCuda, usage()->last().device};
  }
  bool is_portable() const {
    return usage() == nullptr && !info.mutated &&
           (resident.input != nullptr || info.random || tensor.rank == 0);
  }
};

std::span<Call::Resident> residents_in_order(const Call& call, Arena& arena) {
  std::size_t count = 0;
  for (std::size_t slot = 0; slot < call.op().inputs().size(); ++slot)
    count += call.input(slot).size();
  const auto found = arena.allocate<Call::Resident>(count);
  std::ranges::fill(found, Call::Resident{});
  for (const Call::Resident* each = call.residents(); each != nullptr; each = each->next) {
    for (std::size_t slot = 0, first = 0; first < count; first += call.input(slot++).size()) {
      const auto items = call.input(slot);
      if (!std::less()(each->input, items.data()) &&
          std::less()(each->input, items.data() + items.size())) {
        found[first + (each->input - items.data())] = *each;
      }
    }
  }
  return found;
}

}  // namespace

void Placement::settle(Call& call) {
  Arena arena;
  const auto residents = residents_in_order(call, arena);
  const auto each_input = [&](const auto& visit) {
    auto resident = residents.begin();
    for (std::size_t slot = 0; slot < call.op().inputs().size(); ++slot) {
      const auto items = call.input(slot);
      for (std::size_t item = 0; item < items.size(); ++item) {
        visit(Input{call.op().inputs()[slot], item, items[item], *resident++});
      }
    }
  };
  std::optional<Input> leader;
  const bool is_requested = context_.is_cuda();
  each_input([&](const Input& input) {
    if (is_requested || input.usage() == nullptr || context_.stream().handle != nullptr) return;
    if (!leader) leader.emplace(input);
    if (input.place() != leader->place()) return;
    const cuda::Stream last = input.usage()->last();
    context_ =
        DeviceContext(cuda::Stream{last.device, cuda::OnStream::current().value_or(last.handle)});
  });
  if (!context_.is_cuda()) return;

  cuda::raise_pending(context_.stream());
  each_input([&](const Input& input) {
    if (input.is_portable()) {
      input.tensor.data =
          uploads_.emplace_back(Tensor::copy_of(input.tensor, context_)).view().data;
      input.tensor.strides = nullptr;
    } else if (input.place() == context_.place()) {
      input.usage()->move_to(context_.stream().handle);
    } else {
      call.op().refuse(input.info.where, argument_name(input.info, input.item), " is on ",
                       input.place().name(), ", but ",
                       leader ? argument_name(leader->info, leader->item) : "the call", " is on ",
                       context_.place().name());
    }
  });
}

void Placement::admit(const Op& op, const OpsmithTensorInfo& info, std::string_view role,
                      const Tensor& tensor) const {
  if (tensor.place() != context_.place()) {
    op.refuse(info.where, role, info.name, " is on ", tensor.place().name(),
              ", but the inputs are on ", context_.place().name());
  }
  tensor.use_on(context_);
}

}  // namespace opsmith
