// C++ exceptions as those of `opsmith.errors`.
#pragma once

#include <nanobind/nanobind.h>

#include <exception>

#include "core/error.h"

namespace opsmith::python {

// A call that does not fit the op's parameters. In Python it is a TypeError as well.
class SignatureError : public CheckError {
  using CheckError::CheckError;
};

// Sets Python's error for one of opsmith's exceptions, and rethrows any other.
inline void translate(const std::exception_ptr& thrown, void* /*payload*/ = nullptr) {
  namespace nb = nanobind;
  const auto raise = [](const char* type, const std::string_view message) {
    const nb::object text =
        nb::steal(PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "replace"));
    PyErr_SetObject(nb::module_::import_("opsmith.errors").attr(type).ptr(), text.ptr());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const SignatureError& error) {
    raise("SignatureError", error.what());
  } catch (const CheckError& error) {
    raise("CheckError", error.what());
  } catch (const Error& error) {
    raise("Error", error.what());
  }
}

}  // namespace opsmith::python
