#include "formats/tensor_file.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "adaptpool/status_macros.h"
#include "formats/npy.h"
#include "formats/npz.h"
#include "formats/safetensors.h"

namespace adaptpool {
namespace {

// Safetensors has no magic number, so it is tried last.
constexpr std::array kFormats = {&kNpyFormat, &kNpzFormat, &kSafetensorsFormat};

absl::Status DescribeForeignFile(const std::string& start) {
  if (start.empty()) return absl::DataLossError("the file is empty");
  if (start.starts_with("version https://git-lfs")) {
    return absl::InvalidArgumentError(
        "this is a Git LFS pointer, not the data; fetch that with `git lfs pull`");
  }
  // From protocol 2 on, a pickle starts with the PROTO opcode. Older ones of an array name NumPy.
  const bool has_protocol =
      start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5;
  if (has_protocol || absl::StrContains(start, "cnumpy")) return PickleError("a pickle");
  if (start.starts_with("\x1f\x8b")) {
    return absl::InvalidArgumentError("this is a gzip file; unpack it first");
  }
  if (start.size() < 9) {
    return absl::DataLossError(absl::StrCat("truncated: it has only ", start.size(), " bytes"));
  }
  return absl::InvalidArgumentError("this is not a .npy, .npz or .safetensors file");
}

std::string ListFirst(size_t count, const auto& describe) {
  constexpr size_t kShown = 8;
  std::vector<std::string> items(std::min(count, kShown));
  for (size_t i = 0; i < items.size(); ++i) items[i] = describe(i);
  if (count > kShown) items.push_back(absl::StrCat("and ", count - kShown, " more"));
  return items.empty() ? "no members" : absl::StrJoin(items, ", ");
}

}  // namespace

const Format* FormatOfName(const std::string& name) {
  for (const Format* format : kFormats) {
    if (absl::EndsWithIgnoreCase(name, format->extension)) return format;
  }
  return nullptr;
}

absl::StatusOr<const Format*> FormatOfContent(ByteSource& source) {
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::string start,
                             source.ReadString(0, std::min<int64_t>(source.size(), 64)));
  for (const Format* format : kFormats) {
    if (format->recognizes(start)) return format;
  }
  return DescribeForeignFile(start);
}

absl::StatusOr<std::unique_ptr<TensorFile>> OpenTensorFile(ByteSource& source,
                                                           const Format* expected) {
  ADAPTPOOL_ASSIGN_OR_RETURN(const Format* format, FormatOfContent(source));
  ADAPTPOOL_ASSIGN_OR_RETURN(std::unique_ptr<TensorFile> file, format->open(source));
  if (expected != nullptr && format != expected) {
    return absl::InvalidArgumentError(absl::StrCat("this is a ", format->extension, " file named ",
                                                   expected->extension, "; rename it"));
  }
  return file;
}

absl::Status PickleError(const char* what) {
  return absl::InvalidArgumentError(absl::StrCat(
      "this is ", what,
      ", which is never loaded because that can run code; if you trust it, load it in Python and "
      "convert it with numpy.save or safetensors.torch.save_file"));
}

std::string DescribeMember(const Member& member) {
  if (!member.dtype) return absl::StrCat(Quoted(member.name), " (", member.kind, ")");
  return absl::StrCat(Quoted(member.name), " (", member.boolean ? "bool" : DTypeName(*member.dtype),
                      " ", FormatShape(member.shape), ")");
}

std::string ListMembers(std::span<const Member> members) {
  return ListFirst(members.size(), [&](size_t i) { return DescribeMember(members[i]); });
}

std::string ListSome(std::span<const std::string> items) {
  return ListFirst(items.size(), [&](size_t i) { return items[i]; });
}

std::string Quoted(const std::string& name) {
  constexpr size_t kLongest = 200;
  if (name.size() <= kLongest) return absl::StrCat("'", name, "'");
  // Not within a character of UTF-8, which has up to three bytes after its first.
  size_t end = kLongest;
  while (end > kLongest - 3 && (name[end] & 0xc0) == 0x80) --end;
  return absl::StrCat("'", name.substr(0, end), "...'");
}

absl::Status InContext(const std::string& context, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

}  // namespace adaptpool
