#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <optional>
#include <stop_token>
#include <thread>

#include "absl/strings/str_split.h"
#include "tests/client/cpp/jobs.h"
#include "tests/support/server_process.h"

namespace adaptpool::test {
namespace {

const std::vector<Spec> kTwoSpecs = {{.output_size = {5, 7}, .return_indices = true},
                                     {.reduction = Reduction::kAvg, .output_size = {3}}};

int Occurrences(const std::string& text, const std::string& part) {
  const std::vector<std::string> between = absl::StrSplit(text, part);
  return static_cast<int>(between.size()) - 1;
}

int MappedMemfds(pid_t process) {
  std::ifstream maps("/proc/" + std::to_string(process) + "/maps");
  return Occurrences({std::istreambuf_iterator(maps), {}}, "/memfd:");
}

int64_t OpenDescriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

class SharedMemoryTest : public ::testing::Test {
 protected:
  ~SharedMemoryTest() override {
    if (server_) server_->Stop();
  }

  // Kills the one before it.
  void Start(std::vector<std::string> flags = {}) {
    flags.insert(flags.end(), {"--listen", address_, "--log-level", "debug"});
    if (server_) server_->Stop(SIGKILL);
    server_.emplace(flags);
  }

  int SharedJobs() const {
    return Occurrences(server_->Log(), R"(method="SharedMemory" code="OK")");
  }

  // The regions that the server has mapped, once those that were released have gone.
  bool AwaitRegions(int count) const {
    for (int look = 0; look < 6000; ++look) {
      if (MappedMemfds(server_->pid()) == count) return true;
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    return false;
  }

  SharedTensor RandomShared(const TensorInfo& info) const {
    return CopyToShared(client_, RandomTensor(info).view());
  }

  const std::string address_ = UnixAddress();
  const Client client_ = Connect(address_);
  std::optional<ServerProcess> server_;
};

TEST_F(SharedMemoryTest, OrdinaryMemoryAndSourcesOfAnySizeGoThroughOneRegion) {
  Start();
  int jobs = 0;
  // No items, one piece, a few, more than there are slots, and items larger than a slot.
  for (const std::vector<int64_t>& shape : std::vector<std::vector<int64_t>>{
           {0, 8, 9}, {2, 8, 9}, {70, 100, 101}, {301, 100, 101}, {2, 1000, 1001}, {1, 8, 9}}) {
    const Tensor input = RandomTensor({DType::kFloat32, shape});
    EXPECT_TRUE(PoolsAsEmbedded(client_, input.view(), kTwoSpecs));
    EXPECT_TRUE(IsEmbeddedResult(client_.PoolFrom(SourceOf(input.view()), kTwoSpecs), input.view(),
                                 kTwoSpecs));
    EXPECT_EQ(SharedJobs(), jobs += 2);
  }
  EXPECT_TRUE(AwaitRegions(1));
}

TEST_F(SharedMemoryTest, ATensorAndItsViewsAreReadInPlaceUntilItIsGone) {
  Start();
  std::optional<SharedTensor> tensor = RandomShared({DType::kInt16, {4, 30, 41}});
  const TensorView last_item = {{DType::kInt16, {30, 41}}, tensor->data().last(30 * 41 * 2)};
  EXPECT_TRUE(PoolsAsEmbedded(client_, last_item, kTwoSpecs));
  EXPECT_TRUE(AwaitRegions(2));
  const BatchOutcome kept = client_.Pool(tensor->view(), kTwoSpecs);

  std::ranges::fill(tensor->values<int16_t>(), 7);
  EXPECT_TRUE(PoolsAsEmbedded(client_, tensor->view(), kTwoSpecs));
  EXPECT_EQ(SharedJobs(), 3);
  const Tensor original = RandomTensor(tensor->info());
  tensor.reset();
  EXPECT_TRUE(AwaitRegions(1));
  EXPECT_TRUE(IsEmbeddedResult(kept, original.view(), kTwoSpecs));
}

TEST_F(SharedMemoryTest, TensorsThatComeAndGoLeaveNoDescriptorOrMappingInTheClient) {
  Start();
  const auto pool_a_new_tensor = [&] {
    EXPECT_TRUE(
        PoolsAsEmbedded(client_, RandomShared({DType::kInt16, {30, 41}}).view(), kTwoSpecs));
  };
  pool_a_new_tensor();
  const int64_t descriptors = OpenDescriptors();
  for (int round = 1; round < 50; ++round) pool_a_new_tensor();
  EXPECT_EQ(SharedJobs(), 50);
  EXPECT_LE(OpenDescriptors(), descriptors);
  EXPECT_EQ(MappedMemfds(getpid()), 1);
}

TEST_F(SharedMemoryTest, AForkHasItsOwnTensorAndNoneOfTheParentsConnections) {
  Start();
  const SharedTensor tensor = client_.Empty({DType::kUInt8, {4, 30, 41}}).value();
  const std::span<uint8_t> values = tensor.values<uint8_t>();
  std::ranges::fill(values, 1);
  ASSERT_TRUE(PoolsAsEmbedded(client_, tensor.view(), kTwoSpecs));

  std::array<int, 2> ends = {};
  ASSERT_EQ(pipe(ends.data()), 0);
  const pid_t child = fork();
  if (child == 0) {
    char written = 0;
    const bool unchanged = read(ends[0], &written, 1) == 1 && std::ranges::max(values) == 1;
    std::ranges::fill(values, 9);
    const bool refused =
        absl::IsFailedPrecondition(client_.Pool(tensor.view(), kTwoSpecs).status());
    _exit((unchanged ? 0 : 1) + (refused ? 0 : 2));
  }
  std::ranges::fill(values.first(2000), 2);
  // A part is copied. The whole is shared anew, so that later writes reach the server.
  const TensorView item = {{DType::kUInt8, {30, 41}}, tensor.data().first(30 * 41)};
  EXPECT_TRUE(PoolsAsEmbedded(client_, item, kTwoSpecs));
  EXPECT_TRUE(PoolsAsEmbedded(client_, tensor.view(), kTwoSpecs));
  values[5] = 3;
  EXPECT_TRUE(PoolsAsEmbedded(client_, item, kTwoSpecs));

  int status = -1;
  EXPECT_EQ(write(ends[1], ".", 1), 1);
  waitpid(child, &status, 0);
  for (const int end : ends) close(end);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(std::ranges::count(values, 2), 1999);
  EXPECT_EQ(values.back(), 1);
  EXPECT_EQ(SharedJobs(), 4);
  EXPECT_TRUE(AwaitRegions(2));
}

TEST_F(SharedMemoryTest, NothingGoesToAListenerWhoIsNotTheOwnerOfTheTarget) {
  Start();
  const std::string path = address_.substr(address_.find(':') + 1);
  if (chown(path.c_str(), geteuid() + 1, getegid()) != 0) GTEST_SKIP() << "only root can chown";
  EXPECT_EQ(PoolSomething(client_), absl::OkStatus());
  EXPECT_EQ(SharedJobs(), 0);
  EXPECT_EQ(MappedMemfds(server_->pid()), 0);
}

TEST_F(SharedMemoryTest, EmptyRefusesWhatCannotBeAllocated) {
  EXPECT_TRUE(absl::IsInvalidArgument(client_.Empty({DType::kUInt8, {-1}}).status()));
  EXPECT_TRUE(absl::IsResourceExhausted(client_.Empty({DType::kUInt8, {1L << 46}}).status()));
  EXPECT_TRUE(client_.Empty({DType::kUInt8, {0}}).value().data().empty());
}

TEST_F(SharedMemoryTest, TheSameTensorOutlivesRestartsWithAndWithoutSharedMemory) {
  const SharedTensor tensor = RandomShared({DType::kFloat32, {3, 20, 21}});
  for (int restart = 0; restart < 2; ++restart) {
    Start();
    ASSERT_EQ(client_.GetInfo().status(), absl::OkStatus());
    EXPECT_TRUE(PoolsAsEmbedded(client_, tensor.view(), kTwoSpecs));
    EXPECT_EQ(SharedJobs(), 1);
    EXPECT_TRUE(AwaitRegions(2));
  }
  Start({"--no-shared-memory"});
  EXPECT_TRUE(PoolsAsEmbedded(client_, tensor.view(), kTwoSpecs));
  EXPECT_EQ(SharedJobs(), 0);
}

TEST_F(SharedMemoryTest, AServerKilledBetweenPiecesIsRiddenOut) {
  Start();
  const Tensor input = RandomTensor({DType::kUInt8, {9, 1000, 1000}});
  bool killed = false;
  const TensorSource source = {input.info, [&](int64_t offset, std::span<std::byte> out) {
                                 if (offset > 5'000'000 && !std::exchange(killed, true)) Start();
                                 return SourceOf(input.view()).read(offset, out);
                               }};
  EXPECT_TRUE(IsEmbeddedResult(client_.PoolFrom(source, kTwoSpecs), input.view(), kTwoSpecs));
  EXPECT_TRUE(killed);
}

TEST_F(SharedMemoryTest, ASourcesErrorIsReturnedAsItIsAndNotRetried) {
  Start();
  int reads = 0;
  const TensorSource source = {
      {DType::kUInt8, {9, 1000, 1000}}, [&](int64_t /*offset*/, std::span<std::byte> /*out*/) {
        return ++reads < 3 ? absl::OkStatus() : absl::UnavailableError("the disk");
      }};
  EXPECT_EQ(client_.PoolFrom(source, kTwoSpecs).status(), absl::UnavailableError("the disk"));
  EXPECT_EQ(reads, 3);
  EXPECT_EQ(PoolSomething(client_), absl::OkStatus());
}

TEST_F(SharedMemoryTest, WhatTheServerHasNoRoomForTakesAnotherWay) {
  Start({"--max-shared-memory", "5MiB", "--memory-budget", "16MiB"});
  const SharedTensor tensor = RandomShared({DType::kFloat32, {6, 500, 500}});
  // The tensor fits no region, and nor do the slots.
  EXPECT_TRUE(PoolsAsEmbedded(client_, tensor.view(), kTwoSpecs));
  EXPECT_EQ(SharedJobs(), 0);

  const Client other = Connect(address_);
  const SharedTensor same = CopyToShared(other, tensor.view());
  const TensorView item = {{DType::kFloat32, {500, 500}}, same.data().first(1'000'000)};
  EXPECT_TRUE(PoolsAsEmbedded(other, item, kTwoSpecs));
  EXPECT_EQ(SharedJobs(), 1);
  // Above the budget, and so split.
  EXPECT_TRUE(PoolsAsEmbedded(other, same.view(), {{.output_size = {1000, 1000}}}));
}

TEST_F(SharedMemoryTest, ADeadlineOrAStopEndsTheJobAndItsRegionIsNotReused) {
  Start({"--max-work", "1000000000000000"});
  const SharedTensor tensor = client_.Empty({DType::kUInt8, {1, 1, 8, 1 << 22}}).value();
  const Spec endless = {.output_size = {1, 1},
                        .regions = std::vector<Region>(100'000, {0, 0, 0, 1 << 22, 7})};
  const std::chrono::milliseconds soon(500);
  EXPECT_TRUE(
      absl::IsDeadlineExceeded(client_.Pool(tensor.view(), endless, {.timeout = soon}).status()));

  std::stop_source stop;
  const std::jthread stopper([&] {
    std::this_thread::sleep_for(soon);
    stop.request_stop();
  });
  EXPECT_TRUE(
      absl::IsCancelled(client_.Pool(tensor.view(), endless, {.stop = stop.get_token()}).status()));
  EXPECT_TRUE(AwaitRegions(1));
  EXPECT_EQ(PoolSomething(client_), absl::OkStatus());
  EXPECT_EQ(SharedJobs(), 1);
}

TEST_F(SharedMemoryTest, ThreadsShareAClientAndATensor) {
  Start();
  const SharedTensor shared = RandomShared({DType::kFloat32, {8, 60, 61}});
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (unsigned seed = 1; seed <= 8; ++seed) {
    threads.emplace_back([&, seed] {
      const Tensor own = RandomTensor(shared.info(), seed);
      for (int round = 0; round < 10; ++round) {
        EXPECT_TRUE(PoolsAsEmbedded(client_, round % 2 ? own.view() : shared.view(), kTwoSpecs));
      }
    });
  }
  threads.clear();
  EXPECT_EQ(SharedJobs(), 80);
}

}  // namespace
}  // namespace adaptpool::test
