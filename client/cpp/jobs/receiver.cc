#include "client/cpp/jobs/receiver.h"

#include "absl/strings/str_cat.h"
#include "adaptpool/result_fields.h"
#include "adaptpool/status_macros.h"

namespace adaptpool::client {
namespace {

absl::Status WrongReplyError(const char* what) {
  return absl::InternalError(absl::StrCat("the server's reply has ", what));
}

absl::Status WrongTensorsError() {
  return WrongReplyError("tensors that were not asked for, or lacks some that were");
}

absl::StatusOr<Result> AllocateAsReplied(const Spec& spec, const wire::ResponseResult& received) {
  if (std::ssize(received) != 1 + spec.return_indices + spec.return_counts)
    return WrongTensorsError();
  Result result;
  ADAPTPOOL_ASSIGN_OR_RETURN(result.output, Tensor::Allocate(received.front().info));
  if (spec.return_indices) {
    ADAPTPOOL_ASSIGN_OR_RETURN(result.indices, Tensor::Allocate(received[1].info));
  }
  if (spec.return_counts) {
    ADAPTPOOL_ASSIGN_OR_RETURN(result.counts, Tensor::Allocate(received.back().info));
  }
  return result;
}

}  // namespace

absl::StatusOr<Receiver> Receiver::ForFile(std::span<const Spec> specs,
                                           const wire::Response& header,
                                           std::vector<Result>& results) {
  Receiver receiver;
  results.resize(specs.size());
  for (size_t i = 0; i < specs.size(); ++i) {
    ADAPTPOOL_ASSIGN_OR_RETURN(results[i], AllocateAsReplied(specs[i], header.results[i]));
    for (const ResultField& field : kResultFields) {
      const std::span<std::byte> bytes = results[i].buffers().*field.buffer;
      if (!bytes.empty()) receiver.unfilled_.push_back(bytes);
    }
  }
  return receiver;
}

absl::StatusOr<Receiver> Receiver::Create(const JobPart& job, const JobPart& part,
                                          const wire::Response& header,
                                          std::vector<Result>& results) {
  if (header.results.size() != part.specs.size()) {
    return WrongReplyError("the wrong number of results");
  }
  if (part.plans.empty()) return ForFile(part.specs, header, results);
  if (results.empty()) {
    ADAPTPOOL_ASSIGN_OR_RETURN(results, AllocateResults(job.plans));
  }
  Receiver receiver;
  for (size_t i = 0; i < part.plans.size(); ++i) {
    const std::vector<PlannedTensor> expected = TensorsOf(part.plans[i]);
    const wire::ResponseResult& received = header.results[i];
    if (received.size() != expected.size()) return WrongTensorsError();
    const OutputBuffers whole = results[part.first_result + i].buffers();
    for (size_t j = 0; j < expected.size(); ++j) {
      const auto& [field, info] = expected[j];
      if (received[j].info != *info) return WrongReplyError("a tensor of the wrong dtype or shape");
      if (const int64_t bytes = expected[j].bytes(); bytes > 0) {
        receiver.unfilled_.push_back(
            (whole.*field.buffer).subspan(part.output_offset(i) * SizeOf(info->dtype), bytes));
      }
    }
  }
  return receiver;
}

absl::Status Receiver::ReceiveWhole(const JobPart& job, const JobPart& part,
                                    const wire::Response& response, std::vector<Result>& results) {
  ADAPTPOOL_ASSIGN_OR_RETURN(Receiver receiver, Create(job, part, response, results));
  for (const wire::ResponseResult& result : response.results) {
    for (const wire::ResponseTensor& tensor : result) {
      ADAPTPOOL_RETURN_IF_ERROR(receiver.Append(tensor.data));
    }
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

}  // namespace adaptpool::client
