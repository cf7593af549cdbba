// A request of the Open Inference Protocol, whether it came as Protobuf or as JSON, and its job.

#ifndef ADAPTPOOL_SERVER_INFERENCE_CODEC_INFER_REQUEST_H_
#define ADAPTPOOL_SERVER_INFERENCE_CODEC_INFER_REQUEST_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "adaptpool/buffer.h"
#include "adaptpool/tensor.h"
#include "proto/wire/fragments.h"
#include "server/inference/codec/models.h"
#include "server/inference/codec/parameters.h"
#include "server/jobs/job.h"

namespace adaptpool::server {

struct InferInput {
  // Makes `data` point at new room for the elements, of which the caller has `count`.
  absl::Status MakeRoom(int64_t count);
  int64_t elements() const;

  // The client gets the value, and the log does not.
  absl::Status CannotHoldError(int64_t index, const std::string& value) const;

  std::string name;
  TensorInfo info;
  // In the message, or else in `converted`.
  wire::Fragments data;
  Buffer converted;

  // Set for an input that the server reads. `info` then holds what the request says of it, which
  // may be no dtype, no shape, and -1 for any length.
  std::optional<File> file;
  bool has_dtype = true;
};

struct RequestedOutput {
  std::string name;
  bool binary = true;  // Or else JSON.
};

// It must not outlive its message. A decoder's error is that of codec/request.h, or NOT_FOUND.
struct InferRequest {
  // These check the name. An input's shape and parameters are checked too, and its data is left to
  // the caller, unless it has a file.
  absl::StatusOr<InferInput*> AddInput(const std::string& name, const std::string& datatype,
                                       std::vector<int64_t> shape, const Parameters& parameters);
  absl::Status AddOutput(const std::string& name, bool binary);
  // Once the request's own list has been added: makes it agree with the options. An empty list
  // stands for the output, a listed tensor is asked for, and one that a parameter asks for is
  // added.
  void CompleteOutputs(bool binary);

  // What it holds beside its message.
  int64_t converted_bytes() const;

  std::string id;
  Model model;
  RequestOptions options;
  std::map<std::string, InferInput> inputs;
  std::vector<RequestedOutput> outputs;
};

// The request must stay where it is until the job has run.
absl::Status AddToJob(const InferRequest& request, Job& job);

// Whether the input's file, if it has one, has been pooled.
absl::Status InputStatus(const Job& job);

// Of a job that has run.
TensorView OutputOf(const Job& job, const RequestedOutput& output);

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_INFERENCE_CODEC_INFER_REQUEST_H_
