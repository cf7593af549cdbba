#include "formats/npz.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "adaptpool/status_macros.h"
#include "formats/npy.h"
#include "formats/zip_archive.h"

namespace adaptpool {
namespace {

// A tensor as the bytes of a .npy file.
class NpyContent final : public ByteSource {
 public:
  explicit NpyContent(const Tensor& tensor)
      : preamble_(NpyPreamble(tensor.info)), elements_(tensor.data.span()) {}

  int64_t size() const override { return std::ssize(preamble_) + std::ssize(elements_); }

 private:
  absl::Status ReadInside(int64_t offset, std::span<std::byte> out) override {
    for (const std::span<const std::byte> part : {BytesOf(preamble_), elements_}) {
      const size_t skipped = std::min<size_t>(offset, part.size());
      const size_t count = std::min(part.size() - skipped, out.size());
      std::ranges::copy(part.subspan(skipped, count), out.begin());
      out = out.subspan(count);
      offset -= static_cast<int64_t>(skipped);
    }
    return absl::OkStatus();
  }

  std::string preamble_;
  std::span<const std::byte> elements_;
};

class NpzFile final : public TensorFile {
 public:
  NpzFile(std::vector<ZipEntry> entries, std::vector<Member> members)
      : entries_(std::move(entries)), members_(std::move(members)) {}

  std::span<const Member> members() const override { return members_; }

  absl::Status WriteLike(std::span<const OutputMember> outputs, ByteStore& to) override {
    std::vector<ZipEntry> entries;
    for (const OutputMember& output : outputs) {
      if (output.tensor != nullptr) {
        entries.push_back(
            {output.name + ".npy", false, std::make_unique<NpyContent>(*output.tensor)});
      } else {
        const auto& [name, deflated, content] = entries_[output.original];
        entries.push_back({name, deflated, std::make_unique<Slice>(*content, 0, content->size())});
      }
    }
    return WriteZip(entries, to);
  }

 private:
  std::vector<ZipEntry> entries_;
  std::vector<Member> members_;
};

// As in NumPy, an entry's content and not its name decides whether it is an array.
absl::StatusOr<Member> ReadNpzMember(ByteSource& content) {
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::string start,
                             content.ReadString(0, std::min<int64_t>(content.size(), 6)));
  if (!kNpyFormat.recognizes(start)) return Member{.kind = "not an array"};
  return ReadNpyArray(content);
}

bool IsNpz(const std::string& start) {
  return start.starts_with("PK\3\4") || start.starts_with("PK\5\6");
}

absl::StatusOr<std::unique_ptr<TensorFile>> OpenNpz(ByteSource& source) {
  ADAPTPOOL_ASSIGN_OR_RETURN(std::vector<ZipEntry> entries, ReadZip(source));
  const auto holds = [&](const char* suffix) {
    return std::ranges::any_of(entries,
                               [&](const ZipEntry& entry) { return entry.name.ends_with(suffix); });
  };
  if (holds("/data.pkl") && !holds(".npy")) return PickleError("a PyTorch .pt file, a pickle");
  std::vector<Member> members;
  std::set<std::string> names;
  for (const ZipEntry& entry : entries) {
    std::string name(absl::StripSuffix(entry.name, ".npy"));
    if (!names.insert(name).second) {
      return absl::InvalidArgumentError(absl::StrCat("two members are named ", Quoted(name)));
    }
    absl::StatusOr<Member> member = ReadNpzMember(*entry.content);
    if (!member.ok()) return InContext(absl::StrCat("member ", Quoted(name)), member.status());
    member->name = std::move(name);
    members.push_back(*std::move(member));
  }
  return std::make_unique<NpzFile>(std::move(entries), std::move(members));
}

absl::Status PackNpz(std::span<const NamedNpy> arrays, ByteStore& to) {
  std::vector<ZipEntry> entries;
  for (const auto& [name, content] : arrays) {
    if (name.find('\0') != std::string::npos) {
      return absl::InvalidArgumentError(
          absl::StrCat("a .npz file cannot have a member named ", Quoted(name),
                       ", with a NUL in it; rename the member, or write a .safetensors file"));
    }
    entries.push_back(
        {name + ".npy", false, std::make_unique<Slice>(*content, 0, content->size())});
  }
  return WriteZip(entries, to);
}

}  // namespace

const Format kNpzFormat = {".npz", true, IsNpz, OpenNpz, PackNpz};

}  // namespace adaptpool
