#include "server/telemetry/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <memory>
#include <nlohmann/json.hpp>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace adaptpool::server {
namespace {

struct LogState {
  LogLevel level = LogLevel::kInfo;
  LogFormat format = LogFormat::kText;
  spdlog::logger logger{"adaptpool", std::make_shared<spdlog::sinks::stderr_sink_mt>()};
};

LogState& TheLog() {
  // Never destroyed: gRPC's threads may log while the process exits.
  static auto* const state = new LogState;
  return *state;
}

// In ASCII, with U+FFFD for bytes that are not UTF-8.
std::string JsonString(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

void WriteLine(LogLevel level, std::string_view message, std::span<const LogField> fields) {
  const bool json = TheLog().format == LogFormat::kJson;
  std::string line = json ? "\"message\":" + JsonString(message) : EscapeForLog(message);
  for (const LogField& field : fields) {
    absl::StrAppend(&line, json ? ",\"" : " ", field.key, json ? "\":" : "=");
    if (const auto* text = std::get_if<std::string_view>(&field.value)) {
      line += JsonString(*text);
    } else {
      absl::StrAppend(&line, std::get<int64_t>(field.value));
    }
  }
  constexpr spdlog::level::level_enum kLevels[] = {spdlog::level::debug, spdlog::level::info,
                                                   spdlog::level::warn, spdlog::level::err};
  TheLog().logger.log(kLevels[static_cast<size_t>(level)], spdlog::string_view_t(line));
}

}  // namespace

void ConfigureLog(LogLevel level, LogFormat format) {
  LogState& log = TheLog();
  log.level = level;
  log.format = format;
  log.logger.set_level(spdlog::level::trace);
  log.logger.set_pattern(format == LogFormat::kJson
                             ? R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v})"
                             : "%Y-%m-%dT%H:%M:%S.%eZ %l %v",
                         spdlog::pattern_time_type::utc);
}

bool ShouldLog(LogLevel level) { return level >= TheLog().level; }

void Log(LogLevel level, std::string_view message, std::span<const LogField> fields) {
  if (ShouldLog(level)) WriteLine(level, message, fields);
}

void Announce(std::string_view message) { WriteLine(LogLevel::kInfo, message, {}); }

std::string EscapeForLog(std::string_view text) {
  return absl::StrReplaceAll(absl::Utf8SafeCHexEscape(std::string(text)),
                             {{"\\\"", "\""}, {"\\'", "'"}});
}

}  // namespace adaptpool::server
