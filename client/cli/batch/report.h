#ifndef ADAPTPOOL_CLIENT_CLI_BATCH_REPORT_H_
#define ADAPTPOOL_CLIENT_CLI_BATCH_REPORT_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cli/batch/batch_files.h"

namespace adaptpool::cli {

// Tells the user how a batch goes: a line per file on stdout, and on stderr failures, notes, a
// summary and, for a terminal, a progress bar. Safe across threads.
class Report {
 public:
  // Prints what discovery found wrong.
  explicit Report(const BatchFiles& files);

  // Counts input bytes as dealt with.
  void Advance(int64_t bytes) { done_bytes_ += bytes; }

  // An input of a joined batch has no line of its own.
  void Pooled(const InputFile& input, const std::string& line,
              const std::vector<std::string>& notes);
  void Note(const std::string& note);
  void Skipped(const InputFile& input);
  void Failed(const InputFile& input, const absl::Status& error);
  // Says why the batch ends early. Only the first reason is printed.
  void Stopped(const std::string& reason);

  // Whether no input has failed, and the batch has not been stopped.
  bool AllIsWell();
  // Ends a joined batch, with the line of its outputs or why there are none.
  void Joined(const absl::StatusOr<std::string>& line);

  void DrawProgress();

  // Returns whether every input was pooled or skipped.
  bool Summarize();

 private:
  double ElapsedSeconds() const;
  void EraseProgress();

  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  const bool on_terminal_;
  const bool lists_files_;
  const int64_t total_files_;
  const int64_t passed_over_;
  std::atomic<int64_t> done_bytes_ = 0;

  std::mutex mutex_;
  int64_t total_bytes_ = 0;  // Less those of skipped files, which would distort the rate.
  int64_t pooled_ = 0;
  int64_t pooled_bytes_ = 0;
  int64_t skipped_ = 0;
  int64_t failed_ = 0;
  bool stopped_ = false;
  bool unjoined_;  // Whether a joined batch's outputs are still to come.
  bool progress_drawn_ = false;
  std::set<std::string> notes_shown_;
};

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_BATCH_REPORT_H_
