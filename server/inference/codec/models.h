#ifndef ADAPTPOOL_SERVER_INFERENCE_CODEC_MODELS_H_
#define ADAPTPOOL_SERVER_INFERENCE_CODEC_MODELS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "adaptpool/spec.h"
#include "inference/inference.pb.h"

namespace adaptpool::server {

inline constexpr char kModelVersion[] = "1";

// An operator, under a name such as "adaptive_avg_pool2d".
struct Model {
  // Of the tensors that it can give.
  std::vector<std::string> OutputNames() const;

  std::string name;
  bool adaptive = false;
  Reduction reduction = Reduction::kMax;
  int axes = 1;
};

const std::vector<Model>& Models();

// `version` may be empty. An error is NOT_FOUND.
absl::StatusOr<Model> FindModel(const std::string& name, const std::string& version);

inference::ServerMetadataResponse DescribeServer();
inference::ModelMetadataResponse DescribeModel(const Model& model);

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_INFERENCE_CODEC_MODELS_H_
