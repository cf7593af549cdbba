#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "server/config/flags.h"
#include "server/process.h"
#include "server/server.h"
#include "server/telemetry/log.h"

namespace {

void PrintError(const absl::Status& status) {
  const std::string line = adaptpool::server::EscapeForLog(std::string(status.message()));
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
  const auto running = server::Server::Start(settings);
  if (!running.ok()) {
    if (settings.log_format == server::LogFormat::kJson &&
        server::ShouldLog(server::LogLevel::kError)) {
      server::Log(server::LogLevel::kError, std::string(running.status().message()));
    } else {
      PrintError(running.status());
    }
    return 1;
  }
  server::AwaitStopSignal();
  // One Ctrl-C arrives twice under a wrapper that forwards it, so only a later one ends the wait.
  const auto echo_ends = std::chrono::steady_clock::now() + std::chrono::milliseconds(250);
  (*running)->Drain(
      [&] { return server::TakeInterrupt() && std::chrono::steady_clock::now() > echo_ends; });
  // Nothing is left to flush, and destructors would wait for frozen clients and the web server.
  std::_Exit(0);
}
