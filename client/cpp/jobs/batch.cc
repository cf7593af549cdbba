#include "client/cpp/jobs/batch.h"

#include <set>
#include <string_view>
#include <utility>

#include "adaptpool/status_macros.h"
#include "client/cpp/jobs/receiver.h"
#include "client/cpp/transport/borrowed_input.h"
#include "client/cpp/transport/rpc.h"
#include "proto/codec/limits.h"
#include "proto/codec/response.h"

namespace adaptpool::client {
namespace {

// The outputs of files have a size that is not known, and all those of a call share one reply. An
// archive counts once, since the server parses its whole list of members for each call.
constexpr int64_t kMostFilesPerCall = 256;

// Gathers small jobs into a group, and sends it as one PoolBatch when the next job would not fit.
class BatchSender {
 public:
  explicit BatchSender(const Session& session) : session_(session) {}

  // `outcome` is set by the next Flush at the latest.
  absl::Status Add(Job job, BatchOutcome& outcome) {
    if (group_.empty()) {
      ADAPTPOOL_ASSIGN_OR_RETURN(limits_, session_.limits.Get(session_.bounds));
    }
    const CallSize size = CallSize::Of(job, job.whole);
    const int64_t specs = std::ssize(job.whole.specs);
    if (!size.FitsUnary(limits_, session_.options) || specs > wire::kMaxSpecs) {
      return SendAlone(job, outcome);
    }
    CallSize joined = size_;
    joined += size;
    if (!joined.FitsUnary(limits_, session_.options) || specs_ + specs > wire::kMaxBatchSpecs ||
        std::ssize(group_) >= wire::kMaxBatchItems || std::ssize(files_) >= kMostFilesPerCall) {
      ADAPTPOOL_RETURN_IF_ERROR(Flush());
    }
    if (job.file != nullptr) files_.insert(job.file->name);
    size_ += size;
    specs_ += specs;
    group_.push_back({std::move(job), &outcome});
    return absl::OkStatus();
  }

  absl::Status Flush() {
    const std::vector<Member> group = std::exchange(group_, {});
    files_.clear();
    size_ = {};
    specs_ = 0;
    return group.empty() ? absl::OkStatus() : SendGroup(group);
  }

 private:
  struct Member {
    Job job;
    BatchOutcome* outcome = nullptr;
  };

  absl::Status SendAlone(const Job& job, BatchOutcome& outcome) const {
    outcome = SendJob(session_, job);
    const absl::Status& status = outcome.status();
    const bool fails_alone =
        absl::IsInvalidArgument(status) || absl::IsResourceExhausted(status) ||
        (job.file != nullptr && (absl::IsNotFound(status) || absl::IsFailedPrecondition(status)));
    return fails_alone ? absl::OkStatus() : status;
  }

  absl::Status SendGroup(std::span<const Member> group) const {
    if (group.size() == 1) return SendAlone(group.front().job, *group.front().outcome);

    const absl::StatusOr<wire::Message> reply = Call(group);
    if (absl::IsResourceExhausted(reply.status())) {
      // Too much work for one call, or a server with lower limits than were known.
      session_.limits.Tighten(session_.bounds, limits_);
      ADAPTPOOL_RETURN_IF_ERROR(SendGroup(group.first(group.size() / 2)));
      return SendGroup(group.subspan(group.size() / 2));
    }
    ADAPTPOOL_RETURN_IF_ERROR(reply.status());
    ADAPTPOOL_ASSIGN_OR_RETURN(const std::vector<wire::BatchItem> items,
                               wire::DecodeBatchResponse(reply->bytes()));
    if (items.size() != group.size()) {
      return absl::InternalError("the server's reply has the wrong number of items");
    }
    for (size_t i = 0; i < group.size(); ++i) {
      ADAPTPOOL_RETURN_IF_ERROR(Settle(group[i], items[i]));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<wire::Message> Call(std::span<const Member> group) const {
    std::vector<wire::RequestView> requests;
    requests.reserve(group.size());
    for (const auto& [job, outcome] : group) {
      requests.emplace_back(job.Header(job.whole)).data = job.data;
    }
    absl::StatusOr<wire::Message> reply;
    ADAPTPOOL_RETURN_IF_ERROR(
        session_.connection.Retry(session_.bounds, [&](const Channel& channel) {
          const BorrowedInput borrowed;
          reply = CallUnary(channel, session_.bounds, kPoolBatchMethod,
                            wire::EncodeBatchRequest(requests, borrowed.owner()));
          return reply.status();
        }));
    return reply;
  }

  absl::Status Settle(const Member& member, const wire::BatchItem& item) const {
    // Alone, the job may yet fit: as a stream, or in parts.
    if (absl::IsResourceExhausted(item.status)) return SendAlone(member.job, *member.outcome);
    if (!item.status.ok()) {
      *member.outcome = item.status;
      return absl::OkStatus();
    }
    const JobPart& whole = member.job.whole;
    return Receiver::ReceiveWhole(whole, whole, item.response, member.outcome->emplace());
  }

  const Session& session_;
  ServerLimits limits_;
  std::vector<Member> group_;
  std::set<std::string_view> files_;  // The names in `group_`.
  CallSize size_;
  int64_t specs_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<BatchOutcome>> SendBatch(const Session& session,
                                                    std::span<const BatchJob> jobs) {
  std::vector<BatchOutcome> outcomes(jobs.size());
  BatchSender sender(session);
  for (size_t i = 0; i < jobs.size(); ++i) {
    const auto& [input, specs, name, file] = jobs[i];
    absl::StatusOr<Job> job = file ? MakeJob(*file, specs, name) : MakeJob(input, specs, name);
    if (job.ok()) {
      ADAPTPOOL_RETURN_IF_ERROR(sender.Add(*std::move(job), outcomes[i]));
    } else {
      outcomes[i] = job.status();
    }
  }
  ADAPTPOOL_RETURN_IF_ERROR(sender.Flush());
  return outcomes;
}

}  // namespace adaptpool::client
