#ifndef ADAPTPOOL_SERVER_INFERENCE_CODEC_PARAMETERS_H_
#define ADAPTPOOL_SERVER_INFERENCE_CODEC_PARAMETERS_H_

#include <chrono>
#include <map>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "adaptpool/file.h"
#include "adaptpool/spec.h"
#include "adaptpool/spec_fields.h"
#include "server/inference/codec/models.h"

namespace adaptpool::server {

// Each value as text, whatever its type in the message: 7 and "7" are the same.
using Parameters = std::map<std::string, std::string>;

// The model gives the reduction, and the tensors are inputs.
inline bool IsParameter(const SpecField& field) {
  return !field.is_tensor() && !field.has_type<Reduction>();
}

struct RequestOptions {
  Spec spec;
  bool channels_last = false;
  // From the call's start.
  std::optional<std::chrono::microseconds> timeout;
};

inline absl::Status TimeoutError() {
  return absl::DeadlineExceededError("the call took longer than its parameter timeout allows");
}

// Reads a request's own parameters. An unknown one might have changed the result, so it is an
// error.
absl::StatusOr<RequestOptions> ReadOptions(const Model& model, const Parameters& parameters);

// A tensor may have only those of the binary extension.
absl::Status CheckTensorParameters(const std::string& tensor, const Parameters& parameters);

// The same, but the one named input may have `file` and `member` in place of its elements.
absl::StatusOr<std::optional<File>> ReadInputParameters(const std::string& input,
                                                        Parameters parameters);

// `otherwise`, if the parameter is absent.
absl::StatusOr<bool> ReadFlag(const Parameters& parameters, const std::string& name,
                              bool otherwise);

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_INFERENCE_CODEC_PARAMETERS_H_
