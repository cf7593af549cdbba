#include "proto/wire/utf8.h"

#include <bit>
#include <cstdint>

namespace adaptpool::wire {
namespace {

// The bytes of the character that starts `text`, or 0 if none does.
size_t CharacterBytes(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text.front());
  const auto size = static_cast<size_t>(std::countl_one(lead));
  if (size == 0) return 1;
  if (size == 1 || size > 4 || size > text.size()) return 0;

  uint32_t code = lead & (0x7fU >> size);
  for (const char next : text.substr(1, size - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  constexpr uint32_t kLeastOfSize[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return code < kLeastOfSize[size] || surrogate || code > 0x10ffff ? 0 : size;
}

}  // namespace

bool IsUtf8(std::string_view text) { return ToUtf8(text, text.size()) == text; }

std::string ToUtf8(std::string_view text, size_t max_bytes) {
  std::string clean;
  while (!text.empty()) {
    const size_t size = CharacterBytes(text);
    const std::string_view character = size == 0 ? "?" : text.substr(0, size);
    if (clean.size() + character.size() > max_bytes) break;
    clean.append(character);
    text.remove_prefix(character.size());
  }
  return clean;
}

}  // namespace adaptpool::wire
