// The order of work between streams, and graphs of it.
#include <list>
#include <map>
#include <mutex>
#include <vector>

#include "core/cuda/device.h"

namespace opsmith::cuda {
namespace {

using Event = std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)>;

Event record(Stream stream) {
  const DeviceGuard guard(stream.device);
  cudaEvent_t raw = nullptr;
  check(cudaEventCreateWithFlags(&raw, cudaEventDisableTiming), "create an event");
  Event event(raw, cudaEventDestroy);
  check(cudaEventRecord(raw, native(stream)), "record an event");
  return event;
}

struct Callbacks {
  std::mutex mutex;
  std::list<std::pair<Event, std::function<void()>>> waiting;

  // Never destroyed, since tensors may be freed while the process exits.
  static Callbacks& instance() {
    static auto* const callbacks = new Callbacks;
    return *callbacks;
  }
};

}  // namespace

bool is_recording() { return Recorder::active != nullptr; }

void order(Stream producer, Stream consumer) {
  // A capture begins and ends with a synchronisation of the caller's own.
  if (producer == consumer || is_capturing(producer) != is_capturing(consumer)) return;
  const Event event = record(producer);
  const DeviceGuard guard(consumer.device);
  check(cudaStreamWaitEvent(native(consumer), event.get(), 0), "make a stream wait");
}

void run_due_callbacks() {
  Callbacks& all = Callbacks::instance();
  decltype(all.waiting) due;
  {
    const std::lock_guard lock(all.mutex);
    while (!all.waiting.empty()) {
      const BesideCapture relaxed;
      if (cudaEventQuery(all.waiting.front().first.get()) == cudaErrorNotReady) break;
      due.splice(due.end(), all.waiting, all.waiting.begin());
    }
  }
  for (const auto& [event, then] : due) then();
}

void when_done(Stream stream, std::function<void()> then) noexcept {
  try {
    if (is_capturing(stream)) return then();
    Event event = record(stream);
    {
      const std::lock_guard lock(Callbacks::instance().mutex);
      Callbacks::instance().waiting.emplace_back(std::move(event), std::move(then));
    }
    run_due_callbacks();
  } catch (const std::exception&) {
    // As in `release`.
  }
}

// Its memory comes from outside the capture, so that the graph has only kernels to launch.
struct Graph::State final : Recorder {
  Stream stream;
  cudaGraphExec_t executable = nullptr;
  std::map<void*, Index> sizes;
  std::multimap<Index, void*> owned;

  explicit State(Stream home) : stream(home) {}
  State(const State&) = delete;
  ~State() {
    if (executable != nullptr) cudaGraphExecDestroy(executable);
    for (const auto& [bytes, block] : owned) cuda::release(stream, block);
  }

  void* allocate(Index bytes) override {
    if (const auto found = owned.lower_bound(bytes); found != owned.end() && found->first > 0) {
      return owned.extract(found).mapped();
    }
    void* block = allocate_from_pool(stream, bytes);
    sizes[block] = bytes;
    return block;
  }

  // A block from before the capture has no size here, and is never reused.
  void release(void* block) override { owned.emplace(sizes[block], block); }
};

Graph::Graph(Stream stream, const std::function<void(Stream)>& work)
    : state_(std::make_unique<State>(stream)) {
  const DeviceGuard guard(stream.device);
  // The default stream cannot be captured. This one lasts, since tensors that `work` makes name it.
  const Device& device = Device::get(stream.device);
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  cudaStream_t raw = device.capturing;
  check(cudaStreamBeginCapture(raw, cudaStreamCaptureModeRelaxed), "begin a capture");
  std::exception_ptr failure;
  Recorder::active = state_.get();
  try {
    work({stream.device, raw});
  } catch (...) {
    failure = std::current_exception();
  }
  Recorder::active = nullptr;
  cudaGraph_t recorded = nullptr;
  const cudaError_t status = cudaStreamEndCapture(raw, &recorded);
  const std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> graph(recorded, cudaGraphDestroy);
  if (failure) {
    cudaGetLastError();
    std::rethrow_exception(failure);
  }
  check(status, "capture a graph");
  check(cudaGraphInstantiate(&state_->executable, recorded, 0), "prepare a graph");
}

Graph::~Graph() = default;

void Graph::launch() const {
  const DeviceGuard guard(state_->stream.device);
  check(cudaGraphLaunch(state_->executable, native(state_->stream)), "launch a graph");
}

}  // namespace opsmith::cuda
