#ifndef ADAPTPOOL_CLIENT_PYTHON_ENGINE_BUFFER_STREAM_H_
#define ADAPTPOOL_CLIENT_PYTHON_ENGINE_BUFFER_STREAM_H_

#include <nanobind/nanobind.h>

#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "adaptpool/cancellation.h"
#include "adaptpool/executor.h"
#include "adaptpool/plan.h"
#include "adaptpool/stream.h"
#include "buffer_view.h"

namespace adaptpool::python {

// A `Stream` from Python buffers into Python buffers. A dense input is simply one chunk.
class BufferStream {
 public:
  // `outputs` has each plan's output, followed by its indices if it has them.
  BufferStream(const std::vector<Plan>& plans, const nanobind::list& outputs,
               std::optional<double> timeout_seconds);

  // Pools without the GIL, and stops if a signal's handler raises, as that of Ctrl-C does.
  void Append(nanobind::handle chunk);
  void Finish();

 private:
  std::vector<OutputBuffers> Hold(const std::vector<Plan>& plans, const nanobind::list& outputs);

  std::list<BufferView> outputs_;
  std::shared_ptr<Executor> executor_;
  CancellationToken cancellation_;
  Stream stream_;
  double work_per_byte_;
};

}  // namespace adaptpool::python

#endif  // ADAPTPOOL_CLIENT_PYTHON_ENGINE_BUFFER_STREAM_H_
