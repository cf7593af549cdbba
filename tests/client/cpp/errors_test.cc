// The client checks a job before it sends it, so the server's own checks are reached here through
// generated stubs.

#include <gmock/gmock.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <gtest/gtest.h>

#include "adaptpool/v1/pooling.grpc.pb.h"
#include "proto/codec/message_io.h"
#include "proto/codec/request.h"
#include "proto/codec/status.h"
#include "tests/client/cpp/jobs.h"

namespace adaptpool::test {
namespace {

struct BadJob {
  const char* mentions;
  std::vector<int64_t> shape;
  Spec spec;
  size_t bytes = 24;
};

std::vector<BadJob> BadJobs() {
  using Lengths = std::vector<int64_t>;
  using Boxes = std::vector<Region>;
  std::vector<int64_t> rank_33(33, 1);
  rank_33.back() = 24;
  return {
      {"input", {24, 0}, {.output_size = {1}}, 0},
      {"-2", {4, 6}, {.output_size = {-2}}},
      {"output_size", {4, 6}, {}},
      {"output_size", {1, 1, 4, 6}, {.output_size = {1, 1, 1, 1}}},
      {"output_size", {24}, {.output_size = {1, 1}}},
      {"33", rank_33, {.output_size = {1}}},
      {"axis", {4, 6}, {.output_size = {1}, .axis = 2}},
      {"axis", {4, 6}, {.output_size = {1}, .axis = -3}},
      {"23", {4, 6}, {.output_size = {1}}, 23},
      {"-4", {-4, -6}, {.output_size = {1}}},
      {"input", {int64_t{1} << 40, int64_t{1} << 40}, {.output_size = {1}}},
      {"return_indices",
       {24},
       {.reduction = Reduction::kAvg, .output_size = {1}, .return_indices = true}},
      {"index_dtype",
       {24},
       {.output_size = {1}, .return_indices = true, .index_dtype = DType::kFloat32}},
      {"kernel", {4, 6}, {.output_size = {1}, .kernel = {2}}},
      {"kernel", {4, 6}, {.kernel = {7}}},
      {"stride", {4, 6}, {.kernel = {2}, .stride = {0}}},
      {"padding", {4, 6}, {.kernel = {2}, .padding = {2}}},
      {"lengths[1]", {2, 12}, {.output_size = {1}, .lengths = Lengths{1, -1}}},
      {"lengths[0]", {2, 12}, {.output_size = {1}, .lengths = Lengths{13, 1}}},
      {"lengths", {2, 12}, {.output_size = {1}, .lengths = Lengths{1}}},
      {"regions[0]", {1, 1, 4, 6}, {.output_size = {1, 1}, .regions = Boxes{{1, 0, 0, 1, 1}}}},
      {"regions[0]", {1, 1, 4, 6}, {.output_size = {1, 1}, .regions = Boxes{{0, 0, 0, 1e12, 1}}}},
  };
}

class ErrorsTest : public ::testing::Test {
 protected:
  static v1::PoolRequest ToMessage(const TensorView& input, const Spec& spec) {
    const wire::Message bytes(wire::EncodeRequest({&input.info, input.data, {&spec, 1}}, nullptr));
    v1::PoolRequest request;
    EXPECT_EQ(wire::Parse(bytes.bytes(), request), absl::OkStatus());
    return request;
  }

  absl::Status SendUnary(const v1::PoolRequest& request) const {
    grpc::ClientContext context;
    v1::PoolResponse response;
    return wire::FromGrpcStatus(stub_->Pool(&context, request, &response));
  }

  // Between two good items, which must succeed.
  absl::Status SendInBatch(const v1::PoolRequest& request) const {
    const Tensor input = RandomTensor({DType::kUInt8, {4}});
    v1::PoolBatchRequest batch;
    *batch.add_requests() = ToMessage(input.view(), {.output_size = {1}});
    *batch.add_requests() = request;
    *batch.add_requests() = batch.requests(0);
    grpc::ClientContext context;
    v1::PoolBatchResponse response;
    if (!stub_->PoolBatch(&context, batch, &response).ok()) return absl::UnknownError("the batch");
    EXPECT_EQ(response.items(0).response().results_size(), 1);
    EXPECT_EQ(response.items(2).response().results_size(), 1);
    return {static_cast<absl::StatusCode>(response.items(1).code()), response.items(1).message()};
  }

  absl::Status SendAsStream(const v1::PoolRequest& request) const {
    grpc::ClientContext context;
    const auto stream = stub_->PoolStream(&context);
    v1::PoolStreamRequest part;
    *part.mutable_header() = request;
    part.mutable_header()->mutable_input()->clear_data();
    stream->Write(part);
    part.set_chunk(request.input().data());
    stream->Write(part);
    stream->WritesDone();
    for (v1::PoolStreamResponse response; stream->Read(&response);) {
    }
    return wire::FromGrpcStatus(stream->Finish());
  }

  const Client client_ = Connect(SharedServer());
  const std::unique_ptr<v1::PoolingService::Stub> stub_ = v1::PoolingService::NewStub(
      grpc::CreateChannel(SharedServer(), grpc::InsecureChannelCredentials()));
};

TEST_F(ErrorsTest, ABadJobGetsTheEnginesErrorOnEveryPath) {
  const Tensor bytes = RandomTensor({DType::kUInt8, {24}});
  for (const BadJob& job : BadJobs()) {
    const TensorView input = {{DType::kUInt8, job.shape}, bytes.data.span().first(job.bytes)};
    const std::vector<Spec> specs = {job.spec};
    const absl::Status embedded = Pool(input, specs).status();
    SCOPED_TRACE(embedded);
    EXPECT_TRUE(absl::IsInvalidArgument(embedded));
    EXPECT_THAT(embedded.ToString(), ::testing::HasSubstr(job.mentions));

    EXPECT_EQ(client_.Pool(input, specs).status(), embedded);
    EXPECT_EQ(client_.Pool(input, job.spec).status(), Pool(input, job.spec).status());
    EXPECT_EQ(client_.PoolBatch(std::vector<BatchJob>{{input, specs}}).value()[0].status(),
              embedded);

    const v1::PoolRequest request = ToMessage(input, job.spec);
    EXPECT_EQ(SendUnary(request), embedded);
    EXPECT_EQ(SendInBatch(request), embedded);
    // A short stream has its own wording.
    const absl::Status streamed = SendAsStream(request);
    EXPECT_TRUE(job.bytes == 23 ? absl::IsInvalidArgument(streamed) : streamed == embedded)
        << streamed;
  }
}

TEST_F(ErrorsTest, UnknownEnumsAndFieldsAreInvalidOnEveryPath) {
  const Tensor input = RandomTensor({DType::kUInt8, {4}});
  std::vector<v1::PoolRequest> requests(3, ToMessage(input.view(), {.output_size = {1}}));
  requests[0].mutable_input()->set_dtype(static_cast<v1::Dtype>(13));
  requests[1].mutable_specs(0)->set_reduction(v1::REDUCTION_UNSPECIFIED);
  ASSERT_TRUE(requests[2].mutable_specs(0)->MergeFromString("\x98\x06\x01"));  // Field 99.
  const char* const faults[] = {"input.dtype is 13", "specs[0].reduction", "unknown field"};
  for (size_t i = 0; i < requests.size(); ++i) {
    for (const absl::Status& status :
         {SendUnary(requests[i]), SendInBatch(requests[i]), SendAsStream(requests[i])}) {
      EXPECT_TRUE(absl::IsInvalidArgument(status));
      EXPECT_THAT(status.ToString(), ::testing::HasSubstr(faults[i]));
    }
  }
}

TEST_F(ErrorsTest, AHugeOutputIsRefusedByItsFlagAndFailsAloneInABatch) {
  const Tensor input = RandomTensor({DType::kUInt8, {1, 1}});
  const Spec huge = {.output_size = {1'000'000, 1'000'000}};
  const std::vector<BatchJob> jobs = {{input.view(), {huge}},
                                      {input.view(), {{.output_size = {2}}}}};
  const std::vector<BatchOutcome> outcomes = client_.PoolBatch(jobs).value();
  EXPECT_TRUE(IsEmbeddedResult(outcomes[1], input.view(), jobs[1].specs));

  const v1::PoolRequest request = ToMessage(input.view(), huge);
  for (const absl::Status& status :
       {client_.Pool(input.view(), huge).status(), outcomes[0].status(), SendUnary(request),
        SendInBatch(request)}) {
    EXPECT_TRUE(absl::IsResourceExhausted(status));
    EXPECT_THAT(status.ToString(), ::testing::ContainsRegex("--(memory-budget|max-work)"));
  }
}

TEST_F(ErrorsTest, OneAxisMayShrinkWhileAnotherGrows) {
  EXPECT_TRUE(PoolsAsEmbedded(client_, RandomTensor({DType::kUInt8, {1'000'000, 1}}).view(),
                              {{.output_size = {1, 1'000'000}}}));
}

}  // namespace
}  // namespace adaptpool::test
