#include "proto/codec/response.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "adaptpool/v1/pooling.pb.h"
#include "proto/codec/status.h"
#include "tests/proto/codec/message_bytes.h"

namespace adaptpool::test {
namespace {

// A uint8 output with int32 indices, as the codec takes it and as a generated message.
struct Reply {
  explicit Reply(int64_t length)
      : plans(CreatePlans({DType::kUInt8, {1}}, std::vector<Spec>{{.output_size = {length},
                                                                   .return_indices = true,
                                                                   .index_dtype = DType::kInt32}})
                  .value()),
        output(length, '\x07'),
        indices(4 * length, '\x01'),
        buffers{std::as_writable_bytes(std::span(output)),
                std::as_writable_bytes(std::span(indices))} {
    message.set_name("job");
    v1::Result& result = *message.add_results();
    result.mutable_output()->set_dtype(v1::DTYPE_UINT8);
    result.mutable_output()->add_shape(length);
    result.mutable_output()->set_data(output);
    result.mutable_indices()->set_dtype(v1::DTYPE_INT32);
    result.mutable_indices()->add_shape(length);
    result.mutable_indices()->set_data(indices);
  }

  wire::ResponseView view() const { return {plans, {&buffers, 1}, "job"}; }

  std::vector<Plan> plans;
  std::string output;
  std::string indices;
  OutputBuffers buffers;
  v1::PoolResponse message;
};

TEST(ResponseTest, WritesTheBytesOfTheGeneratedSerializer) {
  // Around each size at which a length needs another byte, or a tensor is no longer copied.
  for (const int64_t length : {0, 1, 20, 30, 127, 128, 512, 513, 2048, 2049, 16384, 2'100'000}) {
    const Reply reply(length);
    EXPECT_TRUE(Join(wire::EncodeResponse(reply.view(), nullptr)) ==
                reply.message.SerializeAsString())
        << length;
  }
}

TEST(ResponseTest, AFailedItemHasItsStatusAndOnlyItsName) {
  const Reply reply(5000);
  const wire::BatchItemView items[] = {{absl::InvalidArgumentError("why"), reply.view()},
                                       {absl::OkStatus(), reply.view()}};
  v1::PoolBatchResponse expected;
  v1::BatchItem& failed = *expected.add_items();
  failed.set_code(3);
  failed.set_message("why");
  failed.mutable_response()->set_name("job");
  *expected.add_items()->mutable_response() = reply.message;
  EXPECT_TRUE(Join(wire::EncodeBatchResponse(items, nullptr)) == expected.SerializeAsString());

  const Scattered bytes(expected.SerializeAsString(), 7);
  const auto decoded = wire::DecodeBatchResponse(bytes.fragments());
  ASSERT_EQ(decoded.value().size(), 2U);
  EXPECT_EQ((*decoded)[0].status, absl::InvalidArgumentError("why"));
  const wire::ResponseResult& result = (*decoded)[1].response.results.at(0);
  EXPECT_EQ(result.at(0).info, (TensorInfo{DType::kUInt8, {5000}}));
  EXPECT_EQ(Join(result.at(1).data), reply.indices);
}

TEST(ResponseTest, WritesValuesWhenTheRequestUsedThem) {
  const Reply reply(2);
  wire::ResponseView view = reply.view();
  view.use_values = true;
  v1::PoolResponse sent;
  ASSERT_TRUE(sent.ParseFromString(Join(wire::EncodeResponse(view, nullptr))));
  EXPECT_EQ(sent.results(0).output().data(), "");
  EXPECT_THAT(sent.results(0).output().values(), ::testing::ElementsAre(7, 7));
  EXPECT_THAT(sent.results(0).indices().values(), ::testing::ElementsAre(0x01010101, 0x01010101));
  EXPECT_EQ(wire::ValuesBytes(reply.plans), 32);
}

TEST(ResponseTest, SkipsTheFieldsOfANewerServerButNotTruncatedBytes) {
  Reply reply(3);
  // Field 15 as a varint, a fixed32 and a fixed64.
  ASSERT_TRUE(reply.message.MergeFromString("x1"));
  ASSERT_TRUE(reply.message.mutable_results(0)->MergeFromString("}1234"));
  ASSERT_TRUE(reply.message.mutable_results(0)->mutable_output()->MergeFromString("y12345678"));
  const std::string bytes = reply.message.SerializeAsString();

  const Scattered whole(bytes, 3);
  const wire::Response response = wire::DecodeResponse(whole.fragments()).value();
  EXPECT_EQ(response.name, "job");
  EXPECT_EQ(Join(response.results.at(0).at(0).data), reply.output);
  EXPECT_TRUE(absl::IsInternal(
      wire::DecodeResponse(Scattered(bytes.substr(0, 10), 3).fragments()).status()));
}

TEST(StatusTest, ALongMessageIsCutToFitGrpcMetadata) {
  const grpc::Status sent = wire::ToGrpcStatus(absl::InvalidArgumentError(std::string(9000, 'x')));
  EXPECT_EQ(sent.error_code(), grpc::INVALID_ARGUMENT);
  EXPECT_EQ(sent.error_message(), std::string(2000, 'x') + "...");
}

}  // namespace
}  // namespace adaptpool::test
