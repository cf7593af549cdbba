#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "nlohmann/json.hpp"
#include "proto/codec/limits.h"
#include "server/inference/codec/json_arrays.h"
#include "server/inference/codec/json_messages.h"

namespace adaptpool::server {
namespace {

using Json = nlohmann::json;

absl::Status JsonError(const auto&... text) {
  return absl::InvalidArgumentError(absl::StrCat(text...));
}

// JSON has one type of number, and some writers give 3 as 3.0.
bool MakeWholeNumbersIntegers(int /*depth*/, Json::parse_event_t /*event*/, Json& value) {
  if (!value.is_number_float()) return true;
  const double number = value;
  if (number == std::trunc(number) && std::abs(number) < 0x1p53) {
    value = number < 0 ? Json(static_cast<int64_t>(number)) : Json(static_cast<uint64_t>(number));
  }
  return true;
}

// Such as "line 2, column 7". A column is a byte.
std::string PositionAfter(std::string_view text) {
  const size_t line_start = text.rfind('\n') + 1;  // 0 if there is none.
  return absl::StrCat("line ", std::ranges::count(text, '\n') + 1, ", column ",
                      text.size() - line_start + 1);
}

absl::StatusOr<Json> ParseEnvelope(std::string_view json, const SplitJson& split) {
  // The library would take it for the end.
  if (split.envelope.find('\0') != std::string::npos) {
    return JsonError("the body is not JSON; binary data needs Inference-Header-Content-Length");
  }
  try {
    return Json::parse(split.envelope, MakeWholeNumbersIntegers);
  } catch (const Json::parse_error& error) {
    // Its own position is in the envelope, which the client never saw, and what it last read may be
    // data.
    std::string reason = error.what();
    reason = reason.substr(0, reason.find("; last read"));
    const size_t last = error.byte - 1;
    const size_t origin = last < split.origins.size() ? split.origins[last] : json.size();
    return JsonError("the body is not valid JSON at ", PositionAfter(json.substr(0, origin)),
                     reason.substr(std::min(reason.find(": "), reason.size())));
  } catch (const Json::exception&) {
    return JsonError("the body is not valid JSON: a number is too large");
  }
}

// Reads an object's members. An absent one is null, as is one that a client wrote as null.
class Members {
 public:
  Members(const Json& object, std::string path) : object_(object), path_(std::move(path)) {}

  // An unknown member might have changed the result.
  absl::Status AllowOnly(std::initializer_list<std::string_view> keys) const {
    if (!object_.is_object()) return JsonError(path_, " must be an object");
    for (const auto& member : object_.items()) {
      if (std::ranges::count(keys, std::string_view(member.key())) == 0) {
        return JsonError(path_, " has the unknown member '", member.key(), "'");
      }
    }
    return absl::OkStatus();
  }

  const Json& operator[](const char* key) const {
    static const auto& null = *new Json;
    const auto found = object_.find(key);
    return found == object_.end() ? null : *found;
  }

  absl::Status Needs(const char* key, const char* kind) const {
    return JsonError(path_, " needs \"", key, "\" to be ", kind);
  }

  absl::StatusOr<std::string> String(const char* key) const {
    if (!(*this)[key].is_string()) return Needs(key, "a string");
    return (*this)[key].get<std::string>();
  }

  absl::StatusOr<std::vector<Members>> Objects(const char* key) const {
    const Json& list = (*this)[key];
    if (!list.is_null() && !list.is_array()) return Needs(key, "a list");
    std::vector<Members> objects;
    for (const Json& entry : list) {
      objects.emplace_back(entry, absl::StrCat(key, "[", objects.size(), "]"));
    }
    return objects;
  }

  absl::StatusOr<std::vector<int64_t>> Shape(bool is_of_file) const {
    const Json& list = (*this)["shape"];
    if (is_of_file && list.is_null()) return std::vector<int64_t>();
    const auto is_length = [&](const Json& entry) {
      return entry.is_number_unsigned() ? entry.get<uint64_t>() <= INT64_MAX
                                        : is_of_file && entry == -1;
    };
    if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_length)) {
      return Needs("shape", "a list of lengths");
    }
    return list.get<std::vector<int64_t>>();
  }

  absl::StatusOr<Parameters> ReadParameters() const {
    const Json& object = (*this)["parameters"];
    if (!object.is_null() && !object.is_object()) return Needs("parameters", "an object");
    Parameters parameters;
    for (const auto& member : object.items()) {
      const Json& value = member.value();
      // JavaScript and KServe write NaN so, and without its parameter the result would be wrong.
      if (value.is_null()) {
        return JsonError("the parameter ", member.key(),
                         R"( is null; write NaN as "NaN" and infinity as "Infinity", or leave )",
                         "the parameter out");
      }
      parameters[member.key()] = value.is_string() ? value.get<std::string>() : value.dump();
    }
    return parameters;
  }

 private:
  const Json& object_;
  std::string path_;
};

// The elements that no input has claimed yet.
struct Unclaimed {
  std::span<const std::string_view> arrays;
  std::span<const std::byte> binary;
};

absl::Status ReadJsonInput(const Members& tensor, Unclaimed& unclaimed, InferRequest& request) {
  ADAPTPOOL_RETURN_IF_ERROR(tensor.AllowOnly({"name", "datatype", "shape", "parameters", "data"}));
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::string name, tensor.String("name"));
  ADAPTPOOL_ASSIGN_OR_RETURN(const Parameters parameters, tensor.ReadParameters());
  const bool has_file = parameters.contains("file");
  std::string datatype;
  if (!has_file || !tensor["datatype"].is_null()) {
    ADAPTPOOL_ASSIGN_OR_RETURN(datatype, tensor.String("datatype"));
  }
  ADAPTPOOL_ASSIGN_OR_RETURN(std::vector<int64_t> shape, tensor.Shape(has_file));
  ADAPTPOOL_ASSIGN_OR_RETURN(InferInput * input,
                             request.AddInput(name, datatype, std::move(shape), parameters));

  const auto size = parameters.find("binary_data_size");
  if (has_file) {
    if (size == parameters.end() && tensor["data"].is_null()) return absl::OkStatus();
    return JsonError("input has both data and a file");
  }
  if (size == parameters.end()) {
    if (tensor["data"] != Json::array() || unclaimed.arrays.empty()) {
      return tensor.Needs("data", "a list, or else the parameter binary_data_size");
    }
    return ReadJsonArray(std::exchange(unclaimed.arrays, unclaimed.arrays.subspan(1)).front(),
                         *input);
  }
  if (!tensor["data"].is_null()) return JsonError(name, " has both data and binary_data_size");
  size_t bytes = 0;
  if (!absl::SimpleAtoi(size->second, &bytes) || bytes > unclaimed.binary.size()) {
    return JsonError("the binary_data_size of ", name, " is ", size->second, ", but ",
                     unclaimed.binary.size(),
                     " bytes are left of those past Inference-Header-Content-Length");
  }
  input->data = wire::Fragments(unclaimed.binary.first(bytes));
  unclaimed.binary = unclaimed.binary.subspan(bytes);
  return absl::OkStatus();
}

absl::Status ReadJsonOutput(const Members& tensor, bool binary_by_default, InferRequest& request) {
  ADAPTPOOL_RETURN_IF_ERROR(tensor.AllowOnly({"name", "parameters"}));
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::string name, tensor.String("name"));
  ADAPTPOOL_ASSIGN_OR_RETURN(const Parameters parameters, tensor.ReadParameters());
  ADAPTPOOL_RETURN_IF_ERROR(CheckTensorParameters(name, parameters));
  ADAPTPOOL_ASSIGN_OR_RETURN(const bool binary,
                             ReadFlag(parameters, "binary_data", binary_by_default));
  return request.AddOutput(name, binary);
}

}  // namespace

absl::Status DecodeJsonRequest(std::string_view json, std::span<const std::byte> binary,
                               InferRequest& request) {
  ADAPTPOOL_ASSIGN_OR_RETURN(const SplitJson split, SplitOffArrays(json));
  ADAPTPOOL_ASSIGN_OR_RETURN(const Json envelope, ParseEnvelope(json, split));
  const Members top(envelope, "the request");
  if (!top["id"].is_null()) {
    ADAPTPOOL_ASSIGN_OR_RETURN(request.id, top.String("id"));
  }
  if (std::ssize(request.id) > wire::kMaxNameBytes) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "id has ", request.id.size(), " bytes, but the limit is ", wire::kMaxNameBytes));
  }
  // Some clients repeat the path's model in the body.
  ADAPTPOOL_RETURN_IF_ERROR(
      top.AllowOnly({"id", "parameters", "inputs", "outputs", "model_name", "model_version"}));
  ADAPTPOOL_ASSIGN_OR_RETURN(const Parameters parameters, top.ReadParameters());
  ADAPTPOOL_ASSIGN_OR_RETURN(request.options, ReadOptions(request.model, parameters));

  ADAPTPOOL_ASSIGN_OR_RETURN(const bool binary_outputs,
                             ReadFlag(parameters, "binary_data_output", false));
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::vector<Members> outputs, top.Objects("outputs"));
  for (const Members& output : outputs) {
    ADAPTPOOL_RETURN_IF_ERROR(ReadJsonOutput(output, binary_outputs, request));
  }
  request.CompleteOutputs(binary_outputs);

  Unclaimed unclaimed = {split.arrays, binary};
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::vector<Members> inputs, top.Objects("inputs"));
  for (const Members& input : inputs) {
    ADAPTPOOL_RETURN_IF_ERROR(ReadJsonInput(input, unclaimed, request));
  }
  if (!unclaimed.arrays.empty()) return JsonError("the request has a \"data\" that is no input's");
  if (!unclaimed.binary.empty()) {
    return JsonError("the body has ", unclaimed.binary.size(),
                     " bytes past its JSON that no binary_data_size accounts for");
  }
  return absl::OkStatus();
}

}  // namespace adaptpool::server
