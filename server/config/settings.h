#ifndef ADAPTPOOL_SERVER_CONFIG_SETTINGS_H_
#define ADAPTPOOL_SERVER_CONFIG_SETTINGS_H_

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "server/admission/admission.h"
#include "server/config/address.h"
#include "server/telemetry/log.h"

namespace adaptpool::server {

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
  std::optional<Address> metrics_listen;
  std::optional<Address> health_listen;
  TlsFiles tls;

  Limits limits;
  int max_connections = 1024;
  std::chrono::milliseconds max_connection_age = std::chrono::minutes(5);  // 0 is for ever.
  std::chrono::milliseconds stall_timeout = std::chrono::seconds(60);
  std::chrono::milliseconds drain_timeout = std::chrono::seconds(30);

  // ADAPTPOOL_* variables that name no setting, to be warned of.
  std::vector<std::string> unknown_variables;

  LogLevel log_level = LogLevel::kInfo;
  LogFormat log_format = LogFormat::kText;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_CONFIG_SETTINGS_H_
