#ifndef ADAPTPOOL_SERVER_SOURCES_SOURCES_H_
#define ADAPTPOOL_SERVER_SOURCES_SOURCES_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "formats/disk_file.h"
#include "formats/source_folder.h"
#include "server/admission/watchdog.h"
#include "server/config/limits.h"

namespace adaptpool::server {

// One folder of --source. Any call to its file system may hang for ever, so the threads that are in
// it, and the budget that their jobs hold, have a bound that leaves room for all other calls. Safe
// across threads.
class Source {
 public:
  // One thread's leave to use the source.
  class Place {
   public:
    // Only for Enter, which has counted it.
    explicit Place(Source& source) : source_(source) {}
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;
    ~Place();

    Source& source() const { return source_; }

    // Says that the thread's call now holds this much of the budget. UNAVAILABLE if the others in
    // the source already hold its share.
    absl::Status Hold(int64_t bytes);

    // `name` is NAME/path. Whatever is no regular file beneath the folder gets one NOT_FOUND.
    absl::StatusOr<std::unique_ptr<DiskFile>> Open(const std::string& name) const;

   private:
    Source& source_;
    int64_t bytes_ = 0;
  };

  // It shares half of the places and of the budget with the others of `count` sources.
  Source(std::string name, std::string folder, const Limits& limits, int count);

  // UNAVAILABLE if it has no place left.
  absl::StatusOr<std::unique_ptr<Place>> Enter();

  // Whether the system can open files beneath the folder.
  absl::Status Check() const;

 private:
  // Gives a descriptor, or else -1 and errno.
  int OpenBeneath(const std::string& path) const;
  absl::Status BusyError(const std::string& reason) const;

  const std::string name_;
  const std::string folder_;
  const int max_threads_;
  const int64_t max_bytes_;
  std::atomic<int> threads_ = 0;
  std::atomic<int64_t> bytes_ = 0;
};

// All of a server's sources. Safe across threads.
class Sources {
 public:
  Sources(const SourceFolders& folders, const Limits& limits,
          std::chrono::milliseconds stall_timeout);

  absl::Status Check() const;
  std::vector<std::string> names() const;

  // The source in which the file NAME/path would lie, or NOT_FOUND.
  absl::StatusOr<Source*> Find(const std::string& name);

  // For the threads that read: how long one call to a file system may take, and who looks.
  std::chrono::milliseconds stall_timeout() const { return stall_timeout_; }
  Watchdog& watchdog() { return watchdog_; }

 private:
  std::map<std::string, Source> sources_;
  const std::chrono::milliseconds stall_timeout_;
  Watchdog watchdog_{stall_timeout_};
};

inline absl::Status SourceStalledError() {
  return absl::DeadlineExceededError(
      "the source stalled: its file system did not answer within --stall-timeout");
}

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_SOURCES_SOURCES_H_
