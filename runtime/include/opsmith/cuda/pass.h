// What both kinds of fused pass share: the kernel's parameters, and the call of the host's planner.
#pragma once

#include <utility>

#include "opsmith/cuda/check.h"
#include "opsmith/operands.h"

namespace opsmith::cuda {

// The one element of a tensor, which only the device can read; zero if no wanted result needs it.
template <typename T>
struct Single {
  const T* data;

  __device__ Uniform<Acc<T>> load() const { return cuda::load<1>(data); }
};

template <typename T>
Single<std::remove_const_t<T>> single(const CudaContext& ctx, const View<T>& view) {
  return {view ? view.data() : static_cast<const T*>(ctx.device().zeros)};
}

template <int kOperands>
struct Planned {
  OpsmithCudaPlan plan;
  OpsmithCudaOperand operands[kOperands];
};

// Calls `body` with a Pass, whose `each` runs the loop.
template <typename Pass, typename Body>
struct PassKernel {
  Body body;
  Planned<Pass::kOperands> planned;

  __device__ void operator()() const { body(Pass{planned}); }
};

template <typename Pass, typename Body>
void launch_pass(const CudaContext& ctx, const Body& body, const OpsmithCudaPlan& plan,
                 const OpsmithCudaOperand* operands) {
  PassKernel<Pass, Body> kernel{body, {plan, {}}};
  for (int i = 0; i < Pass::kOperands; ++i) kernel.planned.operands[i] = operands[i];
  ctx.launch({plan.blocks, plan.threads, plan.shared_bytes}, kernel);
}

// Has `service` plan the pass, and call launch(plan, operands) for each launch that it takes.
template <typename Launcher, typename... T, OpsmithMapRole... kRoles>
void run_pass(const CudaContext& ctx, decltype(OpsmithCuda::map) service, OpsmithCudaPass pass,
              const Launcher& launch, sdk::Operand<T, kRoles>... operands) {
  const OpsmithRowOperand list[] = {
      {operands.tensor, kRoles, static_cast<int>(kDType<T>), operands.extent}...};
  const std::pair closure(&launch, ctx.raw().reporter);
  pass.launch = [](const void* erased, const OpsmithCudaPlan* plan,
                   const OpsmithCudaOperand* planned) {
    const auto& self = *static_cast<const std::pair<const Launcher*, OpsmithReporter*>*>(erased);
    return guard(self.second, [&] { (*self.first)(*plan, planned); });
  };
  pass.closure = &closure;
  pass.operands = list;
  pass.operand_count = sizeof...(T);
  if (service(&ctx.raw(), &pass) != 0) throw Reported{};
}

}  // namespace opsmith::cuda
