#include "adaptpool/explain.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "adaptpool/spec_fields.h"
#include "adaptpool/status_macros.h"
#include "client/cli/commands/commands.h"

namespace adaptpool::cli {
namespace {

// What fits a screen.
constexpr int64_t kMostDrawnCells = 64;
constexpr int64_t kMostShownWindows = 32;

absl::StatusOr<std::vector<AxisExplanation>> ExplainFromFlags(const ExplainFlags& flags) {
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::vector<int64_t> input_size,
                             ParseSizes("--input-size", flags.input_size));
  ADAPTPOOL_ASSIGN_OR_RETURN(std::vector<int64_t> size,
                             ParseSizes("--size", flags.size, /*may_keep=*/true));
  if (size.size() == 1) size = std::vector<int64_t>(input_size.size(), size.front());
  absl::StatusOr<std::vector<AxisExplanation>> axes = Explain(input_size, size);
  if (axes.ok()) return axes;
  return absl::InvalidArgumentError(absl::StrReplaceAll(
      axes.status().message(), {{"input_size", "--input-size"}, {"output_size", "--size"}}));
}

// Only integers and literals are written, so nothing needs escaping.
std::string AxisAsJson(const AxisExplanation& axis) {
  const std::string windows =
      absl::StrJoin(axis.windows, ", ", [](std::string* out, Window window) {
        absl::StrAppend(out, "[", window.start, ", ", window.end, "]");
      });
  std::string fixed = "null";
  if (axis.fixed) {
    fixed = absl::StrFormat(R"({"kernel": %d, "stride": %d, "padding": %d})", axis.fixed->kernel,
                            axis.fixed->stride, axis.fixed->padding);
  }
  std::string recipe = "null";
  if (axis.recipe) {
    const std::optional<int64_t>& wrong = axis.recipe->first_wrong;
    recipe = absl::StrFormat(R"({"kernel": %d, "stride": %d, "exact": %s, "first_wrong": %s})",
                             axis.recipe->kernel, axis.recipe->stride, wrong ? "false" : "true",
                             wrong ? absl::StrCat(*wrong) : "null");
  }
  return absl::StrFormat(R"({"input_size": %d, "output_size": %d, "windows": [%s], )"
                         R"("truncated": %s, "fixed": %s, "recipe": %s})",
                         axis.input_size, axis.output_size, windows,
                         axis.truncated ? "true" : "false", fixed, recipe);
}

std::string FormatWindow(Window window) { return absl::StrCat(window.start, ":", window.end); }

// A row per window, and a column per input cell under the last digit of its position.
void DrawWindows(const AxisExplanation& axis) {
  const char* gap = axis.input_size <= kMostDrawnCells / 2 ? " " : "";
  const auto print_row = [&](const std::string& label, auto mark) {
    std::string row = absl::StrFormat("  %-10s", label);
    for (int64_t cell = 0; cell < axis.input_size; ++cell) {
      absl::StrAppend(&row, gap, mark(cell));
    }
    PrintResult(row);
  };
  print_row("input", [](int64_t cell) { return cell % 10; });
  for (size_t i = 0; i < axis.windows.size(); ++i) {
    const Window window = axis.windows[i];
    print_row(absl::StrFormat("%2d  %s", i, FormatWindow(window)),
              [&](int64_t cell) { return cell >= window.start && cell < window.end ? "#" : "."; });
  }
}

void ListWindows(const AxisExplanation& axis) {
  const int64_t shown = std::min<int64_t>(std::ssize(axis.windows), kMostShownWindows);
  std::string line = "  windows:";
  for (int64_t i = 0; i < shown; ++i) {
    const std::string window = FormatWindow(axis.windows[i]);
    if (line.size() + window.size() >= 100) PrintResult(std::exchange(line, std::string(10, ' ')));
    absl::StrAppend(&line, " ", window);
  }
  PrintResult(shown == 0 ? line + " none" : line);
  if (shown < axis.output_size) {
    PrintResult(absl::StrCat("  (truncated: the first ", shown, " of ", axis.output_size,
                             " windows; --json lists up to ", kMaxExplainedWindows, ")"));
  }
}

void PrintFixedPool(const std::optional<FixedPool>& fixed) {
  if (!fixed) return PrintResult("  exact fixed pool: none");
  PrintResult(absl::StrFormat("  exact fixed pool: kernel %d, stride %d, padding %d", fixed->kernel,
                              fixed->stride, fixed->padding));
  if (fixed->padding > 0) {
    PrintResult("    with this padding, PyTorch's avg_pool needs count_include_pad=False");
  }
}

void PrintRecipe(const AxisExplanation& axis) {
  const std::string label = "  recipe (stride = floor(L/O), kernel = L - (O-1)*stride): ";
  if (!axis.recipe) return PrintResult(label + "does not apply");
  const auto& [kernel, stride, wrong] = *axis.recipe;
  PrintResult(absl::StrFormat("%skernel %d, stride %d: %s", label, kernel, stride,
                              wrong ? "wrong" : "exact"));
  if (!wrong) return;
  std::string line = absl::StrFormat("    first at output cell %d, where it covers %s", *wrong,
                                     FormatWindow({*wrong * stride, *wrong * stride + kernel}));
  if (*wrong < std::ssize(axis.windows)) line += " and not " + FormatWindow(axis.windows[*wrong]);
  PrintResult(line);
}

}  // namespace

ExitStatus RunExplain(const ExplainFlags& flags) {
  const absl::StatusOr<std::vector<AxisExplanation>> axes = ExplainFromFlags(flags);
  if (!axes.ok()) return Fail(kExitUsage, axes.status());
  if (flags.json) {
    const auto append = [](std::string* out, const auto& axis) { *out += AxisAsJson(axis); };
    PrintResult(absl::StrCat(R"({"axes": [)", absl::StrJoin(*axes, ", ", append), "]}"));
    return kExitDone;
  }
  for (size_t i = 0; i < axes->size(); ++i) {
    const AxisExplanation& axis = (*axes)[i];
    if (i > 0) PrintResult("");
    PrintResult(absl::StrFormat("axis %d: %d -> %d", i, axis.input_size, axis.output_size));
    if (axis.input_size <= kMostDrawnCells && axis.output_size <= kMostShownWindows) {
      DrawWindows(axis);
    } else {
      ListWindows(axis);
    }
    PrintFixedPool(axis.fixed);
    PrintRecipe(axis);
  }
  return kExitDone;
}

}  // namespace adaptpool::cli
