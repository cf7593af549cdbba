// All that the command prints. Paths, members' names and a server's words are other people's text,
// so each line has its control characters escaped.

#ifndef ADAPTPOOL_CLIENT_CLI_CONSOLE_H_
#define ADAPTPOOL_CLIENT_CLI_CONSOLE_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"

namespace adaptpool::cli {

enum ExitStatus : int { kExitDone = 0, kExitFailed = 1, kExitUsage = 2 };

// `text` with \xNN for each byte that is not valid UTF-8, or that belongs to a character which
// controls a terminal or reorders a line.
std::string Printable(const std::string& text);

// Opens /dev/null in the place of a closed stdin, stdout or stderr. Otherwise an output file could
// get that descriptor, and with it the messages.
void ReserveStandardStreams();

// One line on stdout.
void PrintResult(const std::string& line);

// One line on stderr, after the command's name.
void PrintMessage(const std::string& line);

// Prints the error, and returns `exit_status`.
ExitStatus Fail(ExitStatus exit_status, const absl::Status& error);

// "1 file", "2 files".
std::string Counted(int64_t count, const std::string& noun);

// In decimal units: "12.3 MB".
std::string FormatBytes(double bytes);

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_CONSOLE_H_
