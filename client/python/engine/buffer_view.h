#ifndef ADAPTPOOL_CLIENT_PYTHON_ENGINE_BUFFER_VIEW_H_
#define ADAPTPOOL_CLIENT_PYTHON_ENGINE_BUFFER_VIEW_H_

#include <nanobind/nanobind.h>

#include <cstddef>
#include <span>

namespace adaptpool::python {

// Keeps the bytes of a dense Python buffer alive and in place. Made and destroyed under the GIL.
class BufferView {
 public:
  // `flags` is PyBUF_SIMPLE or PyBUF_WRITABLE.
  BufferView(nanobind::handle source, int flags) {
    if (PyObject_GetBuffer(source.ptr(), &view_, flags) != 0) throw nanobind::python_error();
  }
  BufferView(const BufferView&) = delete;
  BufferView& operator=(const BufferView&) = delete;
  ~BufferView() { PyBuffer_Release(&view_); }

  std::span<std::byte> bytes() const {
    return {static_cast<std::byte*>(view_.buf), static_cast<size_t>(view_.len)};
  }

 private:
  Py_buffer view_ = {};
};

}  // namespace adaptpool::python

#endif  // ADAPTPOOL_CLIENT_PYTHON_ENGINE_BUFFER_VIEW_H_
