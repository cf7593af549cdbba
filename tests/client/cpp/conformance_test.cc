// Runs the cases that every client shares. tests/conformance/README.md gives their format.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>

#include "adaptpool/spec_fields.h"
#include "tests/client/cpp/jobs.h"
#include "tests/support/server_process.h"

namespace adaptpool::test {
namespace {

using Json = nlohmann::json;

Json LoadCases(const std::string& file_name) {
  Json cases = Json::parse(std::ifstream(ADAPTPOOL_CONFORMANCE_DIR "/" + file_name));
  EXPECT_FALSE(cases.empty());
  return cases;
}

void StoreElement(DType dtype, const Json& value, std::byte* element) {
  const std::string text = value.is_string() ? value.get<std::string>() : value.dump();
  if (dtype == DType::kFloat32 || dtype == DType::kFloat64) {
    EXPECT_TRUE(StoreFromDouble(dtype, std::strtod(text.c_str(), nullptr), element));
  } else {
    const uint64_t bits = std::stoull(text);  // A negative number wraps to its two's complement.
    std::memcpy(element, &bits, SizeOf(dtype));
  }
}

Tensor ToTensor(const Json& json) {
  const DType dtype = ParseDType(json.at("dtype").get<std::string>()).value();
  Tensor tensor = Tensor::Allocate({dtype, json.at("shape").get<std::vector<int64_t>>()}).value();
  const int64_t element_bytes = SizeOf(dtype);
  const int64_t count = std::ssize(tensor.data) / element_bytes;
  std::byte* const data = tensor.data.data();
  if (json.contains("values")) {
    for (int64_t i = 0; i < count; ++i) {
      StoreElement(dtype, json["values"].at(i), data + i * element_bytes);
    }
    return tensor;
  }
  const Json& ramp = json.at("ramp");
  const int64_t start = ramp.at("start");
  const int64_t step = ramp.at("step");
  const int64_t modulus = ramp.at("modulus");
  const int64_t period = std::min(modulus, count);
  for (int64_t i = 0; i < period; ++i) {
    const auto value = static_cast<double>((start + i * step) % modulus);
    if (!StoreFromDouble(dtype, value, data + i * element_bytes)) ADD_FAILURE() << value;
  }
  for (int64_t done = period; done < count; done *= 2) {
    std::memcpy(data + done * element_bytes, data, std::min(done, count - done) * element_bytes);
  }
  return tensor;
}

std::vector<int64_t> ToSizes(const Json& json, const char* key) {
  std::vector<int64_t> sizes;
  for (const Json& size : json.at(key))
    sizes.push_back(size.is_null() ? kKeepSize : size.get<int64_t>());
  return sizes;
}

Spec ToSpec(const Json& json) {
  Spec spec;
  for (const auto& [name, value] : json.items()) {
    if (value.is_object()) {
      const auto tensor = std::make_shared<const Tensor>(ToTensor(value));
      EXPECT_EQ(FindSpecField(name)->Load({tensor->view(), tensor}, spec), absl::OkStatus());
    } else if (name == "lengths") {
      spec.lengths = value.get<std::vector<int64_t>>();
    } else if (name == "regions") {
      spec.regions.emplace();
      for (const Json& box : value)
        spec.regions->push_back({box[0], box[1], box[2], box[3], box[4]});
    } else if (name == "spans") {
      for (const Json& axis : value) {
        spec.spans.emplace_back();
        for (const Json& span : axis) spec.spans.back().push_back({span[0], span[1]});
      }
    } else if (value.is_array()) {
      spec.*std::get<std::vector<int64_t> Spec::*>(FindSpecField(name)->member) =
          ToSizes(json, name.c_str());
    } else {
      const std::string text = value.is_string() ? value.get<std::string>() : value.dump();
      EXPECT_EQ(FindSpecField(name)->Parse(name, text, 0, spec), absl::OkStatus());
    }
  }
  return spec;
}

void ExpectTensor(const Tensor& actual, const Json& json, double tolerance) {
  const Tensor expected = ToTensor(json);
  ASSERT_EQ(actual.info, expected.info);
  const DType dtype = actual.info.dtype;
  const size_t element_bytes = SizeOf(dtype);
  for (size_t offset = 0; offset < actual.data.size(); offset += element_bytes) {
    const std::byte* const a = actual.data.data() + offset;
    const std::byte* const b = expected.data.data() + offset;
    if (std::memcmp(a, b, element_bytes) == 0) continue;
    const double x = LoadAsDouble(dtype, a);
    const double y = LoadAsDouble(dtype, b);
    ASSERT_TRUE(IsFloat(dtype) &&
                (std::abs(x - y) <= tolerance || (std::isnan(x) && std::isnan(y))))
        << "element " << offset / element_bytes << " is " << x << ", not " << y;
  }
}

void ExpectError(const absl::Status& status, const Json& error) {
  EXPECT_EQ(absl::StatusCodeToString(status.code()), error.at("code").get<std::string>());
  EXPECT_THAT(status.ToString(), ::testing::HasSubstr(error.at("mentions").get<std::string>()));
}

void ExpectOutcome(const BatchOutcome& outcome, const Json& test) {
  SCOPED_TRACE(test.at("name").get<std::string>());
  if (test.contains("error")) {
    ExpectError(outcome.status(), test["error"]);
    return;
  }
  ASSERT_EQ(outcome.status(), absl::OkStatus());
  ASSERT_EQ(outcome->size(), test.at("results").size());
  for (size_t i = 0; i < outcome->size(); ++i) {
    const Result& result = (*outcome)[i];
    const Json& expected = test["results"][i];
    ExpectTensor(result.output, expected.at("output"), test.value("tolerance", 0.0));
    ASSERT_EQ(result.indices.has_value(), expected.contains("indices"));
    if (result.indices) ExpectTensor(*result.indices, expected["indices"], 0);
    ASSERT_EQ(result.counts.has_value(), expected.contains("counts"));
    if (result.counts) ExpectTensor(*result.counts, expected["counts"], 0);
  }
}

Json ToJson(const AxisExplanation& axis) {
  Json json = {{"windows", Json::array()},
               {"truncated", axis.truncated},
               {"fixed", nullptr},
               {"recipe", nullptr}};
  for (const Window& window : axis.windows) json["windows"].push_back({window.start, window.end});
  if (const auto& fixed = axis.fixed) {
    json["fixed"] = {
        {"kernel", fixed->kernel}, {"stride", fixed->stride}, {"padding", fixed->padding}};
  }
  if (const auto& recipe = axis.recipe) {
    json["recipe"] = {{"kernel", recipe->kernel},
                      {"stride", recipe->stride},
                      {"exact", !recipe->first_wrong},
                      {"first_wrong", recipe->first_wrong ? Json(*recipe->first_wrong) : Json()}};
  }
  return json;
}

TEST(ConformanceTest, PoolCasesPassAloneAndAsOneBatch) {
  const Client client = Connect(SharedServer());
  const Json cases = LoadCases("pool.json");
  std::vector<Tensor> inputs;
  std::vector<BatchJob> jobs;
  for (const Json& test : cases) {
    BatchJob job = {.input = inputs.emplace_back(ToTensor(test.at("input"))).view(),
                    .name = test.at("name")};
    for (const Json& spec : test.at("specs")) job.specs.push_back(ToSpec(spec));
    ExpectOutcome(client.Pool(job.input, job.specs, {.name = job.name}), test);
    jobs.push_back(std::move(job));
  }
  const std::vector<BatchOutcome> outcomes = client.PoolBatch(jobs).value();
  for (size_t i = 0; i < cases.size(); ++i) ExpectOutcome(outcomes.at(i), cases[i]);
}

TEST(ConformanceTest, PoolCasesPassThroughSharedMemory) {
  ServerProcess server({"--listen", UnixAddress(), "--log-level", "debug"});
  const Client client = Connect(server.address());
  for (const Json& test : LoadCases("pool.json")) {
    const Tensor input = ToTensor(test.at("input"));
    std::vector<Spec> specs;
    for (const Json& spec : test.at("specs")) specs.push_back(ToSpec(spec));
    ExpectOutcome(client.Pool(input.view(), specs), test);
    ExpectOutcome(client.Pool(CopyToShared(client, input.view()).view(), specs), test);
  }
  server.Stop();
  EXPECT_THAT(server.Log(), ::testing::HasSubstr(R"(method="SharedMemory" code="OK")"));
  EXPECT_THAT(server.Log(),
              ::testing::Not(::testing::ContainsRegex(R"(method="Pool[a-zA-Z]*" code="OK")")));
}

TEST(ConformanceTest, ExplainCasesPass) {
  const Client client = Connect(SharedServer());
  for (const Json& test : LoadCases("explain.json")) {
    SCOPED_TRACE(test.at("name").get<std::string>());
    const auto axes = client.Explain(ToSizes(test, "input_size"), ToSizes(test, "output_size"));
    if (test.contains("error")) {
      ExpectError(axes.status(), test["error"]);
      continue;
    }
    Json actual = Json::array();
    for (const AxisExplanation& axis : axes.value()) actual.push_back(ToJson(axis));
    EXPECT_EQ(actual.dump(), test.at("axes").dump());
  }
}

}  // namespace
}  // namespace adaptpool::test
