#include "hosts/jax/handler.h"

#include <cstdio>
#include <memory>
#include <mutex>

#include "hosts/jax/site.h"
#include "hosts/jax/threads.h"

namespace opsmith::xla {
namespace {

// What XLA calls the type of a Site. A GPU plugin holds a copy of XLA with numbers of its own.
struct SiteType {
  std::string_view name;
  std::once_flag once{};
  std::int64_t id = 0;
};

[[noreturn, gnu::cold]] void raise(const Api& api, Failure* failure) {
  FailureMessage asked{kHeader<FailureMessage>, failure, nullptr};
  api.failure_message(&asked);
  const std::string message = cat("opsmith could not use XLA: ", asked.message);
  FreeFailure freed{kHeader<FreeFailure>, failure};
  api.free_failure(&freed);
  throw Error(message);
}

// Calls a function of XLA's, and gives back its arguments, among which are its answers.
template <typename Arguments, typename... Fields>
Arguments ask(const Frame& frame, Api::Function<Arguments> function, Fields... fields) {
  Arguments arguments{kHeader<Arguments>, fields...};
  if (Failure* failure = function(&arguments)) raise(*frame.api, failure);
  return arguments;
}

void instantiate(const Frame& frame, SiteType& type) {
  static constexpr TypeInfo kInfo{kHeader<TypeInfo>,
                                  [](void* site) { delete static_cast<Site*>(site); }};
  std::call_once(type.once, [&] {
    ask(frame, frame.api->new_type, Text{type.name.data(), type.name.size()}, &type.id, &kInfo);
  });
  auto site = std::make_unique<Site>(frame.attrs);
  ask(frame, frame.api->set_state, frame.context, Stage::kInstantiate, &type.id, site.get());
  std::ignore = site.release();
}

void run_on_cpu(const Frame& frame, const Site& site) {
  const KeepSubnormals exact;
  const Threads threads(frame);
  site.run(frame, DeviceContext({}, threads.count()));
}

void run_on_cuda(const Frame& frame, const Site& site) {
  const cuda::Stream stream{ask(frame, frame.api->device, frame.context, 0).answer,
                            ask(frame, frame.api->stream, frame.context, nullptr).answer};
  cuda::raise_pending(stream);
  site.run(frame, DeviceContext(stream));
}

using Runner = void (*)(const Frame& frame, const Site& site);

void execute(const Frame& frame, SiteType& type, Runner run) {
  const State state =
      ask(frame, frame.api->get_state, frame.context, Stage::kInstantiate, &type.id, nullptr);
  const Site& site = *static_cast<const Site*>(state.object);
  try {
    run(frame, site);
  } catch (const std::exception& error) {
    // If the other devices go on to wait for this one, XLA ends the process and says nothing of it.
    if (site.is_one_of_many()) std::fprintf(stderr, "opsmith: %s\n", error.what());
    throw;
  }
}

Failure* report(const Frame& frame, Status status, const char* message) {
  NewFailure arguments{kHeader<NewFailure>, message, status};
  return frame.api->new_failure(&arguments);
}

Failure* handle(const Frame& frame, SiteType& type, Runner run) {
  if (const Extension* asked = frame.header.extension;
      asked != nullptr && asked->kind == Extension::kMetadata) {
    asked->metadata->version = {kHeader<Version>, kMajorVersion, kMinorVersion};
    asked->metadata->traits = 0;
    return nullptr;
  }
  try {
    if (frame.stage == Stage::kInstantiate) {
      instantiate(frame, type);
    } else {
      execute(frame, type, run);
    }
    return nullptr;
  } catch (const CheckError& error) {
    return report(frame, Status::kInvalidArgument, error.what());
  } catch (const std::bad_alloc&) {
    return report(frame, Status::kResourceExhausted, "opsmith: there is not enough memory");
  } catch (const std::exception& error) {
    return report(frame, Status::kInternal, error.what());
  }
}

}  // namespace

Failure* handle_on_cpu(Frame* frame) noexcept {
  static SiteType type{"opsmith.cpu_site"};
  return handle(*frame, type, run_on_cpu);
}

Failure* handle_on_cuda(Frame* frame) noexcept {
  static SiteType type{"opsmith.cuda_site"};
  return handle(*frame, type, run_on_cuda);
}

}  // namespace opsmith::xla
