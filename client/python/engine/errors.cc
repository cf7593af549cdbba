#include "errors.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include <string>

namespace adaptpool::python {

namespace nb = nanobind;

void RaiseIfError(const absl::Status& status) {
  if (status.ok()) return;
  const std::string message(status.message());
  // The engine has no limits of its own, so memory is all that it can run out of.
  if (absl::IsResourceExhausted(status)) {
    PyErr_SetString(PyExc_MemoryError, message.c_str());
  } else {
    const nb::object error =
        nb::module_::import_("adaptpool._errors")
            .attr("from_status")(absl::StatusCodeToString(status.code()), message);
    PyErr_SetObject(error.type().ptr(), error.ptr());
  }
  throw nb::python_error();
}

}  // namespace adaptpool::python
