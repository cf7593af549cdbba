#include "client/cli/batch/report.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/console.h"

namespace adaptpool::cli {
namespace {

int TerminalColumns() {
  winsize size = {};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string FormatTimeLeft(double seconds) {
  if (!(seconds < 360000)) return "--:--";  // Also before there is a rate.
  const int whole = static_cast<int>(std::ceil(seconds));
  if (whole < 3600) return absl::StrFormat("%d:%02d", whole / 60, whole % 60);
  return absl::StrFormat("%d:%02d:%02d", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace

Report::Report(const BatchFiles& files)
    : on_terminal_(isatty(STDERR_FILENO) != 0),
      // Thousands of lines would push failures off the screen.
      lists_files_(!files.joined &&
                   (!on_terminal_ || isatty(STDOUT_FILENO) == 0 || files.inputs.size() <= 20)),
      total_files_(std::ssize(files.inputs) + std::ssize(files.failures)),
      passed_over_(files.passed_over),
      failed_(std::ssize(files.failures)),
      unjoined_(files.joined && !files.jobs.front().done) {
  for (const InputFile& input : files.inputs) total_bytes_ += input.size;
  for (const std::string& note : files.notes) PrintMessage("note: " + note);
  for (const absl::Status& failure : files.failures) Fail(kExitFailed, failure);
}

void Report::Pooled(const InputFile& input, const std::string& line,
                    const std::vector<std::string>& notes) {
  const std::scoped_lock lock(mutex_);
  ++pooled_;
  pooled_bytes_ += input.size;
  for (const std::string& note : notes) {
    // The files of a batch tend to be alike, and a terminal is told each thing once.
    if (on_terminal_ && !notes_shown_.insert(note).second) continue;
    EraseProgress();
    PrintMessage(absl::StrCat("note: ", input.path, ": ", note));
  }
  if (!lists_files_) return;
  if (progress_drawn_ && isatty(STDOUT_FILENO) != 0) EraseProgress();
  PrintResult(line);
}

void Report::Note(const std::string& note) {
  const std::scoped_lock lock(mutex_);
  EraseProgress();
  PrintMessage("note: " + note);
}

void Report::Skipped(const InputFile& input) {
  const std::scoped_lock lock(mutex_);
  ++skipped_;
  total_bytes_ -= input.size;
}

void Report::Failed(const InputFile& input, const absl::Status& error) {
  const std::scoped_lock lock(mutex_);
  ++failed_;
  EraseProgress();
  Fail(kExitFailed, InContext(input.path, error));
}

void Report::Stopped(const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(stopped_, true)) return;
  EraseProgress();
  PrintMessage(reason);
}

bool Report::AllIsWell() {
  const std::scoped_lock lock(mutex_);
  return failed_ == 0 && !stopped_;
}

void Report::Joined(const absl::StatusOr<std::string>& line) {
  const std::scoped_lock lock(mutex_);
  EraseProgress();
  unjoined_ = !line.ok();
  if (line.ok()) {
    PrintResult(*line);
  } else {
    Fail(kExitFailed, line.status());
  }
}

void Report::DrawProgress() {
  if (!on_terminal_) return;
  const std::scoped_lock lock(mutex_);
  const auto done = static_cast<double>(done_bytes_.load());
  const auto total = static_cast<double>(std::max<int64_t>(total_bytes_, 1));
  const double rate = done / ElapsedSeconds();
  const std::string figures =
      absl::StrFormat(" %3.0f%%  %d/%d files  %s/s  %s left", std::floor(100 * done / total),
                      pooled_ + skipped_ + failed_, total_files_, FormatBytes(rate),
                      FormatTimeLeft((total - done) / rate));
  // A line that reaches the last column would wrap.
  const int columns = TerminalColumns() - 1;
  const int width = std::clamp(columns - static_cast<int>(figures.size()) - 2, 0, 30);
  std::string bar(static_cast<size_t>(width * done / total), '#');
  bar.resize(width, '-');
  const std::string line = absl::StrCat("[", bar, "]", figures).substr(0, columns);
  std::fputs(absl::StrCat("\r", line, "\x1b[K").c_str(), stderr);
  progress_drawn_ = true;
}

bool Report::Summarize() {
  const std::scoped_lock lock(mutex_);
  EraseProgress();
  if (unjoined_) return false;  // What was pooled is gone, and cannot be resumed.
  // One file's failure has been said, and a summary would only bury it.
  if (total_files_ == 1 && failed_ == 1) return false;
  const double seconds = ElapsedSeconds();
  const auto bytes = static_cast<double>(pooled_bytes_);
  std::string summary = absl::StrFormat("pooled %s (%s) in %.2f s, %s/s", Counted(pooled_, "file"),
                                        FormatBytes(bytes), seconds, FormatBytes(bytes / seconds));
  const int64_t not_done = total_files_ - pooled_ - skipped_ - failed_;
  if (failed_ > 0) absl::StrAppend(&summary, "; ", failed_, " failed");
  if (skipped_ > 0) absl::StrAppend(&summary, "; ", skipped_, " skipped as done before");
  if (passed_over_ > 0) {
    absl::StrAppend(&summary, "; ", Counted(passed_over_, "other file"), " passed over");
  }
  if (not_done > 0)
    absl::StrAppend(&summary, "; ", not_done, " left for --skip-existing to resume");
  PrintMessage(summary);
  return failed_ == 0 && not_done == 0;
}

double Report::ElapsedSeconds() const {
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
  return std::max(elapsed.count(), 1e-6);
}

void Report::EraseProgress() {
  if (std::exchange(progress_drawn_, false)) std::fputs("\r\x1b[K", stderr);
}

}  // namespace adaptpool::cli
