#include "client/cli/batch/joined_output.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "adaptpool/result_fields.h"
#include "adaptpool/status_macros.h"
#include "client/cli/batch/member_selection.h"
#include "client/cli/batch/output_group.h"
#include "client/cli/console.h"
#include "client/cli/disk/output_record.h"
#include "formats/npy.h"

namespace adaptpool::cli {
namespace {

// What an archive calls the result of a .npy file, whose array has no name.
constexpr const char* kNamelessResult = "pooled";

TensorInfo WithRows(TensorInfo info, int64_t rows) {
  info.shape.front() = rows;
  return info;
}

}  // namespace

std::vector<std::string> JoinedOutput::ArrayNames(const TensorTask& tensor) const {
  if (!job_.format->archive) return ResultNames("", settings_);
  const std::string& member = tensor.member->name;
  return ResultNames(member.empty() ? kNamelessResult : member, settings_);
}

absl::StatusOr<JoinedOutput::Shapes> JoinedOutput::ShapesOf(const FileTask& task) const {
  const std::span<const TensorTask> tensors = task.tensors();
  if (tensors.size() > 1 && !job_.format->archive) {
    return absl::InvalidArgumentError(absl::StrCat(
        Quoted(tensors[0].member->name), " and ", Quoted(tensors[1].member->name),
        " would both be pooled, but ", job_.output,
        " holds one array; pick one with --tensor, or write a .npz or .safetensors file"));
  }
  Shapes shapes;
  for (const TensorTask& tensor : tensors) {
    auto info = tensor.result_infos.begin();
    for (const std::string& name : ArrayNames(tensor)) shapes[name] = *info++;
  }
  return shapes;
}

void JoinedOutput::Place(size_t index, const absl::StatusOr<FileTask>& task) {
  absl::StatusOr<Shapes> shapes = task.ok() ? ShapesOf(*task) : task.status();
  const std::scoped_lock lock(mutex_);
  unplaced_.emplace(index, std::move(shapes));
  while (const auto next = unplaced_.extract(row_starts_.size() - 1)) {
    row_starts_.push_back(row_starts_.back());
    const absl::Status status =
        next.mapped().ok() ? PlaceNext(*next.mapped()) : next.mapped().status();
    if (!status.ok()) report_.Failed(files_.inputs[next.key()], status);
  }
  placed_.notify_all();
}

absl::Status JoinedOutput::PlaceNext(const Shapes& shapes) {
  const bool stacks = settings_.joining == Joining::kStack;
  const int64_t rows = stacks ? 1 : shapes.begin()->second.shape.front();
  int64_t end = 0;
  if (__builtin_add_overflow(row_starts_.back(), rows, &end)) {
    return absl::InvalidArgumentError("with its rows, there would be more than 2^63");
  }
  Shapes joined = shapes;
  for (auto& [name, info] : joined) {
    if (stacks) info.shape.insert(info.shape.begin(), 1);
    if (info.shape.front() != rows) {
      return absl::InvalidArgumentError(absl::StrCat(
          "it gives ", Describe(shapes), ", but --concatenate needs as many rows in each"));
    }
    info.shape.front() = end;
  }
  const auto extends = [&](const Shapes::value_type& now, const Shapes::value_type& before) {
    return now.first == before.first && now.second == WithRows(before.second, end);
  };
  if (first_shapes_.empty()) {
    first_input_ = files_.inputs[row_starts_.size() - 2].path;
    first_shapes_ = shapes;
  } else if (!std::ranges::equal(joined, joined_shapes_, extends)) {
    return absl::InvalidArgumentError(absl::StrCat("it gives ", Describe(shapes),
                                                   ", which cannot be joined to the ",
                                                   Describe(first_shapes_), " of ", first_input_));
  }
  joined_shapes_ = std::move(joined);
  row_starts_.back() = end;
  return absl::OkStatus();
}

std::string JoinedOutput::Describe(const Shapes& shapes) const {
  std::vector<std::string> items;
  for (const auto& [name, info] : shapes) {
    items.push_back(absl::StrCat(job_.format->archive ? Quoted(name) + " " : "",
                                 DTypeName(info.dtype), " ", FormatShape(info.shape)));
  }
  return ListSome(items);
}

absl::Status JoinedOutput::Write(const FileTask& task) {
  std::unique_lock lock(mutex_);
  placed_.wait(lock, [&] { return row_starts_.size() > task.index() + 1; });
  if (!report_.AllIsWell()) return absl::OkStatus();
  for (const TensorTask& tensor : task.tensors()) {
    const std::vector<std::string> names = ArrayNames(tensor);
    auto name = names.begin();
    for (const Result& result : tensor.results) {
      for (const Tensor* part : TensorsOf(result)) {
        ADAPTPOOL_RETURN_IF_ERROR(WriteRows(*name++, task.index(), *part));
      }
    }
  }
  return absl::OkStatus();
}

absl::Status JoinedOutput::WriteRows(const std::string& name, size_t index, const Tensor& result) {
  Array& array = arrays_[name];
  if (array.output == nullptr) {
    const std::string path = job_.format->archive ? job_.output : WithSuffix(job_.output, name);
    ADAPTPOOL_ASSIGN_OR_RETURN(array.output, OutputFile::Create(path, job_.readers));
    array.preamble_bytes = std::ssize(NpyPreamble(joined_shapes_.at(name)));
  }
  const std::span<const std::byte> bytes = result.data.span();
  if (bytes.empty()) return absl::OkStatus();
  const int64_t row_bytes = std::ssize(bytes) / (row_starts_[index + 1] - row_starts_[index]);
  return array.output->file().Write(array.preamble_bytes + row_starts_[index] * row_bytes, bytes);
}

absl::Status JoinedOutput::WriteNames(ByteStore& to) const {
  std::string lines;
  for (size_t i = 0; i < files_.inputs.size(); ++i) {
    // With the backslash escaped too, no two paths have one spelling.
    lines += Printable(absl::StrReplaceAll(files_.inputs[i].path, {{"\\", "\\x5c"}}));
    if (settings_.joining == Joining::kConcatenate) {
      absl::StrAppend(&lines, "\t", row_starts_[i + 1] - row_starts_[i]);
    }
    lines += '\n';
    if (std::ssize(lines) >= kChunkBytes || i + 1 == files_.inputs.size()) {
      ADAPTPOOL_RETURN_IF_ERROR(to.Write(to.size(), BytesOf(std::exchange(lines, ""))));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<OutputFile>> JoinedOutput::Complete(const OutputPath& output) {
  const bool is_names = output.suffix == kNamesSuffix;
  if (!is_names && !job_.format->archive) return std::move(arrays_.at(output.suffix).output);
  ADAPTPOOL_ASSIGN_OR_RETURN(std::unique_ptr<OutputFile> file,
                             OutputFile::Create(output.path, job_.readers));
  if (is_names) {
    ADAPTPOOL_RETURN_IF_ERROR(WriteNames(file->file()));
  } else {
    std::vector<NamedNpy> members;
    members.reserve(arrays_.size());
    for (const auto& [name, array] : arrays_) members.push_back({name, &array.output->file()});
    ADAPTPOOL_RETURN_IF_ERROR(job_.format->pack(members, file->file()));
    arrays_.clear();
  }
  return file;
}

absl::StatusOr<std::string> JoinedOutput::Publish() {
  for (const auto& [name, array] : arrays_) {
    const std::string preamble = NpyPreamble(joined_shapes_.at(name));
    ADAPTPOOL_RETURN_IF_ERROR(array.output->file().Write(0, BytesOf(preamble)));
  }
  std::vector<std::unique_ptr<OutputFile>> outputs;
  std::vector<RecordEntry> entries;
  std::vector<std::string> paths;
  for (const OutputPath& output : job_.outputs) {
    ADAPTPOOL_ASSIGN_OR_RETURN(outputs.emplace_back(), Complete(output));
    DiskFile& file = outputs.back()->file();
    if (settings_.sync) file.StartSync();
    paths.push_back(output.path);
    if (!files_.recorded) continue;
    ADAPTPOOL_ASSIGN_OR_RETURN(entries.emplace_back(), RecordEntryOf(job_, output, file));
  }
  for (const std::unique_ptr<OutputFile>& output : outputs) {
    ADAPTPOOL_RETURN_IF_ERROR(settings_.sync ? output->file().Sync() : absl::OkStatus());
  }
  const std::string folder = FolderOf(job_.output);
  if (files_.recorded) {
    ADAPTPOOL_RETURN_IF_ERROR(
        OutputRecord::Append(folder, entries, job_.readers.everyone, settings_.sync));
  }
  std::vector<std::string> notes;
  ADAPTPOOL_RETURN_IF_ERROR(NameOutputs(job_, outputs, notes));
  for (const std::string& note : notes) report_.Note(note);
  ADAPTPOOL_RETURN_IF_ERROR(settings_.sync ? SyncFolder(folder) : absl::OkStatus());
  return absl::StrCat(Counted(std::ssize(files_.inputs), "file"), " -> ",
                      absl::StrJoin(paths, ", "), ": ", Describe(joined_shapes_));
}

}  // namespace adaptpool::cli
