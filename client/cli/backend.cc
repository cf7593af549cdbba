#include "client/cli/backend.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "adaptpool/executor.h"
#include "adaptpool/operator.h"
#include "adaptpool/status_macros.h"
#include "adaptpool/stream.h"
#include "adaptpool/version.h"
#include "client/cli/disk/file.h"
#include "formats/bytes.h"
#include "proto/codec/request.h"

namespace adaptpool::cli {
namespace {

class EmbeddedBackend final : public Backend {
 public:
  explicit EmbeddedBackend(int threads) : executor_(MakeThreadPool(threads)), threads_(threads) {}

  absl::StatusOr<EngineInfo> Connect() override {
    return EngineInfo{executor_->concurrency(), SimdTarget()};
  }

  // Each worker holds a few MiB, and by this many the file system is the limit.
  int workers() const override { return std::min(threads_, 16); }
  // A tensor is pooled as soon as it is read, while it is in cache.
  int64_t batch_bytes() const override { return 0; }

  absl::StatusOr<PreparedCall> Prepare(const TensorInfo& input,
                                       std::span<const Spec> specs) override {
    ADAPTPOOL_ASSIGN_OR_RETURN(const Operator op, Operator::Create(input, specs));
    const auto run = [this, op](std::span<const std::byte> data) -> BatchOutcome {
      ADAPTPOOL_ASSIGN_OR_RETURN(std::vector<Result> results, AllocateResults(op.plans()));
      ADAPTPOOL_RETURN_IF_ERROR(op.Run(data, BuffersOf(results), {.executor = executor_.get()}));
      return results;
    };
    return PreparedCall{run, op.Describe()};
  }

  BatchOutcome PoolFrom(const TensorSource& input, std::span<const Spec> specs,
                        const std::string& /*name*/) override {
    ADAPTPOOL_ASSIGN_OR_RETURN(const std::vector<Plan> plans, CreatePlans(input.info, specs));
    ADAPTPOOL_ASSIGN_OR_RETURN(std::vector<Result> results, AllocateResults(plans));
    const std::vector<OutputBuffers> outputs = BuffersOf(results);

    // Once there are several streams, their callers already keep the cores busy.
    const bool alone = streams_++ == 0;
    const absl::Cleanup leave = [this] { --streams_; };
    ADAPTPOOL_ASSIGN_OR_RETURN(
        Stream stream,
        Stream::Create(plans, outputs, {.executor = alone ? executor_.get() : nullptr}));

    const int64_t chunk_bytes = kChunkBytes * (alone ? workers() : 1);
    const int64_t size = stream.remaining();
    ADAPTPOOL_ASSIGN_OR_RETURN(Buffer buffer, Buffer::Allocate(std::min(size, chunk_bytes)));
    for (int64_t offset = 0; offset < size; offset += chunk_bytes) {
      const auto chunk = buffer.span().first(std::min(size - offset, chunk_bytes));
      ADAPTPOOL_RETURN_IF_ERROR(input.read(offset, chunk));
      ADAPTPOOL_RETURN_IF_ERROR(stream.Append(chunk));
    }
    ADAPTPOOL_RETURN_IF_ERROR(stream.Finish());
    return results;
  }

  absl::StatusOr<std::vector<BatchOutcome>> PoolBatch(std::span<const BatchJob> jobs) override {
    std::vector<BatchOutcome> outcomes;
    outcomes.reserve(jobs.size());
    for (const BatchJob& job : jobs) outcomes.push_back(adaptpool::Pool(job.input, job.specs));
    return outcomes;
  }

 private:
  std::unique_ptr<Executor> executor_;
  int threads_;
  std::atomic<int> streams_ = 0;
};

class RemoteBackend final : public Backend {
 public:
  RemoteBackend(Client client, std::chrono::milliseconds retry_for, int threads,
                SourceFolders sources)
      : client_(std::move(client)),
        retry_for_(retry_for),
        threads_(threads),
        sources_(std::move(sources)) {
    for (auto& [name, folder] : sources_) folder = JoinPath(RealPath(folder), "");
  }

  absl::StatusOr<EngineInfo> Connect() override {
    ADAPTPOOL_ASSIGN_OR_RETURN(const ServerInfo info, client_.GetInfo());
    for (const auto& [name, folder] : sources_) {
      if (std::ranges::count(info.sources, name) > 0) continue;
      return absl::NotFoundError(
          absl::StrCat("the server has no source named ", name, "; it has ",
                       info.sources.empty() ? "none" : absl::StrJoin(info.sources, ", ")));
    }
    return EngineInfo{info.limits.threads, info.simd_target};
  }

  // Workers wait for the server much of the time, so more of them than threads keep both busy.
  // With names they hardly do anything else, so even one CPU can keep several replicas busy.
  int workers() const override { return sources_.empty() ? 2 * std::clamp(threads_, 1, 4) : 8; }
  int64_t batch_bytes() const override { return int64_t{2} << 20; }

  // Links are followed here, since a server follows none that is absolute or leaves its folder.
  std::optional<std::string> NameInSource(const std::string& path) override {
    if (sources_.empty()) return std::nullopt;
    const std::optional<PathStatus> status = StatLink(path);
    const std::string real = status && status->regular()
                                 ? JoinPath(RealFolder(FolderOf(path)), BaseName(path))
                                 : RealPath(path);
    for (const auto& [name, folder] : sources_) {
      if (!real.starts_with(folder)) continue;
      std::string in_source = JoinPath(name, real.substr(folder.size()));
      if (wire::IsValidName(in_source)) return in_source;
    }
    return std::nullopt;
  }

  absl::StatusOr<PreparedCall> Prepare(const TensorInfo& input,
                                       std::span<const Spec> specs) override {
    return PreparedCall{[this, input, specs](std::span<const std::byte> data) {
      return Watched(client_.Pool({input, data}, specs));
    }};
  }

  BatchOutcome PoolFrom(const TensorSource& input, std::span<const Spec> specs,
                        const std::string& name) override {
    return Watched(client_.PoolFrom(input, specs, {.name = name}));
  }

  absl::StatusOr<std::vector<BatchOutcome>> PoolBatch(std::span<const BatchJob> jobs) override {
    return Watched(client_.PoolBatch(jobs));
  }

 private:
  using Clock = std::chrono::steady_clock;

  // Not --timeout, which may be too short for any answer.
  static constexpr std::chrono::seconds kHealthTimeout{5};

  // With a timeout shorter than `retry_for`, calls to a server that is gone end by their deadline,
  // as those to a slow one do. A health check tells the two apart.
  template <typename T>
  absl::StatusOr<T> Watched(absl::StatusOr<T> outcome) {
    if (outcome.ok()) {
      NoteAnswer();
    } else if (absl::IsDeadlineExceeded(outcome.status()) && NoteTimeout() >= retry_for_) {
      const absl::Status health = client_.Health({.timeout = kHealthTimeout});
      if (!health.ok()) return absl::UnavailableError(health.message());
      NoteAnswer();
    }
    return outcome;
  }

  std::string RealFolder(const std::string& folder) {
    const std::scoped_lock lock(mutex_);
    return real_folders_.Of(folder);
  }

  void NoteAnswer() {
    const std::scoped_lock lock(mutex_);
    first_timeout_.reset();
  }

  // Returns for how long calls have done nothing but time out.
  std::chrono::milliseconds NoteTimeout() {
    const std::scoped_lock lock(mutex_);
    const Clock::time_point now = Clock::now();
    if (!first_timeout_) first_timeout_ = now;
    return std::chrono::duration_cast<std::chrono::milliseconds>(now - *first_timeout_);
  }

  Client client_;
  std::chrono::milliseconds retry_for_;
  int threads_;
  SourceFolders sources_;  // Real paths that end in a slash.
  std::mutex mutex_;
  RealPaths real_folders_;
  std::optional<Clock::time_point> first_timeout_;  // Since the server last answered.
};

}  // namespace

std::unique_ptr<Backend> MakeEmbeddedBackend(int threads) {
  return std::make_unique<EmbeddedBackend>(threads);
}

std::unique_ptr<Backend> MakeRemoteBackend(Client client, std::chrono::milliseconds retry_for,
                                           int threads, SourceFolders sources) {
  return std::make_unique<RemoteBackend>(std::move(client), retry_for, threads, std::move(sources));
}

}  // namespace adaptpool::cli
