#include "client/cli/flags/value_parsing.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "adaptpool/spec.h"

namespace adaptpool::cli {
namespace {

std::optional<std::vector<int64_t>> ParseList(const std::string& typed, bool allow_none) {
  std::string text(absl::StripAsciiWhitespace(typed));
  if ((text.starts_with('(') && text.ends_with(')')) ||
      (text.starts_with('[') && text.ends_with(']'))) {
    text = text.substr(1, text.size() - 2);
    absl::StripAsciiWhitespace(&text);
    if (text.ends_with(',')) text.pop_back();  // Python's tuple of one.
  }
  absl::StrReplaceAll({{"x", ","}, {"X", ","}, {"\u00d7", ","}}, &text);

  std::vector<std::string> words = absl::StrSplit(text, ',');
  if (words.size() == 1) words = absl::StrSplit(text, ' ', absl::SkipEmpty());
  std::vector<int64_t> numbers;
  for (const std::string& word : words) {
    int64_t number = 0;
    if (allow_none && absl::EqualsIgnoreCase(absl::StripAsciiWhitespace(word), "none")) {
      number = kKeepSize;
    } else if (!absl::SimpleAtoi(word, &number) || number < 0) {
      return std::nullopt;
    }
    numbers.push_back(number);
  }
  if (numbers.empty()) return std::nullopt;
  return numbers;
}

absl::Status BadValue(const char* flag, const std::string& text, const char* expected) {
  return absl::InvalidArgumentError(absl::StrCat(flag, " is '", text, "', but must be ", expected));
}

}  // namespace

absl::StatusOr<std::vector<int64_t>> ParseNumbers(const char* flag, const std::string& text) {
  if (auto numbers = ParseList(text, false)) return *std::move(numbers);
  return BadValue(flag, text, "whole numbers that are not negative, such as 3 or 5,7");
}

absl::StatusOr<std::vector<int64_t>> ParseSizes(const char* flag, const std::string& text) {
  if (auto sizes = ParseList(text, true)) return *std::move(sizes);
  return BadValue(flag, text,
                  "whole numbers that are not negative, or none to keep an axis, such as 5,7 or "
                  "none,7");
}

absl::StatusOr<std::chrono::milliseconds> ParseDuration(const char* flag, const std::string& text) {
  absl::Duration duration;
  const bool parsed =
      absl::ParseDuration(text, &duration) || absl::ParseDuration(text + "s", &duration);
  if (!parsed || duration < absl::ZeroDuration() || duration > absl::Hours(24 * 365)) {
    return BadValue(flag, text, "a time of up to a year, such as 500ms, 10s or 2m");
  }
  return absl::ToChronoMilliseconds(absl::Ceil(duration, absl::Milliseconds(1)));
}

absl::StatusOr<double> ParseExactNumber(const char* flag, const std::string& text) {
  double number = 0;
  const std::string digits = text.substr(std::min(text.find_first_not_of(" +-0"), text.size()));
  // A number that is too large parses as inf.
  if (!absl::SimpleAtod(text, &number) ||
      (std::isinf(number) && !absl::StartsWithIgnoreCase(digits, "inf"))) {
    return BadValue(flag, text, "a number, nan or inf");
  }
  if (number != 0 && std::ranges::all_of(digits, absl::ascii_isdigit) &&
      digits != absl::StrFormat("%.0f", std::abs(number))) {
    return BadValue(flag, text, "a number that a double holds exactly");
  }
  return number;
}

}  // namespace adaptpool::cli
