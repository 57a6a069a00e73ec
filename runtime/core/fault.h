// Receives the faults that an op library reports, and turns the first into an exception.
#pragma once

#include <atomic>
#include <new>
#include <string>

#include "core/error.h"
#include "opsmith/fault.h"

namespace opsmith {

class Op;

class FaultLog : public OpsmithReporter {
 public:
  FaultLog() : OpsmithReporter{&record} {}

  bool failed() const { return failed_.load(std::memory_order_relaxed); }

  // Throws a CheckError: "op: message  [file:line]".
  [[noreturn]] void raise(const Op& op, const OpsmithArgs& args) const;

  // The same, once the call's arguments are gone.
  [[noreturn]] void raise(const OpsmithOp& op) const;

 private:
  static void record(OpsmithReporter* self, const OpsmithFault* fault) noexcept;

  std::atomic<bool> failed_{false};
  std::string message_;
  const char* note_ = nullptr;
  const char* where_ = nullptr;
  bool with_arguments_ = false;
};

// Runs one of the context's services for a kernel, and returns the C status.
template <typename Body>
int serve(const OpsmithContext& context, const Body& body) noexcept {
  try {
    body();
    return 0;
  } catch (const Reported&) {
    return 1;
  } catch (const std::bad_alloc&) {
    report(context.reporter, {"there is not enough memory"});
  } catch (const RuleError& error) {
    // The position is that of the called op's rule, in place of the caller's own.
    report(context.reporter, {"{}", error.where()},
           {Text(error.message().data(), std::ssize(error.message()))});
  } catch (const std::exception& error) {
    report(context.reporter, {"{}"}, {error.what()});
  }
  return 1;
}

}  // namespace opsmith
