// Call::ReadFiles.

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <optional>
#include <system_error>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "adaptpool/buffer.h"
#include "adaptpool/status_macros.h"
#include "server/jobs/call.h"
#include "server/sources/source_file.h"

namespace adaptpool::server {

// Reads one call's files on a thread of its own: first every header, so that the job is planned and
// reserved as a whole, and then each file's elements. It pools each chunk itself, while that is in
// its cache. For long work it takes a turn on the work queues, but it never reads during one.
//
// It keeps its call alive only during those steps. So a call that ends gives back its place and its
// budget even while this thread hangs, which then holds only its buffers and its place in the
// source.
class Call::FileReader final : public Watchdog::Watched, private SourceFile::Owner {
 public:
  FileReader(Call& call, Job& job, SizeClass planning, FileSteps steps)
      : call_(call.weak_from_this()),
        backend_(call.backend_),
        job_(job),
        planning_(planning),
        steps_(std::move(steps)),
        held_bytes_(call.record_.received_bytes) {}

  static absl::Status Start(Call& call, const std::shared_ptr<FileReader>& self) {
    for (const auto& [item, file] : self->job_.files()) {
      const absl::StatusOr<Source*> source = self->backend_.sources.Find(file.name);
      if (source.ok()) {
        self->inputs_.push_back({item, file, *source});
      } else {
        self->job_.Fail(item, About(file, source.status()));
      }
    }
    // An archive is then opened once for all its members, in whatever order they were asked for.
    std::ranges::sort(self->inputs_, {},
                      [](const Input& input) { return std::tie(input.file.name, input.item); });
    if (self->inputs_.empty()) {
      ADAPTPOOL_RETURN_IF_ERROR(self->steps_.reserve());
      self->Finish(call);
      return absl::OkStatus();
    }
    ADAPTPOOL_RETURN_IF_ERROR(self->Enter(*self->inputs_.front().source));
    try {
      std::thread([self] { Run(self); }).detach();
    } catch (const std::system_error&) {
      return absl::UnavailableError("the server is busy: it cannot start a thread; retry");
    }
    return absl::OkStatus();
  }

 private:
  using Clock = Watchdog::Clock;

  struct Input {
    size_t item;
    File file;
    Source* source;
    std::optional<PathStatus> planned = std::nullopt;  // The file whose header gave the plans.
    TensorInfo info = {};
  };

  static absl::Status About(const File& file, const absl::Status& status) {
    // To a caller, damage is a state of the file, and no loss of data in the server.
    const absl::StatusCode code =
        absl::IsDataLoss(status) ? absl::StatusCode::kFailedPrecondition : status.code();
    return {code, absl::StrCat("file ", Quoted(file.name),
                               file.member.empty() ? "" : ", member " + Quoted(file.member), ": ",
                               status.message())};
  }

  static void Run(const std::shared_ptr<FileReader>& self) {
    pthread_setname_np(pthread_self(), "adaptpool-read");
    Watchdog& watchdog = self->backend_.sources.watchdog();
    watchdog.Watch(self);
    const absl::Status status = self->ReadAll();
    // Before the client can learn of the end, so that its next call finds the place free.
    self->CloseFile();
    self->place_.reset();
    watchdog.Forget(self.get());
    if (const std::shared_ptr<Call> call = self->call_.lock()) {
      status.ok() ? self->Finish(*call) : call->End(status);
    }
  }

  void Finish(Call& call) { call.Schedule(SizeClassOf(job_.work()), std::move(steps_.finish)); }

  // An error is the whole call's.
  absl::Status ReadAll() {
    for (Input& input : inputs_) ADAPTPOOL_RETURN_IF_ERROR(Settle(input, Plan(input)));
    ADAPTPOOL_RETURN_IF_ERROR(Step(SizeClass::kInline, [this] { return Reserve(); }));
    ADAPTPOOL_ASSIGN_OR_RETURN(Buffer chunk, Buffer::Allocate(chunk_bytes_));
    for (const Input& input : inputs_) {
      if (input.planned) ADAPTPOOL_RETURN_IF_ERROR(Settle(input, Pool(input, chunk.span())));
    }
    return absl::OkStatus();
  }

  absl::Status Reserve() {
    // The job's share takes the place of the header's, since it may need all of the budget.
    header_reservation_ = {};
    job_.SetReaderBytes(header_bytes_ + reading_bytes_);
    ADAPTPOOL_RETURN_IF_ERROR(steps_.reserve());
    has_reserved_ = true;
    held_bytes_ = job_.reserved_bytes();
    return place_->Hold(held_bytes_);
  }

  // A file fails alone, unless the server is busy. A call that has ended takes no further step.
  absl::Status Settle(const Input& input, const absl::Status& status) {
    if (status.ok() || absl::IsUnavailable(status)) return status;
    return Step(SizeClass::kInline, [&] {
      job_.Fail(input.item, About(input.file, status));
      return absl::OkStatus();
    });
  }

  absl::Status Plan(Input& input) {
    ADAPTPOOL_RETURN_IF_ERROR(OpenFile(input));
    const absl::StatusOr<const Member*> found = file_->Find(input.file);
    if (!found.ok()) return OrChanged(file_->opened(), found.status());
    const Member& member = **found;
    const int64_t reading_bytes = SourceFile::MemoryToRead(member);
    if (member.fortran_order) {
      ADAPTPOOL_RETURN_IF_ERROR(CheckFits(reading_bytes, "undoing its Fortran order"));
    }
    input.info = {*member.dtype, member.shape};
    ADAPTPOOL_RETURN_IF_ERROR(
        Step(planning_, [&] { return job_.PlanFile(input.item, input.info); }));
    input.planned = file_->opened();
    reading_bytes_ = std::max(reading_bytes_, reading_bytes);
    chunk_bytes_ = std::max(chunk_bytes_, std::min(member.data->size(), kChunkBytes));
    return absl::OkStatus();
  }

  absl::Status Pool(const Input& input, std::span<std::byte> buffer) {
    ADAPTPOOL_RETURN_IF_ERROR(OpenFile(input));
    ADAPTPOOL_RETURN_IF_ERROR(SourceFile::CheckSame(*input.planned, file_->opened()));
    return OrChanged(*input.planned, PoolChunks(input, buffer));
  }

  absl::Status PoolChunks(const Input& input, std::span<std::byte> buffer) {
    ADAPTPOOL_ASSIGN_OR_RETURN(const Member* member, file_->Find(input.file));
    // Some file systems keep times too coarse to show a change.
    if (input.info != TensorInfo{*member->dtype, member->shape}) return FileChangedError();
    ADAPTPOOL_ASSIGN_OR_RETURN(const std::unique_ptr<ByteSource> elements,
                               SourceFile::Elements(*member));
    int64_t offset = 0;
    do {
      const std::span chunk = buffer.first(std::min(elements->size() - offset, chunk_bytes_));
      ADAPTPOOL_RETURN_IF_ERROR(elements->Read(offset, chunk));
      const std::shared_ptr<Call> call = call_.lock();
      if (call == nullptr) return absl::CancelledError();
      // A short step costs less than the read, which took no turn, and less than waiting for one.
      SizeClass size_class = SizeClassOf(job_.WorkOfStep(std::ssize(chunk), input.item));
      if (size_class == SizeClass::kShort) size_class = SizeClass::kInline;
      ADAPTPOOL_RETURN_IF_ERROR(
          Step(size_class, [&] { return job_.PoolChunk(input.item, offset, chunk); }));
      offset += std::ssize(chunk);
    } while (offset < elements->size());
    return absl::OkStatus();
  }

  // A change spoils a result, and is the cause of any error that came with it.
  absl::Status OrChanged(const PathStatus& then, const absl::Status& status) {
    ADAPTPOOL_RETURN_IF_ERROR(file_->CheckUnchangedSince(then));
    return status;
  }

  // One file is open at a time, however long the batch. The members of an archive share it.
  absl::Status OpenFile(const Input& input) {
    if (file_ && file_->name() == input.file.name) return absl::OkStatus();
    CloseFile();
    ADAPTPOOL_RETURN_IF_ERROR(Enter(*input.source));
    SourceFile::Owner& owner = *this;
    absl::Status status = file_.emplace(owner).Open(*place_, input.file.name);
    if (!status.ok()) CloseFile();
    return status;
  }

  void CloseFile() {
    file_.reset();
    header_reservation_ = {};
  }

  // The thread counts in the one source in which it may hang.
  absl::Status Enter(Source& source) {
    if (place_ && &place_->source() == &source) return absl::OkStatus();
    ADAPTPOOL_ASSIGN_OR_RETURN(place_, source.Enter());
    return place_->Hold(held_bytes_);
  }

  // `job_` and `steps_` may be used only while the call is alive, as it is in here.
  absl::Status Step(SizeClass size_class, absl::FunctionRef<absl::Status()> step) {
    const std::shared_ptr<Call> call = call_.lock();
    return call ? call->RunHere(size_class, step) : absl::CancelledError();
  }

  absl::Status CheckFits(int64_t bytes, const char* purpose) const {
    const int64_t budget = backend_.admission.limits().memory_budget;
    if (bytes <= budget) return absl::OkStatus();
    return absl::ResourceExhaustedError(absl::StrCat(purpose, " takes ", bytes,
                                                     " bytes, but --memory-budget is ",
                                                     FormatSize(budget), "; send it as a tensor"));
  }

  absl::Status Await(absl::FunctionRef<absl::Status()> system_call) override {
    if (call_.expired()) return absl::CancelledError();
    stalls_at_ = Clock::now() + backend_.sources.stall_timeout();
    absl::Status status = system_call();
    stalls_at_ = Clock::time_point::max();
    return status;
  }

  absl::Status AllowMemory(int64_t bytes) override {
    if (bytes > Admission::kSmallJobBytes) {
      ADAPTPOOL_RETURN_IF_ERROR(CheckFits(bytes, "its list of members"));
      if (!has_reserved_) {
        ADAPTPOOL_ASSIGN_OR_RETURN(header_reservation_, backend_.admission.Reserve(bytes));
      }
    }
    header_bytes_ = std::max(header_bytes_, bytes);
    return absl::OkStatus();
  }

  void CheckForStall(Clock::time_point now) override {
    if (now < stalls_at_.load()) return;
    if (const std::shared_ptr<Call> call = call_.lock()) call->Cancel(SourceStalledError());
  }

  const std::weak_ptr<Call> call_;
  Backend& backend_;
  Job& job_;
  const SizeClass planning_;
  FileSteps steps_;
  std::vector<Input> inputs_;
  std::atomic<Clock::time_point> stalls_at_ = Clock::time_point::max();

  // The most that any one file needs.
  int64_t header_bytes_ = 0;
  int64_t reading_bytes_ = 0;
  int64_t chunk_bytes_ = 0;

  Lease header_reservation_;  // For the open file, until the job has reserved.
  bool has_reserved_ = false;
  int64_t held_bytes_;  // Of the budget: the request's, and then the job's.

  std::unique_ptr<Source::Place> place_;
  std::optional<SourceFile> file_;
};

absl::Status Call::ReadFiles(Job& job, SizeClass planning, FileSteps steps) {
  return FileReader::Start(*this,
                           std::make_shared<FileReader>(*this, job, planning, std::move(steps)));
}

}  // namespace adaptpool::server
