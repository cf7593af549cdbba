#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "adaptpool/status_macros.h"
#include "nlohmann/json.hpp"
#include "proto/codec/status.h"
#include "server/inference/codec/elements.h"
#include "server/inference/codec/json_messages.h"

namespace adaptpool::server {
namespace {

// `text` is UTF-8.
std::string Quoted(const std::string& text) { return nlohmann::json(text).dump(); }

// The members that every tensor has, in an object that is left open.
std::string OpenTensor(const std::string& name, const std::string& datatype, const auto& shape) {
  return absl::StrCat(R"({"name":")", name, R"(","datatype":")", datatype, R"(","shape":[)",
                      absl::StrJoin(shape, ","), "]");
}

std::string ListTensors(const auto& tensors) {
  return absl::StrJoin(tensors, ",", [](std::string* json, const auto& tensor) {
    absl::StrAppend(json, OpenTensor(tensor.name(), tensor.datatype(), tensor.shape()), "}");
  });
}

absl::Status AppendData(const TensorView& tensor, const RunOptions& options, std::string& json) {
  constexpr size_t kBytesBetweenChecks = 16384;
  const size_t width = SizeOf(tensor.info.dtype);
  json += R"(,"data":[)";
  for (size_t offset = 0; offset < tensor.data.size(); offset += width) {
    if (offset % kBytesBetweenChecks == 0) {
      if (options.executor != nullptr) options.executor->Yield();
      if (options.cancellation != nullptr)
        ADAPTPOOL_RETURN_IF_ERROR(options.cancellation->status());
    }
    if (offset > 0) json += ',';
    AppendElement(tensor.info.dtype, tensor.data.data() + offset, json);
  }
  json += "]}";
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> EncodeJsonReply(const InferRequest& request, const Job& job,
                                            const RunOptions& options) {
  std::string json = absl::StrCat(
      R"({"model_name":")", request.model.name, R"(","model_version":")", kModelVersion,
      request.id.empty() ? "\"" : R"(","id":)" + Quoted(request.id), R"(,"outputs":[)");
  // All at once, since growing would take the text past what the job has reserved for it.
  size_t most_bytes = json.size();
  for (const RequestedOutput& output : request.outputs) {
    const TensorView tensor = OutputOf(job, output);
    const size_t elements = output.binary ? 0 : tensor.data.size() / SizeOf(tensor.info.dtype);
    most_bytes += 1024 + elements * (kMaxElementChars + 1);
  }
  json.reserve(most_bytes);

  for (const RequestedOutput& output : request.outputs) {
    const TensorView tensor = OutputOf(job, output);
    if (json.back() == '}') json += ',';
    json += OpenTensor(output.name, DatatypeName(tensor.info.dtype), tensor.info.shape);
    if (output.binary) {
      absl::StrAppend(&json, R"(,"parameters":{"binary_data_size":)", tensor.data.size(), "}}");
    } else {
      ADAPTPOOL_RETURN_IF_ERROR(AppendData(tensor, options, json));
    }
  }
  json += "]}";
  return json;
}

std::string EncodeJsonError(const absl::Status& error) {
  return absl::StrCat(R"({"error":)", Quoted(wire::MessageToSend(error)), "}");
}

std::string EncodeJson(const inference::ServerMetadataResponse& metadata) {
  return absl::StrCat(R"({"name":)", Quoted(metadata.name()), R"(,"version":)",
                      Quoted(metadata.version()), R"(,"extensions":[")",
                      absl::StrJoin(metadata.extensions(), R"(",")"), R"("]})");
}

std::string EncodeJson(const inference::ModelMetadataResponse& metadata) {
  return absl::StrCat(R"({"name":)", Quoted(metadata.name()), R"(,"versions":[)",
                      Quoted(metadata.versions(0)), R"(],"platform":)", Quoted(metadata.platform()),
                      R"(,"inputs":[)", ListTensors(metadata.inputs()), R"(],"outputs":[)",
                      ListTensors(metadata.outputs()), "]}");
}

std::string EncodeJsonModelIndex() {
  const auto append = [](std::string* json, const Model& model) {
    absl::StrAppend(json, R"({"name":")", model.name, R"(","version":")", kModelVersion,
                    R"(","state":"READY"})");
  };
  return absl::StrCat("[", absl::StrJoin(Models(), ",", append), "]");
}

}  // namespace adaptpool::server
