#include <cstdio>
#include <string>

#include "server/config/settings.h"
#include "server/process.h"
#include "server/server.h"
#include "server/telemetry/log.h"

namespace {

void PrintError(const absl::Status& status) {
  const std::string line = adaptpool::server::EscapeForLog(status.message());
  std::fprintf(stderr, "adaptpool-server: %s\n", line.c_str());
}

}  // namespace

int main(int argc, char** argv) {
  namespace server = adaptpool::server;

  const auto parsed = server::ReadSettings(argc, argv);
  if (!parsed.ok()) {
    PrintError(parsed.status());
    return 2;
  }
  if (!parsed->has_value()) return 0;
  const server::Settings& settings = **parsed;

  server::ConfigureLog(settings.log_level, settings.log_format);
  server::PrepareProcess(settings.limits);
  const absl::Status failure = server::RunServer(settings);
  if (settings.log_format == server::LogFormat::kJson &&
      server::ShouldLog(server::LogLevel::kError)) {
    server::Log(server::LogLevel::kError, failure.message());
  } else {
    PrintError(failure);
  }
  return 1;
}
