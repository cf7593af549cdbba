#include "client/cli/batch/run_batch.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <functional>
#include <optional>
#include <thread>
#include <vector>

#include "adaptpool/buffer.h"
#include "client/cli/batch/joined_output.h"
#include "client/cli/batch/report.h"
#include "client/cli/batch/worker.h"
#include "client/cli/disk/file.h"
#include "client/cli/disk/output_file.h"

namespace adaptpool::cli {
namespace {

// Wakes the main thread with one byte: a signal's number, or kWorkerEnded. It is never closed.
std::array<int, 2> event_pipe;
constexpr int kWorkerEnded = 0;
constexpr int kNoEvent = -1;

// Safe in a signal handler.
void PostEvent(int event) {
  const int saved = errno;
  const auto byte = static_cast<unsigned char>(event);
  [[maybe_unused]] const ssize_t written = write(event_pipe[1], &byte, 1);
  errno = saved;
}

int AwaitEvent(int milliseconds) {
  pollfd readable = {event_pipe[0], POLLIN, 0};
  unsigned char byte = 0;
  if (poll(&readable, 1, milliseconds) != 1 || read(event_pipe[0], &byte, 1) != 1) return kNoEvent;
  return byte;
}

void CatchSignals() {
  struct sigaction action = {};
  action.sa_handler = PostEvent;
  // A second Ctrl-C ends the process even if the first is stuck on a dead disk.
  action.sa_flags = static_cast<int>(SA_RESTART | SA_RESETHAND);
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  const bool under_nohup = std::signal(SIGHUP, SIG_IGN) == SIG_IGN;
  if (!under_nohup) sigaction(SIGHUP, &action, nullptr);
  // A closed stdout must not end the batch, and a file size limit is one file's failure.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

[[noreturn]] void EndBySignal(int signal_number, Report& report) {
  OutputFile::AbandonAll();
  report.Stopped("interrupted");
  report.Summarize();
  // A shell stops its loop only if the command died of the signal. As PID 1 it cannot.
  std::raise(signal_number);
  std::_Exit(128 + signal_number);
}

// This thread stays free for the progress bar and for signals.
void RunOnThreads(size_t count, Report& report, const std::function<void()>& work) {
  std::vector<std::jthread> workers(count);
  for (std::jthread& worker : workers) {
    worker = std::jthread([&work] {
      work();
      PostEvent(kWorkerEnded);
    });
  }
  for (size_t running = count; running > 0;) {
    report.DrawProgress();
    const int event = AwaitEvent(100);
    if (event == kWorkerEnded) {
      --running;
    } else if (event != kNoEvent) {
      EndBySignal(event, report);
    }
  }
}

}  // namespace

ExitStatus RunBatch(const BatchFiles& files, const PoolSettings& settings, Backend& backend) {
  if (!std::ranges::all_of(files.jobs, &FileJob::done)) {
    if (!files.writable.ok()) return Fail(kExitFailed, files.writable);
    if (const absl::Status status = backend.Connect().status(); !status.ok()) {
      return Fail(kExitFailed, status);
    }
  }
  if (pipe(event_pipe.data()) != 0) return Fail(kExitFailed, SystemError("make a pipe", errno));
  CatchSignals();
  Buffer::SetCacheLimit(int64_t{48} << 20);

  Report report(files);
  for (const std::string& folder : files.output_folders) OutputFile::RemoveAbandoned(folder);
  std::optional<JoinedOutput> joined;
  if (files.joined && !files.jobs.front().done) joined.emplace(files, settings, report);
  Batch batch{files, settings, backend, report, joined ? &*joined : nullptr};
  RunOnThreads(std::min<size_t>(backend.workers(), files.inputs.size()), report,
               [&] { WorkOn(batch); });
  if (joined) {
    RunOnThreads(1, report, [&] {
      report.Joined(report.AllIsWell() ? joined->Publish()
                                       : absl::AbortedError("nothing was written"));
    });
  }
  return report.Summarize() ? kExitDone : kExitFailed;
}

}  // namespace adaptpool::cli
