// Turns the launches of a steady run into one CUDA graph.
#pragma once

#include <functional>
#include <memory>

#include "core/device_context.h"

namespace opsmith {

class Replay {
 public:
  // Has the device do `work`, which must queue the same launches each time and never wait.
  void run(const DeviceContext& context, const std::function<void(const DeviceContext&)>& work);

  // Call it when an address that the work uses has changed, or to free the graph's memory.
  void forget();

  bool recorded() const { return graph_ != nullptr; }

 private:
  std::unique_ptr<cuda::Graph> graph_;
  bool tf32_ = false;
  // Libraries make their handles and pick their algorithms in plain runs. Recording is slow, so a
  // graph that is lost is waited for longer the next time.
  Index patience_ = 2;
  Index plain_runs_ = 0;
};

}  // namespace opsmith
