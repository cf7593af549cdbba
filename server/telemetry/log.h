#ifndef ADAPTPOOL_SERVER_TELEMETRY_LOG_H_
#define ADAPTPOOL_SERVER_TELEMETRY_LOG_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "server/config/settings.h"

namespace adaptpool::server {

struct LogField {
  const char* key;
  std::variant<std::string_view, int64_t> value;
};

// Call it before any thread starts. Logging is then safe across threads.
void ConfigureLog(LogLevel level, LogFormat format);

bool ShouldLog(LogLevel level);

// Writes one line to stderr. The message and the fields may hold any bytes.
void Log(LogLevel level, std::string_view message, std::span<const LogField> fields = {});

// A line of level info that is written at every level, because scripts wait for it.
void Announce(std::string_view message);

// Escapes control characters as C does, so that the text stays on one line.
std::string EscapeForLog(std::string_view text);

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_TELEMETRY_LOG_H_
