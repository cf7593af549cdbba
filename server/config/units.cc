#include "server/config/units.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"

namespace adaptpool::server {

std::optional<int64_t> ParseSize(std::string_view text) {
  const size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  double number = 0;
  if (!absl::SimpleAtod(std::string(text.substr(0, digits)), &number)) return std::nullopt;

  std::string unit(text.substr(digits));
  absl::StripAsciiWhitespace(&unit);
  absl::AsciiStrToLower(&unit);
  if (unit.ends_with('b')) unit.pop_back();
  if (!unit.empty()) {
    const size_t prefix = std::string_view("kmgt").find(unit.front());
    const bool binary = unit.size() == 2 && unit.back() == 'i';
    if (prefix == std::string_view::npos || (unit.size() > 1 && !binary)) return std::nullopt;
    number *= std::pow(binary ? 1024.0 : 1000.0, static_cast<double>(prefix + 1));
  }
  if (number >= 0x1p62) return std::nullopt;
  return std::llround(number);
}

std::string FormatSize(int64_t bytes) {
  for (const auto& [size, unit] : {std::pair{kGiB, "GiB"}, {kMiB, "MiB"}, {kKiB, "KiB"}}) {
    if (bytes >= size && bytes % size == 0) return absl::StrCat(bytes / size, unit);
  }
  return absl::StrCat(bytes, bytes == 1 ? " byte" : " bytes");
}

std::optional<std::chrono::milliseconds> ParseDuration(std::string_view text) {
  const std::string given(text);
  const bool bare = given.find_first_not_of("0123456789.") == std::string::npos;
  absl::Duration duration;
  if (!absl::ParseDuration(bare ? given + "s" : given, &duration) ||
      duration < absl::ZeroDuration() || duration > absl::Hours(365 * 24)) {
    return std::nullopt;
  }
  return absl::ToChronoMilliseconds(absl::Ceil(duration, absl::Milliseconds(1)));
}

std::string FormatDuration(std::chrono::milliseconds duration) {
  return absl::FormatDuration(absl::FromChrono(duration));
}

}  // namespace adaptpool::server
