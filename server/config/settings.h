#ifndef ADAPTPOOL_SERVER_CONFIG_SETTINGS_H_
#define ADAPTPOOL_SERVER_CONFIG_SETTINGS_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/source_folder.h"
#include "server/config/address.h"
#include "server/config/limits.h"

namespace adaptpool::server {

enum class LogLevel : uint8_t { kDebug, kInfo, kWarning, kError, kOff };
enum class LogFormat : uint8_t { kText, kJson };

struct SettingFile {
  std::string path;
  // The flag or variable that gave the path.
  std::string origin;
};

// Either `cert` and `key` are both set, or nothing is.
struct TlsFiles {
  std::optional<SettingFile> cert;
  std::optional<SettingFile> key;
  std::optional<SettingFile> client_ca;
};

// Each has the name of its flag. docs/server.md describes them.
struct Settings {
  std::vector<Address> listen;
  std::optional<Address> http_listen;
  std::optional<Address> metrics_listen;
  std::optional<Address> health_listen;
  TlsFiles tls;
  SourceFolders sources;

  Limits limits;
  bool no_shared_memory = false;
  int max_connections = 1024;
  std::chrono::milliseconds max_connection_age = std::chrono::minutes(5);  // 0 is for ever.
  std::chrono::milliseconds stall_timeout = std::chrono::seconds(60);
  std::chrono::milliseconds drain_timeout = std::chrono::seconds(30);

  // ADAPTPOOL_* variables that name no setting, to be warned of.
  std::vector<std::string> unknown_variables;

  LogLevel log_level = LogLevel::kInfo;
  LogFormat log_format = LogFormat::kText;
};

// Takes each setting from its flag, else its ADAPTPOOL_* variable, else its default. An error names
// the flag or variable. Unset means that --help or --version was given, and has been answered.
absl::StatusOr<std::optional<Settings>> ReadSettings(int argc, const char* const* argv);

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_CONFIG_SETTINGS_H_
