#include "tests/support/server_process.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <stdexcept>
#include <string_view>
#include <thread>

namespace adaptpool::test {
namespace {

pid_t Spawn(std::vector<std::string>& arguments, int output_fd) {
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);
  std::vector<char*> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!std::string_view(*variable).starts_with("ADAPTPOOL_")) variables.push_back(*variable);
  }
  variables.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output_fd, STDERR_FILENO);
  pid_t pid = -1;
  const int error = posix_spawn(&pid, argv[0], &actions, nullptr, argv.data(), variables.data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::runtime_error("cannot run " + arguments[0]);
  return pid;
}

// Empty until the log has the whole line.
std::string AnnouncedAddress(const std::string& log) {
  constexpr std::string_view kReady = "listening on ";
  const size_t line = log.find(kReady);
  if (line == std::string::npos) return "";
  const size_t start = line + kReady.size();
  const size_t end = log.find_first_of("\"\n", start);
  return end == std::string::npos ? "" : log.substr(start, end - start);
}

}  // namespace

ServerProcess::ServerProcess(std::vector<std::string> flags) : log_(std::tmpfile()) {
  if (log_ == nullptr) throw std::runtime_error("cannot make a file for the server's log");
  if (std::ranges::count(flags, "--listen") == 0) {
    flags.insert(flags.end(), {"--listen", "127.0.0.1:0"});
  }
  flags.insert(flags.begin(), ADAPTPOOL_SERVER_PROGRAM);
  pid_ = Spawn(flags, fileno(log_));

  // Only a hung server takes this long, however loaded the machine is.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while ((address_ = AnnouncedAddress(Log())).empty()) {
    Reap(WNOHANG);
    if (exit_status_ || std::chrono::steady_clock::now() > deadline) {
      Stop(SIGKILL);
      const std::string log = Log();
      std::fclose(log_);
      throw std::runtime_error("the server did not start:\n" + log);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

ServerProcess::~ServerProcess() {
  Stop(SIGKILL);
  std::fclose(log_);
}

std::string ServerProcess::Log() const {
  std::string text;
  char block[4096];
  // pread leaves alone the file offset that the server shares.
  for (ssize_t size = 0; (size = pread(fileno(log_), block, sizeof block, std::ssize(text))) > 0;) {
    text.append(block, size);
  }
  return text;
}

int ServerProcess::Stop(int signal) {
  if (!exit_status_) kill(pid_, signal);
  while (!exit_status_) Reap(0);
  return *exit_status_;
}

void ServerProcess::Reap(int wait_options) {
  int status = 0;
  if (waitpid(pid_, &status, wait_options) != pid_) return;
  exit_status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace adaptpool::test
