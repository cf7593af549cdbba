#include "client/cli/batch/selection.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "adaptpool/status_macros.h"
#include "client/cli/console.h"

namespace adaptpool::cli {
namespace {

// The first few items, for a message.
std::string ListSome(std::vector<std::string> items) {
  constexpr size_t kShown = 8;
  if (items.size() > kShown) {
    items[kShown] = absl::StrCat("and ", items.size() - kShown, " more");
    items.resize(kShown + 1);
  }
  return items.empty() ? "no members" : absl::StrJoin(items, ", ");
}

size_t MostPooledAxes(const PoolSettings& settings) {
  size_t axes = 0;
  for (const Spec& spec : settings.specs) {
    axes = std::max({axes, spec.output_size.size(), spec.kernel.size()});
  }
  return axes;
}

std::string DescribeMember(const Member& member) {
  return absl::StrCat(Quoted(member.name), " (",
                      member.dtype ? "shape " + FormatShape(member.shape) : member.kind, ")");
}

// `subject` is what the message calls the member.
absl::Status CheckPoolable(const Member& member, const std::string& subject,
                           const PoolSettings& settings) {
  if (!member.dtype) {
    return absl::InvalidArgumentError(absl::StrCat(
        subject, " is ", member.kind, "; only floats, integers and bool can be pooled"));
  }
  if (member.opaque && !settings.bfloat16) {
    return absl::InvalidArgumentError(absl::StrCat(
        subject, " has an opaque 2-byte type; if that is bfloat16, pass --dtype bfloat16"));
  }
  return absl::OkStatus();
}

absl::Status CheckNamedTensorsExist(std::span<const Member> members, const PoolSettings& settings) {
  for (const std::string& name : settings.tensors) {
    if (std::ranges::find(members, name, &Member::name) != members.end()) continue;
    std::vector<std::string> names;
    for (const Member& member : members) names.push_back(Quoted(member.name));
    return absl::InvalidArgumentError(
        absl::StrCat("--tensor ", Quoted(name), " is not in it; it has ", ListSome(names)));
  }
  return absl::OkStatus();
}

absl::Status CheckNamesDistinct(std::span<const Member> members, std::span<const size_t> pooled,
                                const PoolSettings& settings) {
  std::map<std::string, const Member*> origins;
  for (size_t i = 0; i < members.size(); ++i) {
    const Member& member = members[i];
    for (const std::string& name : std::ranges::binary_search(pooled, i)
                                       ? ResultNames(member.name, settings)
                                       : std::vector{member.name}) {
      if (const auto [other, is_new] = origins.emplace(name, &member); !is_new) {
        return absl::InvalidArgumentError(
            absl::StrCat("the members ", Quoted(other->second->name), " and ", Quoted(member.name),
                         " would both give an output named ", Quoted(name), "; rename one"));
      }
    }
  }
  return absl::OkStatus();
}

// The names that the members' indices would have.
std::set<std::string> IndicesNames(std::span<const Member> members) {
  std::set<std::string> names;
  for (const Member& member : members) names.insert(member.name + kIndicesSuffix);
  return names;
}

absl::StatusOr<Selection> SelectFromArchive(std::span<const Member> members,
                                            const PoolSettings& settings) {
  ADAPTPOOL_RETURN_IF_ERROR(CheckNamedTensorsExist(members, settings));
  const size_t axes = MostPooledAxes(settings);
  Selection selection;
  const std::set<std::string> indices_names = IndicesNames(members);
  std::vector<std::string> copied;
  std::vector<std::string> old_indices;
  for (size_t i = 0; i < members.size(); ++i) {
    const Member& member = members[i];
    const bool is_indices = indices_names.contains(member.name);
    if (settings.tensors.empty() ? member.dtype && member.shape.size() > axes && !is_indices
                                 : std::ranges::count(settings.tensors, member.name) > 0) {
      ADAPTPOOL_RETURN_IF_ERROR(CheckPoolable(member, "member " + Quoted(member.name), settings));
      selection.pooled.push_back(i);
    } else {
      copied.push_back(DescribeMember(member));
      if (is_indices) old_indices.push_back(Quoted(member.name));
    }
  }
  if (selection.pooled.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("nothing to pool: no numeric tensor has ", axes + 1, " or more axes, and no ",
                     "--tensor picks one; it has ", ListSome(copied)));
  }
  ADAPTPOOL_RETURN_IF_ERROR(CheckNamesDistinct(members, selection.pooled, settings));
  if (!copied.empty()) selection.notes.push_back("copied, not pooled: " + ListSome(copied));
  if (!old_indices.empty()) {
    selection.notes.push_back("indices from before, which are not about this run's results: " +
                              ListSome(old_indices));
  }
  return selection;
}

}  // namespace

absl::StatusOr<Selection> SelectMembers(const TensorFile& file, bool archive,
                                        const PoolSettings& settings) {
  const std::span<const Member> members = file.members();
  Selection selection{.pooled = {0}};
  if (archive) {
    ADAPTPOOL_ASSIGN_OR_RETURN(selection, SelectFromArchive(members, settings));
  } else {
    ADAPTPOOL_RETURN_IF_ERROR(CheckPoolable(members.front(), "this", settings));
  }
  if (file.trailing_bytes() > 0) {
    selection.notes.push_back(absl::StrCat("only the first array is pooled; ignored ",
                                           Counted(file.trailing_bytes(), "byte"), " after it"));
  }
  if (settings.bfloat16 && std::ranges::any_of(selection.pooled, [&](size_t i) {
        return members[i].dtype == DType::kUInt16 || members[i].dtype == DType::kInt16;
      })) {
    selection.notes.emplace_back(
        "16-bit integers are pooled as integers; --dtype applies only to NumPy's opaque type V2");
  }
  return selection;
}

std::vector<std::string> ResultNames(const std::string& member, const PoolSettings& settings) {
  std::vector<std::string> names;
  for (size_t level = 0; level < settings.specs.size(); ++level) {
    names.push_back(member + settings.LevelSuffix(level));
    if (settings.indices()) names.push_back(names.back() + kIndicesSuffix);
  }
  return names;
}

}  // namespace adaptpool::cli
