#include "proto/codec/message_io.h"

#include <google/protobuf/wrappers.pb.h>
#include <grpcpp/support/slice.h>
#include "adaptpool/status_macros.h"
#include "adaptpool/v1/pooling.pb.h"
#include "proto/codec/parser.h"
#include "proto/codec/types.h"

namespace adaptpool::wire {
namespace {

void SetAxis(const AxisExplanation& axis, v1::AxisExplanation& message) {
  message.set_input_size(axis.input_size);
  message.set_output_size(axis.output_size);
  for (const Window& window : axis.windows) {
    v1::Window& added = *message.add_windows();
    added.set_start(window.start);
    added.set_end(window.end);
  }
  message.set_truncated(axis.truncated);
  if (axis.fixed) {
    v1::FixedPool& fixed = *message.mutable_fixed();
    fixed.set_kernel(axis.fixed->kernel);
    fixed.set_stride(axis.fixed->stride);
    fixed.set_padding(axis.fixed->padding);
  }
  if (axis.recipe) {
    v1::Recipe& recipe = *message.mutable_recipe();
    recipe.set_kernel(axis.recipe->kernel);
    recipe.set_stride(axis.recipe->stride);
    recipe.set_exact(!axis.recipe->first_wrong);
    if (axis.recipe->first_wrong) recipe.set_first_wrong(*axis.recipe->first_wrong);
  }
}

AxisExplanation ReadAxis(const v1::AxisExplanation& message) {
  AxisExplanation axis = {.input_size = message.input_size(),
                          .output_size = message.output_size(),
                          .truncated = message.truncated()};
  for (const v1::Window& window : message.windows()) {
    axis.windows.push_back({window.start(), window.end()});
  }
  if (message.has_fixed()) {
    const v1::FixedPool& fixed = message.fixed();
    axis.fixed = FixedPool{fixed.kernel(), fixed.stride(), fixed.padding()};
  }
  if (message.has_recipe()) {
    const v1::Recipe& recipe = message.recipe();
    axis.recipe = Recipe{.kernel = recipe.kernel(), .stride = recipe.stride()};
    if (recipe.has_first_wrong()) axis.recipe->first_wrong = recipe.first_wrong();
  }
  return axis;
}

}  // namespace

grpc::ByteBuffer Serialize(const google::protobuf::MessageLite& message) {
  const grpc::Slice slice(message.SerializeAsString());
  return {&slice, 1};
}

absl::Status Parse(const Fragments& bytes, google::protobuf::MessageLite& message) {
  if (message.ParseFromString(bytes.ToString())) return absl::OkStatus();
  return absl::InternalError("the server's reply is malformed");
}

absl::Status ParseRequest(const Fragments& bytes, google::protobuf::Message& message) {
  return Parser(UnknownFields::kRefuse).Parse(Reader(bytes), message);
}

// Health's own messages would clash with the copy in any program that has one. These two of
// Protobuf's are the same on the wire.

grpc::ByteBuffer EncodeHealthRequest() { return Serialize(google::protobuf::StringValue()); }

bool IsServing(const Fragments& response) {
  constexpr int kServing = 1;
  google::protobuf::Int32Value status;
  return Parse(response, status).ok() && status.value() == kServing;
}

grpc::ByteBuffer EncodeExplainRequest(std::span<const int64_t> input_size,
                                      std::span<const int64_t> output_size) {
  v1::ExplainRequest request;
  SetList(input_size, *request.mutable_input_size());
  SetList(output_size, *request.mutable_output_size());
  return Serialize(request);
}

grpc::ByteBuffer EncodeExplainResponse(std::span<const AxisExplanation> axes) {
  v1::ExplainResponse response;
  for (const AxisExplanation& axis : axes) SetAxis(axis, *response.add_axes());
  return Serialize(response);
}

absl::StatusOr<std::vector<AxisExplanation>> DecodeExplainResponse(const Fragments& message) {
  v1::ExplainResponse response;
  ADAPTPOOL_RETURN_IF_ERROR(Parse(message, response));
  std::vector<AxisExplanation> axes;
  for (const v1::AxisExplanation& axis : response.axes()) axes.push_back(ReadAxis(axis));
  return axes;
}

}  // namespace adaptpool::wire
