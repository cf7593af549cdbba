#include "server/inference/codec/models.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "adaptpool/result_fields.h"
#include "adaptpool/spec_fields.h"
#include "adaptpool/version.h"

namespace adaptpool::server {
namespace {

std::vector<Model> ListModels() {
  std::vector<Model> models;
  for (const auto& [reduction, word] : kReductionNames) {
    for (int axes = 1; axes <= kMaxPooledAxes; ++axes) {
      const std::string name = absl::StrCat(word, "_pool", axes, "d");
      models.push_back({name, false, reduction, axes});
      models.push_back({"adaptive_" + name, true, reduction, axes});
    }
  }
  return models;
}

}  // namespace

std::vector<std::string> Model::OutputNames() const {
  const bool has_indices = reduction == Reduction::kMax || reduction == Reduction::kMin;
  std::vector<std::string> names;
  for (const ResultField& field : kResultFields) {
    if (has_indices || field.request != &Spec::return_indices) names.emplace_back(field.name);
  }
  return names;
}

const std::vector<Model>& Models() {
  static const auto& models = *new std::vector(ListModels());
  return models;
}

absl::StatusOr<Model> FindModel(const std::string& name, const std::string& version) {
  for (const Model& model : Models()) {
    if (model.name != name) continue;
    if (version.empty() || version == kModelVersion) return model;
    return absl::NotFoundError(
        absl::StrCat(name, " has no version '", version, "'; its only one is ", kModelVersion));
  }
  return absl::NotFoundError(
      absl::StrCat("there is no model '", name,
                   "'; the models are {max,min,avg,sum,mode,median}_pool{1,2,3}d, and each with "
                   "adaptive_ in front",
                   ReductionAdvice(name)));
}

inference::ServerMetadataResponse DescribeServer() {
  inference::ServerMetadataResponse metadata;
  metadata.set_name("adaptpool");
  metadata.set_version(Version());
  metadata.add_extensions("binary_tensor_data");
  metadata.add_extensions("parameters");
  return metadata;
}

inference::ModelMetadataResponse DescribeModel(const Model& model) {
  const auto describe = [](auto* tensor, const std::string& name, const char* datatype,
                           const std::vector<int64_t>& shape) {
    tensor->set_name(name);
    tensor->set_datatype(datatype);
    tensor->mutable_shape()->Assign(shape.begin(), shape.end());
  };
  const std::vector<int64_t> batch(model.axes + 2, -1);
  inference::ModelMetadataResponse metadata;
  metadata.set_name(model.name);
  metadata.add_versions(kModelVersion);
  metadata.set_platform("adaptpool");
  // The protocol cannot call an input optional, and a tool would fill each one that is listed.
  describe(metadata.add_inputs(), "input", "FP32", batch);
  for (const std::string& name : model.OutputNames()) {
    describe(metadata.add_outputs(), name, name == "output" ? "FP32" : "INT64", batch);
  }
  return metadata;
}

}  // namespace adaptpool::server
