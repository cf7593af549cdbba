#include "tests/support/certificates.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <system_error>

namespace adaptpool::test {
namespace {

struct CertificateFolder {
  CertificateFolder() {
    std::string script = ADAPTPOOL_CERTIFICATE_SCRIPT;
    char* const argv[] = {script.data(), mkdtemp(path.data()), nullptr};
    pid_t pid = -1;
    int status = -1;
    if (posix_spawn(&pid, argv[0], nullptr, nullptr, argv, environ) == 0) waitpid(pid, &status, 0);
    if (status != 0) throw std::runtime_error(script + " failed");
  }

  ~CertificateFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::string path = std::filesystem::temp_directory_path() / "adaptpool-certificates-XXXXXX";
};

}  // namespace

std::string CertificatePath(const std::string& file_name) {
  static const CertificateFolder folder;
  return folder.path + "/" + file_name;
}

}  // namespace adaptpool::test
