#include "program/replay.h"

#include "core/error.h"

namespace opsmith {

void Replay::run(const DeviceContext& context,
                 const std::function<void(const DeviceContext&)>& work) {
  if (tf32_ != cuda::allows_tf32()) forget();
  tf32_ = cuda::allows_tf32();
  if (!recorded() && plain_runs_ >= patience_) {
    try {
      graph_ = std::make_unique<cuda::Graph>(
          context.stream(), [&](cuda::Stream capturing) { work(DeviceContext(capturing)); });
    } catch (const Error&) {
      // A kernel may wait for the device, or the graph may not fit. Nothing has run, and a plain
      // run raises any error that has another cause.
      patience_ *= 16;
    }
  }
  if (recorded()) return graph_->launch();
  work(context);
  ++plain_runs_;
}

void Replay::forget() {
  if (recorded()) patience_ *= 2;
  graph_.reset();
  plain_runs_ = 0;
}

}  // namespace opsmith
