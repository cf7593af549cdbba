#include "proto/codec/request.h"

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include <random>
#include <string>
#include <vector>

#include "adaptpool/spec_fields.h"
#include "adaptpool/v1/pooling.pb.h"
#include "proto/codec/limits.h"
#include "proto/codec/message_io.h"
#include "tests/proto/codec/message_bytes.h"
#include "tests/proto/codec/request_oracle.h"

namespace adaptpool::test {
namespace {

using namespace std::string_literals;  // NOLINT(google-build-using-namespace)
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr char kEveryField[] = R"pb(
  input {
    dtype: DTYPE_UINT8
    shape: [ 1, 1, 2, 3 ]
    data: "abcdef"
  }
  specs {
    reduction: REDUCTION_MAX
    output_size: [ 300, -1 ]
    axis: -2
    return_indices: true
    index_dtype: DTYPE_INT32
    regions {
      shape: [ 1, 5 ]
      values: [ 0, 0.1, 1, 2, 3 ]
    }
    spatial_scale: 0.25
  }
  specs { reduction: REDUCTION_AVG kernel: 3 stride: 2 padding: 1 count_padding: true lengths: 9 }
  specs {
    reduction: REDUCTION_SUM
    mask { dtype: DTYPE_INT16 shape: 2 data: "mask" }
    ignore: -9999
    ceil_mode: true
    output_dtype: DTYPE_FLOAT16
    windows: WINDOW_RULE_AREA
    weights {
      shape: 2
      values: [ 0.1, 2 ]
    }
    dilation: 2
  }
  specs {
    reduction: REDUCTION_MIN
    spans {
      shape: [ 2, 2 ]
      values: [ 1, 2, 0, 0 ]
    }
    spans {
      dtype: DTYPE_UINT8
      shape: [ 1, 2 ]
      data: "\001\003"
    }
    return_counts: true
    min_count: 2
    ignore_int64: -9223372036854775806
  }
  specs { reduction: REDUCTION_MEDIAN ignore_uint64: 18446744073709551614 }
  name: "caf\303\251"
)pb";

v1::PoolRequest RequestOf(const std::string& text) {
  v1::PoolRequest request;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &request)) << text;
  return request;
}

std::string BytesOf(const std::string& text) { return RequestOf(text).SerializeAsString(); }

wire::Fragments Whole(const std::string& bytes) {
  return wire::Fragments(std::as_bytes(std::span(bytes)));
}

// A length-delimited field.
std::string Nest(int number, const std::string& content) {
  std::string field(1, static_cast<char>(number << 3 | 2));
  size_t size = content.size();
  for (; size >= 0x80; size >>= 7) field += static_cast<char>(size | 0x80);
  return field + static_cast<char>(size) + content;
}

std::string Repeat(const std::string& text, int64_t count) {
  std::string repeated;
  while (count-- > 0) repeated += text;
  return repeated;
}

std::string ErrorOf(const std::string& bytes) {
  return wire::DecodeRequest(Whole(bytes)).status.ToString();
}

TEST(RequestTest, ReadsEveryFieldWhereverTheBytesAreCut) {
  const std::string bytes = BytesOf(kEveryField);
  for (size_t size = 1; size <= bytes.size(); ++size) {
    const Verdict verdict = JudgeRequest(bytes, size);
    EXPECT_TRUE(verdict.accepted);
    EXPECT_EQ(verdict.disagreement, "");
  }
  const wire::Request request = wire::DecodeRequest(Whole(bytes));
  EXPECT_EQ(request.input.info, (TensorInfo{DType::kUInt8, {1, 1, 2, 3}}));
  ASSERT_EQ(request.specs.size(), 5U);
  EXPECT_THAT(request.specs[0].output_size, ElementsAre(300, kKeepSize));
  EXPECT_EQ(request.specs[0].axis, -2);
  EXPECT_EQ(request.specs[0].regions.value().at(0).x1, 0.1);
  EXPECT_EQ(request.specs[1].reduction, Reduction::kAvg);
  EXPECT_EQ(request.specs[1].axis, std::nullopt);
  EXPECT_EQ(request.specs[2].output_dtype, DType::kFloat16);
  EXPECT_EQ(request.specs[2].windows, WindowRule::kArea);
  EXPECT_EQ(request.specs[2].weights.value().tensor.info, (TensorInfo{DType::kFloat64, {2}}));
  EXPECT_EQ(request.specs[4].reduction, Reduction::kMedian);
  EXPECT_THAT(request.specs[3].spans,
              ElementsAre(ElementsAre(Window{1, 2}, Window{0, 0}), ElementsAre(Window{1, 3})));
  EXPECT_EQ(request.specs[3].ignore, INT64_MIN + 2);
  EXPECT_EQ(request.specs[4].ignore, UINT64_MAX - 1);
}

// The parser takes whatever the schema has, so a field that the codec forgot would be dropped.
TEST(RequestTest, TheRequestWithEveryFieldHasEveryFieldOfASpec) {
  v1::Spec all;
  const v1::PoolRequest request = RequestOf(kEveryField);
  for (const v1::Spec& spec : request.specs()) all.MergeFrom(spec);
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  v1::Spec::GetReflection()->ListFields(all, &fields);
  EXPECT_EQ(std::ssize(fields), v1::Spec::descriptor()->field_count());
}

TEST(RequestTest, TheTableOfFieldsHasEveryFieldOfASpec) {
  for (const SpecField& field : SpecFields()) {
    EXPECT_EQ(v1::Spec::descriptor()->FindFieldByName(field.name) == nullptr, field.holds_offsets)
        << field.name;
  }
  // Only the wire needs ignore_int64 and ignore_uint64, and only the table has offsets.
  EXPECT_EQ(std::ssize(SpecFields()) + 2 - 1, v1::Spec::descriptor()->field_count());
}

// The command's records of its outputs know a spec by these bytes.
TEST(RequestTest, ASpecOfTheFirstReleaseKeepsItsEncoding) {
  const TensorInfo input;
  const Spec spec = {.output_size = {7}, .ignore = -0x1p63};
  EXPECT_EQ(Join(wire::EncodeStreamRequestHeader({.input = &input, .specs = {&spec, 1}})),
            Nest(1, BytesOf("input { dtype: DTYPE_FLOAT32 } specs { reduction: REDUCTION_MAX "
                            "output_size: 7 ignore: -9223372036854775808 }")));
}

TEST(RequestTest, LeavesTensorBytesWhereTheyLie) {
  const std::string bytes = BytesOf(kEveryField);
  const wire::Request request = wire::DecodeRequest(Whole(bytes));
  ASSERT_TRUE(request.input.data.contiguous());
  EXPECT_EQ(static_cast<const void*>(request.input.data.front().data()),
            &bytes[bytes.find("abcdef")]);
}

TEST(RequestTest, MergesRepeatedFieldsInAnyOrderPackedOrNot) {
  const std::string bytes = Nest(3, "old") + Nest(2, "\x10\x07\x08\x02"s + Nest(2, "\x08")) +
                            Nest(1, Nest(3, "stale") + "\x10\x02") + Nest(3, "new") +
                            Nest(1, Nest(2, "\x01") + Nest(3, "xy") + "\x08\x05");
  const wire::Request request = wire::DecodeRequest(Whole(bytes));
  ASSERT_EQ(request.status, absl::OkStatus());
  EXPECT_EQ(request.name, "new");
  EXPECT_EQ(request.input.info, (TensorInfo{DType::kInt8, {2, 1}}));
  EXPECT_EQ(Join(request.input.data), "xy");
  EXPECT_THAT(request.specs.at(0).output_size, ElementsAre(7, 8));
}

TEST(RequestTest, AgreesWithTheGeneratedParserOnMutatedMessages) {
  const std::string request = BytesOf(kEveryField);
  const std::string values = BytesOf("input { dtype: DTYPE_INT16 shape: 2 values: [1, -2] }");
  v1::PoolRequest header = RequestOf(kEveryField);
  header.mutable_input()->clear_data();
  const std::pair<std::string, decltype(&JudgeRequest)> seeds[] = {
      {request, JudgeRequest},
      {values, JudgeRequest},
      {Nest(1, request) + Nest(1, values), JudgeBatchRequest},
      {Nest(1, header.SerializeAsString()), JudgeStreamRequest},
      {Nest(2, "chunk") + Nest(1, header.SerializeAsString()) + Nest(2, ""), JudgeStreamRequest},
  };
  std::mt19937 random(1);
  for (const auto& [seed, judge] : seeds) {
    int accepted = 0;
    for (int trial = 0; trial < 4000; ++trial) {
      std::string bytes = trial % 4 == 0 ? seed + seed : seed;
      bytes[random() % bytes.size()] = static_cast<char>(random() >> (trial % 2 == 0 ? 24 : 27));
      if (trial % 8 == 1) bytes.resize(random() % bytes.size());
      const Verdict verdict = judge(bytes, 1 + random() % 40);
      ASSERT_EQ(verdict.disagreement, "") << ::testing::PrintToString(bytes);
      accepted += verdict.accepted ? 1 : 0;
    }
    EXPECT_GT(accepted, 100);
    EXPECT_LT(accepted, 3990);
  }
}

TEST(RequestTest, NamesAnUnknownFieldAtAnyDepth) {
  const std::string valid = BytesOf(kEveryField);
  const std::string unknown = "\x98\x06\x01";  // Field 99.
  const std::string error = " has an unknown field: number 99";
  EXPECT_THAT(ErrorOf(valid + unknown), HasSubstr("INVALID_ARGUMENT: the request" + error));
  EXPECT_THAT(ErrorOf(valid + Nest(1, unknown)), HasSubstr("input" + error));
  EXPECT_THAT(ErrorOf(valid + Nest(2, unknown)), HasSubstr("specs[5]" + error));
  EXPECT_THAT(ErrorOf(valid + Nest(2, Nest(11, unknown))), HasSubstr("specs[5].regions" + error));
  v1::ExplainRequest explain;
  v1::GetInfoRequest info;
  for (const absl::Status& status :
       {wire::DecodeBatchRequest(Whole(unknown)).status(),
        wire::DecodeStreamRequest(Whole(unknown)).status(),
        wire::ParseRequest(Whole(unknown), explain), wire::ParseRequest(Whole(unknown), info)}) {
    EXPECT_THAT(status.ToString(), HasSubstr(error));
  }
}

TEST(RequestTest, NamesTheFieldAndValueAtFault) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "input is not set"},
      {"input { shape: 1 data: 'a' }", "input.dtype is not set"},
      {"input { dtype: 99 shape: 1 data: 'a' }", "input.dtype is 99"},
      {"input { dtype: DTYPE_INT8 shape: 1 data: 'a' values: 1 }", "both data and values"},
      {"input { shape: [2, 3] values: 1 }",
       "input.values has 1 entries, but the shape [2,3] needs 6"},
      {"input { shape: 1000000000000 }", "input has no data"},
      {"input { dtype: DTYPE_UINT8 shape: 2 values: [1, 256] }",
       "input.values[1] is 256, which uint8"},
      {"input { dtype: DTYPE_INT32 shape: 1 values: 1.5 }", "input.values[0] is 1.5"},
      {"input { dtype: DTYPE_INT64 shape: 1 values: nan }", "input.values[0] is nan"},
      {"specs {}", "specs[0].reduction is not set"},
      {"specs { reduction: 7 }", "specs[0].reduction is 7"},
      {"specs { reduction: 1 index_dtype: 77 }", "specs[0].index_dtype is 77"},
      {"specs { reduction: 3 output_dtype: 77 }", "specs[0].output_dtype is 77"},
      {"specs { reduction: 3 windows: 3 }", "specs[0].windows is 3"},
      {"specs { reduction: 3 weights { shape: 2 values: 1 } }", "specs[0].weights.values has 1"},
      {"specs { reduction: 1 regions { shape: 2 values: [1, 2] } }", "specs[0].regions"},
      {"specs { reduction: 1 spans { shape: 2 values: [1, 2] } }", "specs[0].spans has the shape"},
      {"specs { reduction: 1 ignore: 1 ignore_int64: 1 }", "specs[0] has more than one of ignore"},
  };
  for (const auto& [text, error] : cases) {
    EXPECT_THAT(ErrorOf(BytesOf(text)),
                ::testing::AllOf(HasSubstr("INVALID_ARG"), HasSubstr(error)));
  }
}

TEST(RequestTest, ValuesDefaultToFloat32) {
  const std::string bytes = BytesOf("input { shape: 2 values: [1, -2] }");
  const wire::Request request = wire::DecodeRequest(Whole(bytes));
  EXPECT_TRUE(request.input.uses_values);
  EXPECT_EQ(request.input.info.dtype, DType::kFloat32);
  EXPECT_EQ(Join(request.input.data), "\x00\x00\x80\x3f\x00\x00\x00\xc0"s);
}

TEST(RequestTest, ABadItemFailsAloneAndKeepsItsName) {
  const std::string bytes =
      Nest(1, BytesOf("specs { reduction: 7 } name: 'bad'")) + Nest(1, BytesOf(kEveryField));
  const auto batch = wire::DecodeBatchRequest(Whole(bytes));
  ASSERT_EQ(batch.value().size(), 2U);
  EXPECT_TRUE(absl::IsInvalidArgument((*batch)[0].status));
  EXPECT_EQ((*batch)[0].name, "bad");
  EXPECT_EQ((*batch)[1].status, absl::OkStatus());
}

TEST(RequestTest, AStreamHeaderHasNoElements) {
  EXPECT_THAT(wire::DecodeStreamRequest(Whole(Nest(1, BytesOf(kEveryField)))).status().ToString(),
              HasSubstr("input.data is set in a stream's header"));
  EXPECT_THAT(wire::DecodeStreamRequest({}).status().ToString(), HasSubstr("neither"));
}

TEST(RequestTest, TakesEachLimitAndRefusesOneMore) {
  const std::string input = BytesOf("input { values: 1 }");
  const std::string spec = Nest(2, "\x08\x01");
  const auto of_batch = [](const std::string& bytes) {
    return wire::DecodeBatchRequest(Whole(bytes)).status().ToString();
  };
  for (const int excess : {0, 1}) {
    const auto expected = HasSubstr(excess == 0 ? "OK" : "RESOURCE_EXHAUSTED");
    EXPECT_THAT(ErrorOf(input + Repeat(spec, wire::kMaxSpecs + excess)), expected);
    EXPECT_THAT(ErrorOf(input + Nest(3, Repeat("n", wire::kMaxNameBytes + excess))), expected);
    const std::string lengths(wire::kMaxListEntries - 1 + excess, '\x01');
    EXPECT_THAT(ErrorOf(input + Nest(2, "\x08\x01" + Nest(10, lengths))), expected);
    const std::string axis = BytesOf("specs { spans { shape: [0, 2] } }").substr(2);
    EXPECT_THAT(ErrorOf(input + Repeat(Nest(2, "\x08\x01" + Repeat(axis, 3)), wire::kMaxSpecs - 1) +
                        Nest(2, "\x08\x01" + Repeat(axis, 3 + excess))),
                expected);
    EXPECT_THAT(of_batch(Repeat(Nest(1, ""), wire::kMaxBatchItems + excess)), expected);
    EXPECT_THAT(of_batch(Repeat(Nest(1, Repeat(spec, 64)), wire::kMaxBatchSpecs / 64) +
                         Nest(1, Repeat(spec, excess))),
                expected);
  }
}

TEST(RequestTest, BoundsWhatItCopiesButNotATensorsData) {
  const int64_t size = wire::kMaxParsedBytes + 1;
  v1::PoolRequest request = RequestOf("input { dtype: DTYPE_UINT8 }");
  request.mutable_input()->add_shape(size);
  request.mutable_input()->mutable_data()->resize(size);
  EXPECT_EQ(ErrorOf(request.SerializeAsString()), "OK");
  // Each of these replaces the one before, so no other limit sees them.
  for (const std::string& field : {Nest(3, Repeat("n", 4000)), Nest(1, Repeat(Nest(3, ""), 100))}) {
    EXPECT_THAT(ErrorOf(Repeat(field, size / 4000)), HasSubstr("beside its tensors' data"));
  }
}

TEST(RequestTest, RefusesANameThatIsNotUtf8AndNeverSendsOne) {
  const TensorInfo info = {DType::kUInt8, {0}};
  for (const std::string name :
       {"\xff", "\xc0\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82"}) {
    EXPECT_THAT(ErrorOf(Nest(3, name)), HasSubstr("name is not valid UTF-8"));
    v1::PoolRequest sent;
    ASSERT_TRUE(sent.ParseFromString(Join(wire::EncodeRequest({&info, {}, {}, name}, nullptr))));
    EXPECT_EQ(sent.name(), std::string(name.size(), '?'));
  }
  const std::string euros = Repeat("\xe2\x82\xac", 2000);
  v1::PoolRequest sent;
  ASSERT_TRUE(sent.ParseFromString(Join(wire::EncodeRequest({&info, {}, {}, euros}, nullptr))));
  EXPECT_EQ(sent.name(), euros.substr(0, 4095));
}

TEST(RequestTest, SendsTensorsFromTheirOwnMemoryAndHoldsTheOwnerUntilTheLastSlice) {
  const std::string data(100'000, 'x');
  const TensorInfo info = {DType::kUInt8, {std::ssize(data)}};
  const std::vector<wire::RequestView> requests(2, {&info, std::as_bytes(std::span(data))});
  auto owner = std::make_shared<int>();
  const std::weak_ptr<int> watch = owner;

  wire::Message message(wire::EncodeBatchRequest(requests, std::move(owner)));
  EXPECT_EQ(JudgeBatchRequest(Join(message.bytes()), 1000).disagreement, "");
  const auto decoded = wire::DecodeBatchRequest(message.bytes());
  EXPECT_EQ(static_cast<const void*>(decoded.value().at(1).input.data.front().data()), data.data());
  EXPECT_FALSE(watch.expired());
  message = {};
  EXPECT_TRUE(watch.expired());
}

}  // namespace
}  // namespace adaptpool::test
