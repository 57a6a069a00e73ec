// How code in an op library reports an error to its host.
#pragma once

#include <exception>

#include "opsmith/abi.h"
#include "opsmith/values.h"

namespace opsmith {

// Unwinds to the C boundary once the fault has been reported.
struct Reported {};

// Thrown when a kernel uses a tensor that is not there.
struct Absent {};

// Thrown when a value within a formula would have more dims than a tensor can.
struct TooManyDims {};

// Thrown when a kernel gives a dynamic dim a size that its outputs have no room for.
struct OutOfBound {
  const char* name;
  Index size;
  Index bound;
};

// A value shown in an error message: in place of a "{}", or by name after the text.
struct Detail : OpsmithDetail {
  template <typename T>
  Detail(T shown)  // NOLINT(google-explicit-constructor)
      : OpsmithDetail{nullptr, pack(shown)} {}
  template <typename T>
  Detail(const char* label, T shown) : OpsmithDetail{label, pack(shown)} {}
};

// A rule of the spec: its text, its "file:line", and its author's message, if any.
struct Rule {
  const char* text = nullptr;
  const char* where = nullptr;
  const char* note = nullptr;
};

[[gnu::cold, gnu::noinline]] inline void report(OpsmithReporter* reporter, const Rule& rule,
                                                Span<Detail> details = {},
                                                bool with_arguments = false) {
  const OpsmithFault fault{rule.text,
                           rule.note,
                           rule.where,
                           details.data(),
                           static_cast<std::int32_t>(details.size()),
                           with_arguments};
  reporter->report(reporter, &fault);
}

// Runs `body`, and turns whatever it throws into a report. Returns the C status.
template <typename Body>
int guard(OpsmithReporter* reporter, const Body& body) noexcept {
  try {
    body();
    return 0;
  } catch (const Absent&) {
    report(reporter, {"the kernel used an optional input that is absent, a gradient that is not "
                      "wanted, or the data of an input that is not saved; test it first, as in "
                      "`if (args.bias)`"});
  } catch (const TooManyDims&) {
    report(reporter, {"a value within the formula has more than {} dims"}, {OPSMITH_MAX_RANK});
  } catch (const OutOfBound& dim) {
    report(reporter, {"the kernel set {} to {}, but it must lie between 0 and {}"},
           {dim.name, dim.size, dim.bound});
  } catch (const std::exception& error) {
    report(reporter, {"the kernel threw a C++ exception: {}"}, {error.what()});
  } catch (...) {
    // The host keeps the first fault, so this shows only if nothing more exact was reported.
    report(reporter, {"the kernel threw a C++ exception"});
  }
  return 1;
}

}  // namespace opsmith
