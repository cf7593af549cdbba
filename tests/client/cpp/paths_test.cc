// Every way to the server gives the embedded engine's bytes.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <thread>

#include "adaptpool/version.h"
#include "tests/client/cpp/jobs.h"
#include "tests/support/server_process.h"

namespace adaptpool::test {
namespace {

using ::testing::HasSubstr;

std::vector<Region> RandomBoxes(int count, int64_t items, std::mt19937& random) {
  std::vector<Region> boxes(count);
  for (Region& box : boxes) {
    const auto corner = [&] { return 0.3 * static_cast<double>(random() % 100); };
    box = {static_cast<int64_t>(random() % items), corner(), corner(), corner(), corner()};
  }
  return boxes;
}

// One of each kind, for an input of rank 4.
std::vector<Spec> EveryKindOfSpec(const std::vector<int64_t>& shape, std::mt19937& random) {
  const auto size = [&] { return static_cast<int64_t>(1 + random() % 12); };
  std::vector<int64_t> lengths(shape[0]);
  for (int64_t& length : lengths) length = 1 + static_cast<int64_t>(random() % shape[2]);
  return {
      {.output_size = {size(), size()}, .return_indices = true},
      {.reduction = Reduction::kAvg, .output_size = {size(), kKeepSize}, .axis = 1},
      {.reduction = Reduction::kMin,
       .output_size = {size(), size(), size()},
       .return_indices = true,
       .index_dtype = DType::kInt32},
      {.reduction = Reduction::kAvg,
       .kernel = {3, 2},
       .stride = {2, 1},
       .padding = {1, 1},
       .count_padding = true},
      {.reduction = Reduction::kAvg, .output_size = {size(), size()}, .lengths = lengths},
      {.output_size = {size(), size()},
       .return_indices = true,
       .regions = RandomBoxes(9, shape[0], random),
       .spatial_scale = 0.7},
      {.reduction = Reduction::kAvg, .output_size = {size()}, .axis = 0},
  };
}

TEST(PathsTest, UnaryBatchStreamAndSourceGiveTheEmbeddedBytes) {
  const Client client = Connect(SharedServer());
  std::mt19937 random(1);
  for (const DType dtype : kAllDTypes) {
    const auto length = [&](int most) { return static_cast<int64_t>(2 + random() % most); };
    const Tensor input = RandomTensor({dtype, {length(3), length(5), length(30), length(30)}});
    const std::vector<Spec> specs = EveryKindOfSpec(input.info.shape, random);
    const int64_t chunk_bytes = 37 + static_cast<int64_t>(random() % 3000);
    SCOPED_TRACE(chunk_bytes);
    const Client streamer =
        Connect(SharedServer(), {.stream_above_bytes = 0, .chunk_bytes = chunk_bytes});

    std::vector<BatchJob> jobs = {{input.view(), specs}};
    for (const Spec& spec : specs) jobs.push_back({input.view(), {spec}});
    const std::vector<BatchOutcome> outcomes = client.PoolBatch(jobs).value();
    for (size_t i = 0; i < jobs.size(); ++i) {
      EXPECT_TRUE(IsEmbeddedResult(outcomes[i], input.view(), jobs[i].specs)) << i;
      EXPECT_TRUE(PoolsAsEmbedded(client, input.view(), jobs[i].specs)) << i;
      EXPECT_TRUE(PoolsAsEmbedded(streamer, input.view(), jobs[i].specs)) << i;
    }
    for (const Client& sender : {client, streamer}) {
      EXPECT_TRUE(
          IsEmbeddedResult(sender.PoolFrom(SourceOf(input.view()), specs), input.view(), specs));
    }
  }
}

TEST(PathsTest, AStreamOfSingleBytesGivesTheEmbeddedBytes) {
  const Tensor input = RandomTensor({DType::kFloat64, {2, 19}});
  EXPECT_TRUE(PoolsAsEmbedded(Connect(SharedServer(), {.stream_above_bytes = 0, .chunk_bytes = 1}),
                              input.view(), {{.reduction = Reduction::kAvg, .output_size = {4}}}));
}

TEST(PathsTest, LargeInputsAndOutputsNeedNoSettings) {
  const Tensor signal = RandomTensor({DType::kFloat64, {1, 1'000'003}});
  const Tensor tiny = RandomTensor({DType::kFloat64, {1, 3}});
  const std::vector<Spec> specs = {{.output_size = {700'001}, .return_indices = true},
                                   {.reduction = Reduction::kAvg, .output_size = {3}}};
  for (const Client& client :
       {Connect(SharedServer()), Connect(SharedServer(), {.chunk_bytes = 777'777}),
        Connect(SharedServer(), {.stream_above_bytes = 1 << 30})}) {
    EXPECT_TRUE(PoolsAsEmbedded(client, signal.view(), specs));
    EXPECT_TRUE(PoolsAsEmbedded(client, tiny.view(), specs));
  }
}

TEST(PathsTest, EmptyTensorsKeepTheirShapes) {
  const std::pair<TensorInfo, Spec> jobs[] = {
      {{DType::kFloat32, {0, 3, 8}}, {.output_size = {4}, .return_indices = true}},
      {{DType::kFloat32, {2, 8, 0}}, {.output_size = {4}, .axis = 1}},
      {{DType::kInt8, {2, 8}}, {.reduction = Reduction::kAvg, .output_size = {0}}},
      {{DType::kInt8, {0, 8}}, {.output_size = {2}, .lengths = std::vector<int64_t>()}},
      {{DType::kInt8, {1, 2, 4, 4}}, {.output_size = {2, 2}, .regions = std::vector<Region>()}},
  };
  for (const int64_t stream_above_bytes : {-1, 1000}) {
    const Client client = Connect(SharedServer(), {.stream_above_bytes = stream_above_bytes});
    for (const auto& [info, spec] : jobs) {
      EXPECT_TRUE(PoolsAsEmbedded(client, RandomTensor(info).view(), {spec}));
    }
    EXPECT_TRUE(client.PoolBatch({}).value().empty());
  }
}

TEST(PathsTest, ASourceIsReadAChunkAtATimeAndItsErrorIsNotRetried) {
  const Tensor input = RandomTensor({DType::kUInt8, {10'000}});
  const Client client = Connect(SharedServer(), {.stream_above_bytes = 0, .chunk_bytes = 4000});
  std::vector<int64_t> offsets;
  const TensorSource failing = {input.info, [&](int64_t offset, std::span<std::byte> out) {
                                  offsets.push_back(offset);
                                  return offset < 8000 ? SourceOf(input.view()).read(offset, out)
                                                       : absl::UnavailableError("disk gone");
                                }};
  EXPECT_EQ(client.PoolFrom(failing, std::vector<Spec>{{.output_size = {1}}}).status(),
            absl::UnavailableError("disk gone"));
  EXPECT_THAT(offsets, ::testing::ElementsAre(0, 4000, 8000));
  EXPECT_EQ(PoolSomething(client), absl::OkStatus());
}

TEST(PathsTest, ThreadsShareAClient) {
  const Client client = Connect(SharedServer(), {.stream_above_bytes = 20'000});
  std::vector<std::jthread> threads;
  for (unsigned seed = 1; seed <= 8; ++seed) {
    threads.emplace_back([&client, seed] {
      const Tensor input = RandomTensor({DType::kFloat32, {seed, 1000}}, seed);
      for (int i = 0; i < 20; ++i) {
        EXPECT_TRUE(PoolsAsEmbedded(client, input.view(), {{.output_size = {7}}}));
      }
    });
  }
}

TEST(PathsTest, ReportsTheServersVersionLimitsAndHealth) {
  const ServerProcess server({"--threads", "3", "--memory-budget", "96MiB", "--max-message-size",
                              "2MiB", "--max-calls", "5", "--max-work", "12345"});
  const Client client = Connect(server.address());
  const ServerInfo info = client.GetInfo().value();
  EXPECT_EQ(info.version, Version());
  EXPECT_EQ(info.simd_target, SimdTarget());
  EXPECT_EQ(info.limits.threads, 3);
  EXPECT_EQ(info.limits.memory_budget, 96 << 20);
  EXPECT_EQ(info.limits.max_message_size, 2 << 20);
  EXPECT_EQ(info.limits.max_calls, 5);
  EXPECT_EQ(info.limits.max_work, 12345);
  EXPECT_EQ(client.Health(), absl::OkStatus());
}

TEST(SplittingTest, OutputsAboveTheBudgetGoInParts) {
  const ServerProcess server({"--memory-budget", "1MiB"});
  const Client client = Connect(server.address());
  std::mt19937 random(2);
  const Tensor input = RandomTensor({DType::kFloat32, {3, 7, 20, 30}});
  const Spec planes = {.output_size = {100, 90}, .return_indices = true};
  const Spec lengths = {.reduction = Reduction::kAvg,
                        .output_size = {150, 150},
                        .lengths = std::vector<int64_t>{20, 1, 13}};
  const Spec last = {.reduction = Reduction::kAvg, .output_size = {80, 90}, .axis = -3};
  const Spec boxes = {
      .output_size = {9, 9}, .return_indices = true, .regions = RandomBoxes(301, 3, random)};
  const Spec first_axis = {.output_size = {25}, .axis = 0};

  const std::vector<std::vector<Spec>> cases = {{planes},
                                                {lengths},
                                                {last},
                                                {boxes},
                                                {last, lengths, planes},
                                                {planes, boxes, lengths},
                                                {first_axis, first_axis, first_axis}};
  for (const std::vector<Spec>& specs : cases) {
    ASSERT_GT(TotalCost(CreatePlans(input.info, specs).value()).output_bytes, 1 << 20);
    EXPECT_TRUE(PoolsAsEmbedded(client, input.view(), specs));
    EXPECT_TRUE(
        IsEmbeddedResult(client.PoolFrom(SourceOf(input.view()), specs), input.view(), specs));
  }
}

// The order of a mean's additions depends on all of the spec's windows.
TEST(SplittingTest, SpansAreNeverCutButMayBeSharedAmongSpecs) {
  const ServerProcess server({"--max-message-size", "16KiB"});
  const Client client = Connect(server.address());
  const Tensor input = RandomTensor({DType::kFloat32, {2, 300}});
  Spec spec = {.reduction = Reduction::kAvg, .return_counts = true};
  spec.spans.resize(1);
  for (int64_t i = 0; i < 2000; ++i) spec.spans[0].push_back({i % 13, i % 13 + i % 200});
  const absl::Status status = client.Pool(input.view(), spec).status();
  EXPECT_TRUE(absl::IsResourceExhausted(status)) << status;
  EXPECT_THAT(status.ToString(), HasSubstr("spans have 32000 bytes"));
  spec.spans[0].resize(1000);
  EXPECT_TRUE(PoolsAsEmbedded(client, input.view(), {spec, spec}));
}

TEST(SplittingTest, AJobThatNoCutHelpsGetsTheServersRefusal) {
  const ServerProcess server({"--memory-budget", "1MiB", "--max-work", "5000000"});
  const Client client = Connect(server.address());
  const Tensor input = RandomTensor({DType::kFloat32, {100, 4}});
  const absl::Status one_row = client.Pool(input.view(), {.output_size = {600, 600}}).status();
  EXPECT_TRUE(absl::IsResourceExhausted(one_row));
  EXPECT_THAT(one_row.ToString(), HasSubstr("--memory-budget"));
  const absl::Status work = client.Pool(input.view(), {.output_size = {100'000}}).status();
  EXPECT_TRUE(absl::IsResourceExhausted(work)) << work;
}

TEST(SplittingTest, EverythingFitsASmallMessageLimit) {
  const ServerProcess server({"--max-message-size", "64KiB"});
  const Client client = Connect(server.address());
  const Tensor input = RandomTensor({DType::kUInt8, {100'000, 3}});
  EXPECT_TRUE(PoolsAsEmbedded(client, input.view(), {{.output_size = {2}}}));
  // The lengths alone are above the limit.
  EXPECT_TRUE(PoolsAsEmbedded(client, input.view(),
                              {{.output_size = {1}, .lengths = std::vector<int64_t>(100'000, 2)}}));
  for (int64_t length = 65'400; length < 65'560; length += 7) {
    EXPECT_TRUE(PoolsAsEmbedded(client,
                                {{DType::kUInt8, {length}}, input.data.span().first(length)},
                                {{.output_size = {2}}}));
  }
}

TEST(SplittingTest, WeightsOfAnyFormAreCutWithTheirInput) {
  const ServerProcess server({"--memory-budget", "1MiB"});
  const Client client = Connect(server.address());
  const Tensor input = RandomTensor({DType::kFloat32, {2, 3, 4, 5, 6}});
  Spec spec = {.reduction = Reduction::kAvg, .output_size = {150, 150}};
  const std::vector<int64_t> shapes[] = {{5, 1},          {1, 5, 6},       {2, 1, 6},
                                         {1, 1, 1, 5, 6}, {1, 3, 1, 5, 1}, {2, 1, 4, 1, 6},
                                         {2, 3, 1, 5, 6}, {1, 1, 4, 5, 6}, input.info.shape};
  for (const std::vector<int64_t>& shape : shapes) {
    const TensorInfo info = {DType::kFloat32, shape};
    std::vector<float> weights(ByteSize(info).value() / sizeof(float));
    for (size_t i = 0; i < weights.size(); ++i) weights[i] = static_cast<float>(i % 7);
    spec.weights = Weights{{info, std::as_bytes(std::span(weights))}};
    EXPECT_TRUE(PoolsAsEmbedded(client, input.view(), {spec})) << FormatShape(shape);
  }
}

TEST(SplittingTest, AMaskOfAnyFormIsCutWithItsInput) {
  const ServerProcess server({"--memory-budget", "1MiB", "--max-message-size", "16KiB"});
  const Client client = Connect(server.address());
  std::mt19937 random(3);
  const Tensor input = RandomTensor({DType::kFloat32, {3, 14, 20, 30}});
  const Spec planes = {.output_size = {150, 150}, .return_indices = true};
  const Spec rows = {.reduction = Reduction::kSum,
                     .output_size = {900},
                     .axis = 2,
                     .windows = WindowRule::kOverlap};
  const Spec boxes = {.output_size = {9, 9}, .regions = RandomBoxes(301, 3, random)};
  using Shape = std::vector<int64_t>;
  const Shape all = input.info.shape;
  const std::pair<Spec, std::vector<Shape>> cases[] = {{planes, {{20, 30}, {3, 20, 30}, all}},
                                                       {rows, {{20}, {3, 20}, all}},
                                                       {boxes, {{20, 30}, {3, 20, 30}, all}}};
  for (auto [spec, shapes] : cases) {
    for (const Shape& shape : shapes) {
      Tensor mask = Tensor::Allocate({shape == all ? DType::kUInt8 : DType::kInt16, shape}).value();
      for (std::byte& byte : mask.data.span()) byte = std::byte{random() % 3 == 0};
      spec.mask = Mask{mask.view()};
      EXPECT_TRUE(PoolsAsEmbedded(client, input.view(), {spec})) << FormatShape(shape);
    }
  }

  const Tensor row = RandomTensor({DType::kUInt8, {20'000}});
  const absl::Status uncut =
      client.Pool(row.view(), {.output_size = {1}, .mask = Mask{row.view()}}).status();
  EXPECT_TRUE(absl::IsResourceExhausted(uncut));
  EXPECT_THAT(uncut.ToString(), HasSubstr("mask has 20000 bytes"));
}

TEST(SplittingTest, ARequestMayHaveMoreSpecsThanAMessage) {
  std::vector<Spec> specs;
  for (int64_t size = 1; size <= 600; ++size) specs.push_back({.output_size = {size}});
  EXPECT_TRUE(PoolsAsEmbedded(Connect(SharedServer()),
                              RandomTensor({DType::kInt16, {2, 50}}).view(), specs));
}

TEST(SplittingTest, ABatchGoesInAsManyCallsAsTheLimitsAsk) {
  const ServerProcess small({"--max-message-size", "64KiB", "--max-work", "400000"});
  const Tensor tiny = RandomTensor({DType::kFloat32, {3, 8}});
  const Tensor large = RandomTensor({DType::kFloat32, {3, 30'000}});
  std::vector<BatchJob> jobs;
  jobs.reserve(5000);
  for (int64_t i = 0; i < 5000; ++i) {
    jobs.push_back({(i == 77 ? large : tiny).view(), {{.output_size = {1 + i % 600}}}});
  }
  for (const std::string& address : {SharedServer(), small.address()}) {
    const std::vector<BatchOutcome> outcomes = Connect(address).PoolBatch(jobs).value();
    ASSERT_EQ(outcomes.size(), jobs.size());
    for (size_t i = 0; i < jobs.size(); ++i) {
      ASSERT_TRUE(IsEmbeddedResult(outcomes[i], jobs[i].input, jobs[i].specs)) << i;
    }
  }
}

TEST(SplittingTest, ReplicasWithOtherLimitsAllTakeTheJob) {
  const ServerProcess small({"--max-message-size", "64KiB", "--memory-budget", "1MiB"});
  const Tensor input = RandomTensor({DType::kFloat32, {40, 1000}});
  // Each client learns its first limits from one of the two.
  for (int i = 0; i < 12; ++i) {
    const Client client = Connect(SharedServer() + "," + small.address(),
                                  {.stream_above_bytes = i % 2 == 0 ? 0 : 4 << 20});
    for (const int64_t size : {5, 5, 10'000, 10'000}) {
      EXPECT_TRUE(PoolsAsEmbedded(client, input.view(), {{.output_size = {size}}}));
    }
  }
}

}  // namespace
}  // namespace adaptpool::test
