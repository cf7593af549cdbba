#include "server/inference/codec/open_api.h"

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "adaptpool/result_fields.h"
#include "adaptpool/spec_fields.h"
#include "adaptpool/version.h"
#include "nlohmann/json.hpp"
#include "server/inference/codec/elements.h"
#include "server/inference/codec/models.h"
#include "server/inference/codec/parameters.h"

namespace adaptpool::server {
namespace {

// All but what the tables of fields, models and dtypes give.
constexpr char kFixedParts[] = R"({
"openapi": "3.0.3",
"info": {"title": "adaptpool", "description": "Pooling over the Open Inference Protocol."},
"paths": {"/v2/models/{model}/infer": {"post": {
  "requestBody": {"required": true, "content": {"application/json": {
    "schema": {"$ref": "#/components/schemas/Request"},
    "example": {"inputs": [{"name": "input", "datatype": "FP32", "shape": [1, 5],
                            "data": [1, 5, 2, 4, 3]}],
                "parameters": {"output_size": 3}}}}}}}},
"components": {
  "parameters": {"model": {"name": "model", "in": "path", "required": true,
    "schema": {"type": "string"}, "example": "adaptive_max_pool1d"}},
  "responses": {"Failure": {"description": "The cause of a failure.",
    "content": {"application/json": {"schema": {"type": "object", "required": ["error"],
      "properties": {"error": {"type": "string"}}}}}}},
  "schemas": {
    "Request": {"type": "object", "required": ["inputs"], "properties": {
      "id": {"type": "string", "description": "Echoed in the reply and the log"},
      "inputs": {"type": "array", "items": {"$ref": "#/components/schemas/Input"}},
      "parameters": {"$ref": "#/components/schemas/Parameters"},
      "outputs": {"type": "array", "items": {"type": "object", "required": ["name"], "properties": {
        "name": {"$ref": "#/components/schemas/OutputName"},
        "parameters": {"type": "object", "properties": {"binary_data": {"type": "boolean"}}}}}}}},
    "Parameters": {"type": "object", "properties": {
      "channels_last": {"type": "boolean", "description": "Pool the axes before the last one"},
      "timeout": {"type": "integer", "description": "Microseconds until the job is stopped"},
      "binary_data_output": {"type": "boolean", "description": "The outputs follow the JSON"}}},
    "Input": {"type": "object", "required": ["name"], "properties": {
      "name": {"type": "string", "enum": ["input"], "description": "- input: The tensor to pool"},
      "datatype": {"$ref": "#/components/schemas/Datatype"},
      "shape": {"$ref": "#/components/schemas/Shape"},
      "data": {"$ref": "#/components/schemas/Data"},
      "parameters": {"type": "object", "properties": {
        "binary_data_size": {"type": "integer", "description": "Its bytes after the JSON"},
        "file": {"type": "string", "description": "For input, in place of data: SOURCE/path"},
        "member": {"type": "string", "description": "The tensor's name in that file"}}}}},
    "Reply": {"type": "object", "required": ["model_name", "outputs"], "properties": {
      "model_name": {"type": "string"}, "model_version": {"type": "string"},
      "id": {"type": "string"},
      "outputs": {"type": "array", "items": {"$ref": "#/components/schemas/Output"}}}},
    "Output": {"type": "object", "required": ["name", "datatype", "shape"], "properties": {
      "name": {"$ref": "#/components/schemas/OutputName"},
      "datatype": {"$ref": "#/components/schemas/Datatype"},
      "shape": {"$ref": "#/components/schemas/Shape"},
      "data": {"$ref": "#/components/schemas/Data"}}},
    "OutputName": {"type": "string"},
    "Datatype": {"type": "string", "enum": ["BOOL"]},
    "Shape": {"type": "array", "items": {"type": "integer"}},
    "Data": {"type": "array", "items": {},
      "description": "Row-major numbers, flat or nested. NaN and Infinity are strings."},
    "Models": {"type": "array", "items": {"type": "object", "properties": {
      "name": {"type": "string"}, "version": {"type": "string"}, "state": {"type": "string"}}}},
    "Report": {"type": "object"}}}})";

struct ApiOperation {
  const char* method;
  std::string path;
  const char* id;
  const char* summary;
  const char* reply;  // The name of its schema.
};

nlohmann::json SchemaOf(const SpecField& field) {
  nlohmann::json schema = {{"description", field.help}};
  if (field.has_type<bool>() || field.has_type<std::optional<bool>>()) {
    schema["type"] = "boolean";
  } else if (field.has_type<int64_t>() || field.has_type<std::optional<int>>()) {
    schema["type"] = "integer";
  } else if (field.has_type<DType>() || field.has_type<std::optional<DType>>()) {
    schema["type"] = "string";
    for (const DType dtype : kAllDTypes) schema["enum"].push_back(DTypeName(dtype));
  } else if (field.has_type<std::optional<WindowRule>>()) {
    schema["type"] = "string";
    for (const auto& [rule, name] : kWindowRuleNames) schema["enum"].push_back(name);
  } else {
    // A string holds what JSON's numbers cannot: NaN, or a size for each axis.
    const char* number = field.has_type<std::vector<int64_t>>() ? "integer" : "number";
    for (const char* type : {number, "string"}) schema["oneOf"].emplace_back()["type"] = type;
  }
  return schema;
}

void DescribeFields(nlohmann::json& schemas) {
  nlohmann::json& input = schemas["Input"]["properties"]["name"];
  for (const SpecField& field : SpecFields()) {
    if (IsParameter(field)) schemas["Parameters"]["properties"][field.name] = SchemaOf(field);
    if (!field.is_tensor()) continue;
    absl::StrAppend(input["description"].get_ptr<std::string*>(), "\n- ", field.name, ": ",
                    field.help);
    input["enum"].push_back(field.name);
    for (int axis = 0; field.is_tensor_per_axis() && axis < kMaxPooledAxes; ++axis) {
      input["enum"].push_back(absl::StrCat(field.name, "_", axis));
    }
  }
  for (const ResultField& field : kResultFields)
    schemas["OutputName"]["enum"].push_back(field.name);
  for (const DType dtype : kAllDTypes) schemas["Datatype"]["enum"].push_back(DatatypeName(dtype));
}

std::string MakeOpenApiDescription() {
  nlohmann::json api = nlohmann::json::parse(kFixedParts);
  api["info"]["version"] = Version();
  DescribeFields(api["components"]["schemas"]);
  for (const Model& model : Models()) {
    api["components"]["parameters"]["model"]["schema"]["enum"].push_back(model.name);
  }
  const ApiOperation operations[] = {
      {"post", "/v2/models/{model}/infer", "infer", "Pool a tensor", "Reply"},
      {"get", "/v2/models/{model}", "describeModel", "A model's usual tensors", "Report"},
      {"get", "/v2/models/{model}/ready", "modelReady", "Whether a model takes jobs", "Report"},
      {"post", "/v2/repository/index", "listModels", "All the models", "Models"},
      {"get", "/v2", "describeServer", "The server's version and extensions", "Report"},
      {"get", "/v2/health/live", "live", "Whether the server runs", "Report"},
      {"get", "/v2/health/ready", "ready", "Whether the server takes jobs", "Report"},
  };
  for (const auto& [method, path, id, summary, reply] : operations) {
    nlohmann::json& operation = api["paths"][path][method];
    operation["operationId"] = id;
    operation["summary"] = summary;
    if (path.starts_with("/v2/models/")) {
      operation["parameters"].emplace_back()["$ref"] = "#/components/parameters/model";
    }
    nlohmann::json& responses = operation["responses"];
    responses["200"]["description"] = "Success.";
    responses["200"]["content"]["application/json"]["schema"]["$ref"] =
        absl::StrCat("#/components/schemas/", reply);
    responses["default"]["$ref"] = "#/components/responses/Failure";
  }
  return api.dump();
}

}  // namespace

const std::string& OpenApiDescription() {
  static const auto& description = *new std::string(MakeOpenApiDescription());
  return description;
}

}  // namespace adaptpool::server
