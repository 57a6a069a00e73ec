// The loader of the extension module `opsmith._core`.
#include <Python.h>

#include "loader/pick.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming): Python names it.
PyMODINIT_FUNC PyInit__core() {
  namespace loader = opsmith::loader;
  const loader::Choice choice = loader::choose();
  if (!choice.complaint.empty()) {
    return PyErr_Format(PyExc_ImportError, "%s", choice.complaint.c_str());
  }
  if (choice.level == nullptr) {
    return PyErr_Format(PyExc_ImportError,
                        "opsmith was built for %s, which this CPU cannot run; build it here",
                        loader::kBuilt[0]);
  }
  auto* init = reinterpret_cast<decltype(&PyInit__core)>(loader::find(choice.level, __func__));
  return init == nullptr ? PyErr_Format(PyExc_ImportError, "%s", dlerror()) : init();
}
