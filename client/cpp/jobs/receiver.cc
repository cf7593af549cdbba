#include "client/cpp/jobs/receiver.h"

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"

namespace adaptpool::client {
namespace {

absl::Status WrongReplyError(const char* what) {
  return absl::InternalError(absl::StrCat("the server's reply has ", what));
}

}  // namespace

absl::StatusOr<Receiver> Receiver::Create(const JobPart& job, const JobPart& part,
                                          const wire::Response& header,
                                          std::vector<Result>& results) {
  if (header.results.size() != part.plans.size()) {
    return WrongReplyError("the wrong number of results");
  }
  if (results.empty()) {
    ADAPTPOOL_ASSIGN_OR_RETURN(results, AllocateResults(job.plans));
  }
  Receiver receiver;
  receiver.unfilled_.reserve(2 * part.plans.size());
  for (size_t i = 0; i < part.plans.size(); ++i) {
    const Plan& plan = part.plans[i];
    const wire::ResponseResult& received = header.results[i];
    Result& result = results[part.first_result + i];
    ADAPTPOOL_RETURN_IF_ERROR(
        receiver.Expect(plan.output(), received.output.info, result.output, part.output_offset(i)));
    if (plan.indices().has_value() != received.indices.has_value()) {
      return WrongReplyError("indices that were not asked for, or lacks some that were");
    }
    if (plan.indices()) {
      ADAPTPOOL_RETURN_IF_ERROR(receiver.Expect(*plan.indices(), received.indices->info,
                                                *result.indices, part.output_offset(i)));
    }
  }
  return receiver;
}

absl::Status Receiver::ReceiveWhole(const JobPart& job, const JobPart& part,
                                    const wire::Response& response, std::vector<Result>& results) {
  ADAPTPOOL_ASSIGN_OR_RETURN(Receiver receiver, Create(job, part, response, results));
  for (const wire::ResponseResult& result : response.results) {
    ADAPTPOOL_RETURN_IF_ERROR(receiver.Append(result.output.data));
    if (result.indices) ADAPTPOOL_RETURN_IF_ERROR(receiver.Append(result.indices->data));
  }
  return receiver.Finish();
}

absl::Status Receiver::Append(const wire::Fragments& chunk) {
  if (chunk.empty()) return absl::OkStatus();
  if (current_ == unfilled_.size() || chunk.size() > unfilled_[current_].size()) {
    return WrongReplyError("more bytes than its shapes hold");
  }
  std::span<std::byte>& unfilled = unfilled_[current_];
  chunk.CopyTo(unfilled.data());
  unfilled = unfilled.subspan(chunk.size());
  if (unfilled.empty()) ++current_;
  return absl::OkStatus();
}

absl::Status Receiver::Finish() const {
  return current_ == unfilled_.size() ? absl::OkStatus()
                                      : WrongReplyError("fewer bytes than its shapes hold");
}

absl::Status Receiver::Expect(const TensorInfo& info, const TensorInfo& received, Tensor& whole,
                              int64_t first_element) {
  if (received != info) return WrongReplyError("a tensor of the wrong dtype or shape");
  ADAPTPOOL_ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(info));
  if (bytes > 0) {
    unfilled_.push_back(whole.data.span().subspan(first_element * SizeOf(info.dtype), bytes));
  }
  return absl::OkStatus();
}

}  // namespace adaptpool::client
