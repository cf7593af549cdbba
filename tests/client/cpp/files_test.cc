#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "tests/client/cpp/jobs.h"
#include "tests/support/server_process.h"

namespace adaptpool::test {
namespace {

void WriteSafetensors(const std::filesystem::path& path, const std::string& header,
                      std::span<const std::byte> data) {
  const uint64_t length = header.size();
  std::ofstream file(path);
  file.write(reinterpret_cast<const char*>(&length), sizeof length) << header;
  file.write(reinterpret_cast<const char*>(data.data()), std::ssize(data));
}

// From files, and not from sockets.
int64_t BytesReadBy(const ServerProcess& server) {
  std::string label;
  int64_t bytes = 0;
  std::ifstream(absl::StrCat("/proc/", server.pid(), "/io")) >> label >> bytes;
  return bytes;
}

// A server whose source `data` holds x.safetensors, with one tensor.
class FilesTest : public ::testing::Test {
 protected:
  static std::filesystem::path MakeFolder(const Tensor& x) {
    std::filesystem::path folder = ::testing::TempDir() + "source-" + std::to_string(getpid());
    std::filesystem::create_directories(folder);
    WriteSafetensors(folder / "x.safetensors",
                     R"({"x":{"dtype":"F32","shape":[4,30,30],"data_offsets":[0,14400]}})",
                     x.data.span());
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
  std::vector<BatchJob> jobs(2 * cases.size());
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

TEST_F(FilesTest, ABatchMayNameMoreFilesThanOneCallTakes) {
  const std::vector<Spec> specs = {{.output_size = {3, 3}}};
  std::vector<BatchJob> jobs(300);
  for (size_t i = 0; i < jobs.size(); ++i) {
    const std::string link = absl::StrCat(i, ".safetensors");
    std::filesystem::create_symlink("x.safetensors", folder / link);
    jobs[i] = {.specs = specs, .file = File{"data/" + link}};
  }
  const std::vector<BatchOutcome> outcomes = client.PoolBatch(jobs).value();
  for (const BatchOutcome& outcome : outcomes) {
    EXPECT_TRUE(IsEmbeddedResult(outcome, x.view(), specs));
  }
}

TEST_F(FilesTest, AnArchivesListIsNotReadAgainForEachFewMembers) {
  constexpr int kMembers = 1300;
  const std::vector<std::string> names = {"a.safetensors", "b.safetensors", "cut.safetensors"};
  std::string header;
  std::vector<std::byte> data;
  std::vector<BatchJob> jobs;
  for (int i = 0; i < kMembers; ++i) {
    absl::StrAppend(&header, i == 0 ? "{" : ",", R"("m)", i,
                    R"(":{"dtype":"U8","shape":[1],"data_offsets":[)", i, ",", i + 1, "]}");
    data.push_back(static_cast<std::byte>(i));
    for (const std::string& name : names) {
      jobs.push_back(
          {.specs = {{.output_size = {1}}}, .file = File{"data/" + name, absl::StrCat("m", i)}});
    }
  }
  header += "}";
  WriteSafetensors(folder / names[0], header, data);
  WriteSafetensors(folder / names[1], header, data);
  WriteSafetensors(folder / names[2], header, {});
  const int64_t before = BytesReadBy(server);

  const std::vector<BatchOutcome> outcomes = client.PoolBatch(jobs).value();

  // Each list is read once to plan, and once to pool. In calls of 256 it would be 16 times that.
  EXPECT_LT(BytesReadBy(server) - before, 8 * std::ssize(names) * std::ssize(header));
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (i % 3 == 2) {
      EXPECT_TRUE(absl::IsFailedPrecondition(outcomes[i].status())) << i;
    } else {
      EXPECT_EQ(outcomes[i].value().front().output.data.span().front(), data[i / 3]) << i;
    }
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
