#include "client/cli/console.h"

#include <fcntl.h>
#include <unistd.h>

#include <bit>
#include <cstdio>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace adaptpool::cli {
namespace {

bool IsPrintable(char32_t code) {
  const auto within = [code](char32_t first, char32_t last) {
    return code >= first && code <= last;
  };
  const bool control = code < 0x20 || within(0x7f, 0x9f);
  const bool layout = within(0x2028, 0x202e) || within(0x2066, 0x2069);
  return !control && !layout && !within(0xd800, 0xdfff) && code <= 0x10ffff;
}

// The bytes of the printable character that `text` starts with, or 0.
int PrintableLength(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const int length = std::countl_one(lead);
  if (length == 0) return IsPrintable(lead) ? 1 : 0;
  if (length == 1 || length > 4 || length > std::ssize(text)) return 0;
  char32_t code = lead & (0x7f >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = (code << 6) | (next & 0x3f);
  }
  constexpr char32_t kLeastOfLength[] = {0, 0, 0x80, 0x800, 0x10000};
  return code >= kLeastOfLength[length] && IsPrintable(code) ? length : 0;
}

void PrintLine(std::FILE* stream, const std::string& line) {
  std::fputs((Printable(line) + '\n').c_str(), stream);
  std::fflush(stream);
}

}  // namespace

std::string Printable(const std::string& text) {
  std::string printable;
  for (std::string_view rest = text; !rest.empty();) {
    if (const int length = PrintableLength(rest); length > 0) {
      printable += rest.substr(0, length);
      rest.remove_prefix(length);
    } else {
      absl::StrAppendFormat(&printable, "\\x%02x", static_cast<unsigned char>(rest.front()));
      rest.remove_prefix(1);
    }
  }
  return printable;
}

void ReserveStandardStreams() {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

void PrintResult(const std::string& line) { PrintLine(stdout, line); }

void PrintMessage(const std::string& line) { PrintLine(stderr, "adaptpool: " + line); }

ExitStatus Fail(ExitStatus exit_status, const absl::Status& error) {
  PrintMessage(std::string(error.message()));
  return exit_status;
}

std::string Counted(int64_t count, const std::string& noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string FormatBytes(double bytes) {
  if (bytes < 1000) return absl::StrFormat("%.0f B", bytes);
  for (const char* unit : {"kB", "MB", "GB"}) {
    bytes /= 1000;
    if (bytes < 999.95) return absl::StrFormat("%.1f %s", bytes, unit);
  }
  return absl::StrFormat("%.1f TB", bytes / 1000);
}

}  // namespace adaptpool::cli
