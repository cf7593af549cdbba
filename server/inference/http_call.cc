#include "server/inference/http_call.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "core/base/arithmetic.h"
#include "server/inference/codec/json_messages.h"
#include "server/telemetry/trace_context.h"

namespace adaptpool::server {
namespace {

// Reading or writing a byte of JSON takes about as long as pooling this many elements.
constexpr int64_t kWorkPerJsonByte = 8;

// A connection's own thread never pools, or each would keep the engine's scratch.
SizeClass QueuedClassOf(int64_t work) { return std::max(SizeClassOf(work), SizeClass::kShort); }

int HttpCodeOf(const absl::Status& error) {
  switch (error.code()) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kCancelled:  // Only a client that has closed half its side reads it.
      return 400;
    case absl::StatusCode::kNotFound:
      return 404;
    case absl::StatusCode::kDeadlineExceeded:
      return error == TimeoutError() || error == SourceStalledError() ? 504 : 408;
    case absl::StatusCode::kFailedPrecondition:
      return 409;
    case absl::StatusCode::kResourceExhausted:
      return 413;
    case absl::StatusCode::kUnimplemented:
      return 415;
    case absl::StatusCode::kOutOfRange:
      return 431;
    case absl::StatusCode::kUnavailable:
      return 503;
    default:
      return 500;
  }
}

// Its connection's thread reads the body, waits for the steps on the work queues, and replies.
class HttpCall final : public Call {
 public:
  explicit HttpCall(Backend& backend)
      : Call(Method::kHttpInfer, backend, Clock::time_point::max()) {}

  void Serve(HttpExchange& exchange, const absl::StatusOr<Model>& model) {
    IdentifyHttpCaller(exchange, record());
    if (const absl::Status status = Start(exchange, model); !status.ok()) End(status);
    const absl::Status status = AwaitReply(exchange.stream());
    const HttpReply reply = status.ok() ? std::move(*reply_) : ErrorReply(status);
    record().sent_bytes = reply.body_bytes();
    if (!status.ok()) return exchange.Send(reply).IgnoreError();

    // Holds the reply's share of the budget until it has been written.
    const std::unique_ptr<Job> job = std::move(job_);
    // As over gRPC, a client that has its small reply finds its place free.
    if (reply.body_bytes() <= Admission::kSmallJobBytes) End(absl::OkStatus());
    End(exchange.Send(reply, job->reserved_bytes()));
  }

 private:
  using Clock = CallRecord::Clock;

  absl::Status Start(HttpExchange& exchange, const absl::StatusOr<Model>& model) {
    ADAPTPOOL_RETURN_IF_ERROR(Open());
    ADAPTPOOL_ASSIGN_OR_RETURN(request_.model, model);
    ADAPTPOOL_ASSIGN_OR_RETURN(RequestBody body, exchange.ReadBody());
    record().received_bytes = static_cast<int64_t>(body.size);
    ADAPTPOOL_RETURN_IF_ERROR(Admit());
    body_ = std::move(body);
    size_t json_bytes = body_.size;
    if (const std::string length = exchange.head()->header("inference-header-content-length");
        !length.empty() && (!absl::SimpleAtoi(length, &json_bytes) || json_bytes > body_.size)) {
      return absl::InvalidArgumentError(absl::StrCat("Inference-Header-Content-Length is ", length,
                                                     ", but the body has ", body_.size, " bytes"));
    }
    const SizeClass decoding = QueuedClassOf(static_cast<int64_t>(json_bytes) * kWorkPerJsonByte);
    Schedule(decoding, [this, decoding, json_bytes] {
      ADAPTPOOL_RETURN_IF_ERROR(DropInputsAtError(Decode(json_bytes)));
      const auto reserve = [this] { return DropInputsAtError(Reserve()); };
      if (job_->has_files()) {
        return ReadFiles(*job_, decoding, {reserve, [this] { return Pool(SizeClass::kInline); }});
      }
      ADAPTPOOL_RETURN_IF_ERROR(reserve());
      return Pool(decoding);
    });
    return absl::OkStatus();
  }

  absl::Status Decode(size_t json_bytes) {
    const std::span<const std::byte> body = body_.bytes();
    const absl::Status status =
        DecodeJsonRequest({reinterpret_cast<const char*>(body.data()), json_bytes},
                          body.subspan(json_bytes), request_);
    record().name = request_.id;
    ADAPTPOOL_RETURN_IF_ERROR(status);
    if (request_.options.timeout) {
      const std::scoped_lock lock(mutex());
      deadline_ = record().start + *request_.options.timeout;
      changed_.notify_one();
    }
    return AddToJob(request_, *job_);
  }

  absl::Status Reserve() {
    // The job's share takes the place of the body's, since it may need all of the budget.
    body_.reservation = {};
    return job_->Reserve(std::ssize(body_.memory) + request_.converted_bytes(), body_.upload);
  }

  // The budget may no longer count them, and the client may be slow to take the error.
  absl::Status DropInputsAtError(absl::Status status) {
    if (!status.ok()) DropInputs();
    return status;
  }

  // Ends a step of the class `current`.
  absl::Status Pool(SizeClass current) {
    ADAPTPOOL_RETURN_IF_ERROR(DropInputsAtError(InputStatus(*job_)));
    const SizeClass pooling = QueuedClassOf(internal::SaturatingAdd(job_->work(), EncodingWork()));
    return ContinueIn(pooling, current, [this] { return RunAndEncode(); });
  }

  int64_t EncodingWork() const {
    if (std::ranges::all_of(request_.outputs, &RequestedOutput::binary)) return 0;
    return job_->plans(0).front().cost().output_bytes * kWorkPerJsonByte;
  }

  absl::Status RunAndEncode() {
    const absl::Status status = job_->Run();
    DropInputs();
    ADAPTPOOL_RETURN_IF_ERROR(status);
    HttpReply reply;
    ADAPTPOOL_ASSIGN_OR_RETURN(reply.text, EncodeJsonReply(request_, *job_, run_options()));
    for (const RequestedOutput& output : request_.outputs) {
      if (output.binary) reply.borrowed.push_back(OutputOf(*job_, output).data);
    }
    if (!reply.borrowed.empty()) {
      reply.headers = absl::StrCat(
          "Content-Type: application/octet-stream\r\nInference-Header-Content-Length: ",
          reply.text.size(), "\r\n");
    }
    const std::scoped_lock lock(mutex());
    reply_ = std::move(reply);
    changed_.notify_one();
    return absl::OkStatus();
  }

  void DropInputs() {
    request_.inputs.clear();
    body_ = {};
  }

  // If this is OK, the steps have finished, and `reply_` is set.
  absl::Status AwaitReply(const SocketStream& stream) {
    constexpr std::chrono::milliseconds kHangUpCheck(50);
    std::unique_lock lock(mutex());
    while (!ended() && !reply_) {
      const Clock::time_point until = std::min(deadline_, Clock::now() + kHangUpCheck);
      if (changed_.wait_until(lock, until) == std::cv_status::no_timeout) continue;
      const bool expired = until == deadline_;
      lock.unlock();
      if (expired) Cancel(TimeoutError());
      if (stream.PeerHasClosed()) Cancel();
      lock.lock();
    }
    return record().status;
  }

  void SendStatus(const absl::Status& /*status*/) override { changed_.notify_one(); }

  RequestBody body_;
  InferRequest request_;
  std::unique_ptr<Job> job_ = std::make_unique<Job>(admission(), run_options());

  // The mutex guards these.
  std::condition_variable changed_;
  Clock::time_point deadline_ = Clock::time_point::max();
  std::optional<HttpReply> reply_;
};

}  // namespace

void InferOverHttp(Backend& backend, HttpExchange& exchange, const absl::StatusOr<Model>& model) {
  std::make_shared<HttpCall>(backend)->Serve(exchange, model);
}

HttpReply ErrorReply(const absl::Status& error) {
  HttpReply reply = {.code = HttpCodeOf(error), .text = EncodeJsonError(error)};
  if (absl::IsUnavailable(error)) reply.headers += "Retry-After: 1\r\n";
  return reply;
}

void IdentifyHttpCaller(const HttpExchange& exchange, CallRecord& record) {
  record.peer = exchange.stream().peer();
  if (exchange.head().ok()) record.trace_id = ParseTraceId(exchange.head()->header("traceparent"));
}

}  // namespace adaptpool::server
