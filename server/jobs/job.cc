#include "server/jobs/job.h"

#include <algorithm>
#include <iterator>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "adaptpool/stream.h"
#include "proto/codec/limits.h"
#include "proto/codec/response.h"

namespace adaptpool::server {
namespace {

int64_t AddSaturating(int64_t a, int64_t b) {
  int64_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? INT64_MAX : sum;
}

absl::Status CheckFitsOneReply(const Cost& cost, const char* subject) {
  if (cost.output_bytes <= wire::kMaxReplyBytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "the outputs of ", subject, " take ", cost.output_bytes, " bytes, but one reply holds ",
      FormatSize(wire::kMaxReplyBytes), "; use PoolStream"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<UnaryJob>> UnaryJob::Admit(wire::Message message,
                                                          Admission& admission,
                                                          CallRecord& record) {
  auto job = std::make_unique<UnaryJob>();
  job->batch_ = record.method == Method::kPoolBatch;
  job->message_ = std::move(message);
  ADAPTPOOL_RETURN_IF_ERROR(job->Decode());

  for (Item& item : job->items_) {
    wire::Request& request = item.request;
    if (request.status.ok()) request.status = job->PlanItem(item, admission);
    if (!job->batch_) {
      record.name = request.name;
      ADAPTPOOL_RETURN_IF_ERROR(request.status);
    } else if (!request.status.ok() && record.failed_items++ == 0) {
      record.name = request.name;
      record.first_item_status = request.status;
    }
  }
  if (job->batch_) {
    ADAPTPOOL_RETURN_IF_ERROR(admission.CheckCost(job->cost_, "the batch"));
    ADAPTPOOL_RETURN_IF_ERROR(CheckFitsOneReply(job->cost_, "the batch"));
  }
  ADAPTPOOL_RETURN_IF_ERROR(job->Reserve(admission));
  return job;
}

int64_t UnaryJob::work() const {
  // Starting a plan and encoding its result take about as long as this many elements.
  constexpr int64_t kWorkPerPlan = 1024;
  return AddSaturating(cost_.work, kWorkPerPlan * std::ssize(plans_));
}

absl::StatusOr<UnaryJob::Reply> UnaryJob::Run(const RunOptions& options) {
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::shared_ptr<Outputs> outputs,
                             Outputs::Allocate(plans_, std::move(reservation_)));
  ADAPTPOOL_RETURN_IF_ERROR(PoolItems(*outputs, options));
  Reply reply = {Encode(outputs), outputs};
  items_.clear();
  message_.reset();
  outputs->reservation().ShrinkTo(cost_.output_bytes);
  return reply;
}

absl::Status UnaryJob::Decode() {
  if (!batch_) {
    items_.push_back({wire::DecodeRequest(message_->bytes())});
    return absl::OkStatus();
  }
  ADAPTPOOL_ASSIGN_OR_RETURN(std::vector<wire::Request> requests,
                             wire::DecodeBatchRequest(message_->bytes()));
  items_.reserve(requests.size());
  for (wire::Request& request : requests) items_.push_back({std::move(request)});
  return absl::OkStatus();
}

absl::Status UnaryJob::PlanItem(Item& item, Admission& admission) {
  ADAPTPOOL_ASSIGN_OR_RETURN(std::vector<Plan> plans,
                             CreatePlans(item.request.input, item.request.specs));
  Cost cost = TotalCost(plans);
  if (item.request.uses_values) {
    cost.output_bytes = AddSaturating(cost.output_bytes, wire::ValuesBytes(plans));
  }
  ADAPTPOOL_RETURN_IF_ERROR(admission.CheckCost(cost, "the job"));
  ADAPTPOOL_RETURN_IF_ERROR(CheckFitsOneReply(cost, "the job"));
  const int64_t working_bytes = Stream::WorkingBytes(plans);
  ADAPTPOOL_RETURN_IF_ERROR(admission.CheckWorkingBytes(working_bytes, cost));

  largest_working_bytes_ = std::max(largest_working_bytes_, working_bytes);
  cost_ = {cost_.output_bytes + cost.output_bytes, AddSaturating(cost_.work, cost.work)};
  largest_item_work_ = std::max(largest_item_work_, cost.work);
  item.first_plan = plans_.size();
  item.plan_count = plans.size();
  std::ranges::move(plans, std::back_inserter(plans_));
  return absl::OkStatus();
}

absl::Status UnaryJob::Reserve(Admission& admission) {
  auto input_bytes = static_cast<int64_t>(message_->bytes().size());
  for (const Item& item : items_)
    input_bytes += static_cast<int64_t>(item.request.converted.size());
  const int threads = admission.limits().threads;
  const int64_t working_bytes = largest_working_bytes_ * (SharesOutItems(threads) ? threads : 1);
  ADAPTPOOL_RETURN_IF_ERROR(admission.CheckWorkingBytes(largest_working_bytes_, cost_));
  ADAPTPOOL_ASSIGN_OR_RETURN(reservation_,
                             admission.Reserve(input_bytes + working_bytes + cost_.output_bytes));
  return absl::OkStatus();
}

bool UnaryJob::SharesOutItems(int threads) const {
  return largest_item_work_ <= cost_.work / (2 * threads) && largest_working_bytes_ <= 4 * kMiB;
}

absl::Status UnaryJob::PoolItems(const Outputs& outputs, const RunOptions& options) const {
  if (options.executor == nullptr || !SharesOutItems(options.executor->concurrency())) {
    for (const Item& item : items_) ADAPTPOOL_RETURN_IF_ERROR(PoolItem(item, outputs, options));
    return absl::OkStatus();
  }
  std::vector<absl::Status> statuses(items_.size());
  options.executor->ParallelFor(
      std::ssize(items_), [&](int64_t i) { statuses[i] = PoolItem(items_[i], outputs, options); });
  for (const absl::Status& status : statuses) ADAPTPOOL_RETURN_IF_ERROR(status);
  return absl::OkStatus();
}

absl::Status UnaryJob::PoolItem(const Item& item, const Outputs& outputs,
                                const RunOptions& options) const {
  if (item.plan_count == 0) return absl::OkStatus();
  const auto plans = std::span(plans_).subspan(item.first_plan, item.plan_count);
  const auto buffers = outputs.buffers().subspan(item.first_plan, item.plan_count);
  const wire::Fragments& data = item.request.data;
  if (data.contiguous()) return adaptpool::Run(plans, data.front(), buffers, options);

  ADAPTPOOL_ASSIGN_OR_RETURN(Stream stream, Stream::Create(plans, buffers, options));
  for (const wire::Fragments::Span span : data.spans()) {
    ADAPTPOOL_RETURN_IF_ERROR(stream.Append(span));
  }
  return stream.Finish();
}

grpc::ByteBuffer UnaryJob::Encode(const std::shared_ptr<Outputs>& outputs) const {
  const auto response_of = [&](const Item& item) {
    return wire::ResponseView{
        .plans = std::span(plans_).subspan(item.first_plan, item.plan_count),
        .outputs = outputs->buffers().subspan(item.first_plan, item.plan_count),
        .name = item.request.name,
        .use_values = item.request.uses_values};
  };
  if (!batch_) return wire::EncodeResponse(response_of(items_.front()), outputs);

  std::vector<wire::BatchItemView> views;
  views.reserve(items_.size());
  for (const Item& item : items_) views.push_back({item.request.status, response_of(item)});
  return wire::EncodeBatchResponse(views, outputs);
}

}  // namespace adaptpool::server
