#include "server/sources/source_file.h"

#include <algorithm>
#include <span>

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "formats/row_major.h"

namespace adaptpool::server {
namespace {

absl::Status CheckSameCopy(const File& wanted, const PathStatus& found) {
  const int64_t mtime = found.modified.first;
  if (wanted.size.value_or(found.size) == found.size && wanted.mtime.value_or(mtime) == mtime) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "the server's copy differs: it has ", found.size, " bytes and the mtime ", mtime, ", not ",
      wanted.size.value_or(found.size), " and ", wanted.mtime.value_or(mtime)));
}

}  // namespace

SourceFile::~SourceFile() {
  contents_.reset();
  const auto close = [this] {
    file_.reset();
    return absl::OkStatus();
  };
  owner_.Await(close).IgnoreError();
}

absl::Status SourceFile::Open(const Source::Place& place, const std::string& name) {
  name_ = name;
  return owner_.Await([&]() -> absl::Status {
    ADAPTPOOL_ASSIGN_OR_RETURN(file_, place.Open(name));
    return absl::OkStatus();
  });
}

absl::StatusOr<const Member*> SourceFile::Find(const File& wanted) {
  ADAPTPOOL_RETURN_IF_ERROR(CheckSameCopy(wanted, opened()));
  if (!parsed_) parsed_ = Parse();
  ADAPTPOOL_RETURN_IF_ERROR(*parsed_);
  ADAPTPOOL_ASSIGN_OR_RETURN(const Member* member, PickMember(wanted.member));
  if (!member->dtype) {
    return absl::InvalidArgumentError(
        absl::StrCat("this is ", member->kind, "; only floats, integers and bool can be pooled"));
  }
  if (member->opaque) {
    return absl::InvalidArgumentError(
        "this has NumPy's opaque 2-byte type; if that is bfloat16, send it as a tensor, or store "
        "it in a .safetensors file");
  }
  return member;
}

absl::StatusOr<std::unique_ptr<ByteSource>> SourceFile::Elements(const Member& member) {
  // The server writes no file, so Fortran order is undone in memory.
  const auto scratch = [&]() -> absl::StatusOr<std::unique_ptr<ByteStore>> {
    return std::make_unique<MemoryStore>(std::string(member.data->size(), '\0'));
  };
  return RowMajorBytes(member, scratch);
}

int64_t SourceFile::MemoryToRead(const Member& member) {
  const int64_t bytes = member.data->size();
  const int64_t chunk = std::min(bytes, kChunkBytes);
  if (!member.fortran_order) return chunk;
  return chunk + (member.data->seekable() ? 1 : 2) * bytes +
         2 * std::min(bytes, kTransposeBoxBytes);
}

absl::Status SourceFile::CheckUnchangedSince(const PathStatus& then) {
  return owner_.Await([&] { return CheckSame(then, file_->status()); });
}

absl::Status SourceFile::CheckSame(const PathStatus& then, const PathStatus& now) {
  // The ctime also tells of a writer that has put the mtime back.
  if (now.IsUnchangedSince(then) && now.changed == then.changed) return absl::OkStatus();
  return FileChangedError();
}

absl::Status SourceFile::Parse() {
  ADAPTPOOL_ASSIGN_OR_RETURN(contents_, OpenTensorFile(*this, FormatOfName(name_)));
  for (const Member& member : contents_->members()) members_.emplace(member.name, &member);
  return absl::OkStatus();
}

absl::StatusOr<const Member*> SourceFile::PickMember(const std::string& name) const {
  const std::span<const Member> members = contents_->members();
  if (name.empty() && members.size() == 1) return &members.front();
  if (const auto found = members_.find(name); found != members_.end()) return found->second;
  if (members.size() == 1 && members.front().name.empty()) {
    return absl::InvalidArgumentError("it has one array, and no member " + Quoted(name));
  }
  return absl::InvalidArgumentError(
      absl::StrCat(name.empty() ? "member is not set" : "it has no member " + Quoted(name),
                   "; it has ", ListMembers(members)));
}

absl::Status SourceFile::AllowHeader(int64_t bytes) {
  // The shortest entry of either archive has about 50 bytes, and takes up to 1,500 once it is
  // parsed.
  constexpr int64_t kMemoryPerByte = 32;
  return owner_.AllowMemory(kMemoryPerByte * bytes);
}

absl::Status SourceFile::ReadInside(int64_t offset, std::span<std::byte> out) {
  return owner_.Await([&] { return file_->Read(offset, out); });
}

}  // namespace adaptpool::server
