#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "tests/client/cpp/jobs.h"
#include "tests/support/server_process.h"

namespace adaptpool::test {
namespace {

// A server whose source `data` holds x.safetensors, with one tensor.
class FilesTest : public ::testing::Test {
 protected:
  static std::filesystem::path MakeFolder(const Tensor& x) {
    std::filesystem::path folder = ::testing::TempDir() + "source-" + std::to_string(getpid());
    std::filesystem::create_directories(folder);
    const std::string header =
        R"({"x":{"dtype":"F32","shape":[4,30,30],"data_offsets":[0,14400]}})";
    const uint64_t length = header.size();
    std::ofstream file(folder / "x.safetensors");
    file.write(reinterpret_cast<const char*>(&length), sizeof length) << header;
    file.write(reinterpret_cast<const char*>(x.data.data()), std::ssize(x.data));
    return folder;
  }

  ~FilesTest() override { std::filesystem::remove_all(folder); }

  const Tensor x = RandomTensor({DType::kFloat32, {4, 30, 30}});
  const File file = {"data/x.safetensors"};
  const std::filesystem::path folder = MakeFolder(x);
  // On a Unix socket, where a tensor would go through shared memory.
  ServerProcess server{{"--source", "data=" + folder.string(), "--listen", UnixAddress()}};
  const Client client = Connect(server.address());
};

TEST_F(FilesTest, AFileGivesTheResultsOfItsTensor) {
  const std::vector<Spec> specs = {
      {.output_size = {400, 400}, .return_indices = true, .return_counts = true},
      {.reduction = Reduction::kAvg, .output_size = {0, 7}, .return_counts = true},
      {.reduction = Reduction::kSum, .kernel = {2}}};
  EXPECT_TRUE(IsEmbeddedResult(client.Pool(file, specs), x.view(), specs));
  EXPECT_THAT(client.Pool(File{file.name, "x"}, specs[2])->output.info.shape,
              ::testing::ElementsAre(4, 30, 15));
  EXPECT_THAT(client.GetInfo()->sources, ::testing::ElementsAre("data"));
}

TEST_F(FilesTest, InABatchEachFileFailsAlone) {
  const std::vector<Spec> specs = {{.output_size = {3, 3}, .return_indices = true}};
  const std::vector<Spec> no_lengths = {{.output_size = {3}, .lengths = std::vector<int64_t>()}};
  const std::vector<std::pair<BatchJob, absl::StatusCode>> cases = {
      {{.specs = specs, .file = file}, absl::StatusCode::kOk},
      {{.specs = specs, .file = File{"data/y.npy"}}, absl::StatusCode::kNotFound},
      {{x.view(), specs}, absl::StatusCode::kOk},
      {{.specs = specs, .file = File{.name = file.name, .size = 1}},
       absl::StatusCode::kFailedPrecondition},
      {{.specs = specs, .file = File{"data/\xff"}}, absl::StatusCode::kInvalidArgument},
      {{.specs = no_lengths, .file = file}, absl::StatusCode::kInvalidArgument},
      {{.specs = {}, .file = file}, absl::StatusCode::kInvalidArgument}};
  // More than one call takes.
  std::vector<BatchJob> jobs(500);
  for (size_t i = 0; i < jobs.size(); ++i) jobs[i] = cases[i % cases.size()].first;

  const std::vector<BatchOutcome> outcomes = client.PoolBatch(jobs).value();

  for (size_t i = 0; i < jobs.size(); ++i) {
    EXPECT_EQ(outcomes[i].status().code(), cases[i % cases.size()].second) << i;
    EXPECT_TRUE(!outcomes[i].ok() || IsEmbeddedResult(outcomes[i], x.view(), specs)) << i;
  }
  for (const auto& [job, code] : cases) {
    EXPECT_EQ(client.PoolBatch({&job, 1}).value().front().status().code(), code);
  }
}

TEST(MetadataTest, ACallsMetadataReplacesTheClients) {
  const auto traceparent = [](char digit) {
    return "00-" + std::string(32, digit) + "-" + std::string(16, '1') + "-01";
  };
  ServerProcess server({"--log-level", "debug"});
  const Client client = Connect(
      server.address(), {.metadata = {{"TraceParent", traceparent('a')}, {"key-bin", "\n\xff"}}});

  // A question is logged before it is answered.
  ASSERT_TRUE(client.GetInfo({.metadata = {{"traceparent", traceparent('b')}}}).ok());
  EXPECT_THAT(server.Log(), ::testing::HasSubstr(std::string(32, 'b')));
  ASSERT_TRUE(client.GetInfo().ok());
  EXPECT_THAT(server.Log(), ::testing::HasSubstr(std::string(32, 'a')));
}

TEST(MetadataTest, WhatGrpcCannotCarryIsRefusedWithoutShowingTheValue) {
  for (const Metadata& bad :
       {Metadata{{"", "secret"}}, Metadata{{"a b", "secret"}}, Metadata{{"token", "secret\n"}},
        Metadata{{"grpc-status", "secret"}}}) {
    for (const absl::Status& status : {Client::Create({.metadata = bad}).status(),
                                       PoolSomething(Connect(SharedServer()), {.metadata = bad})}) {
      EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
      EXPECT_THAT(status.message(), ::testing::Not(::testing::HasSubstr("secret")));
    }
  }
}

}  // namespace
}  // namespace adaptpool::test
