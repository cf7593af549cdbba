// Declares the command line, and hands it to a subcommand.

#include <CLI/CLI.hpp>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "adaptpool/version.h"
#include "client/cli/commands/commands.h"
#include "client/cli/console.h"

namespace adaptpool::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  adaptpool pool --op max2d --size 5,7 --indices x.npy -o y.npy
  adaptpool pool --op avg2d --size 7 features/ -o pooled/ --server 127.0.0.1:50051
  adaptpool explain --input-size 9 --size 4

`adaptpool SUBCOMMAND --help` lists a subcommand's flags.
Exit status: 0 all done, 1 some input failed, 2 wrong usage.)";

constexpr const char* kPoolExamples = R"(Examples:
  adaptpool pool --op max2d --size 5,7 --indices x.npy -o y.npy
  adaptpool pool --op avg2d --size 7 --skip-existing features/ -o pooled/
  adaptpool pool --op avg2d --size 7 --server 127.0.0.1:50051 features/ -o pooled/
  adaptpool pool --op avg2d --size 7 --server 127.0.0.1:50051 --source f=features features/ -o pooled/
  adaptpool pool --op avg2d --size 1 --stack --exclude labels.npy features/ -o all.npy
  adaptpool pool --op avg1d --size 1 --channels-last --tensor last_hidden_state \
    --mask-tensor attention_mask --concatenate shards/ -o sentences.npy
  adaptpool pool --op max2d --kernel 3 --stride 2 --padding 1 x.npy -o y.npy
  adaptpool pool --op avg2d --size 1 --size 2 --size 3 --size 6 x.npy -o y.npy
  adaptpool pool --op avg1d --size 1 --channels-last --lengths n.npy tokens.npy -o y.npy
  adaptpool pool --op avg1d --spans words.npy --channels-last tokens.npy -o y.npy
  adaptpool pool --op max --offsets cu_seqlens.npy packed.npy -o y.npy
  adaptpool pool --op mode --factors 1,2,2 --levels 4 labels.npy -o y.npy
  adaptpool pool --op avg2d --size 4 --ignore nan --min-count 3 --return-counts x.npy -o y.npy
  adaptpool pool --op max2d --size 7 --regions boxes.npy --spatial-scale 0.0625 x.npy -o y.npy)";

constexpr const char* kExplainExamples = R"(Examples:
  adaptpool explain --input-size 9 --size 4
  adaptpool explain --input-size 8,9 --size 5,7 --json)";

constexpr const char* kBenchExamples = R"(Examples:
  adaptpool bench --op avg --size 6,6 --shape 2,2048,60,60 --dtype float32
  adaptpool bench --op max2d --size 7 --shape 8,56,56,64 --channels-last --threads 1 --json)";

constexpr const char* kProbeAddress =
    "The server [default: $ADAPTPOOL_SERVER, or else 127.0.0.1:50051]";
constexpr const char* kWorkAddress =
    "A server to pool on, or A,B for replicas [default: this process]";

// From version 2.5 on, CLI11 wraps a footer, and an example that is broken in two cannot be pasted.
class VerbatimFooter final : public CLI::Formatter {
 public:
  std::string make_footer(const CLI::App*) const override { return ""; }
  std::string make_help(const CLI::App* app, std::string name,
                        CLI::AppFormatMode mode) const override {
    return CLI::Formatter::make_help(app, std::move(name), mode) + "\n" + app->get_footer() + "\n";
  }
};

// CLI11 would take an empty value for no value, and an unset shell variable must not pass for that.
CLI::Option* AddText(CLI::App& app, const char* name, const char* type,
                     std::optional<std::string>& value, const char* help) {
  return app
      .add_option_function<std::string>(
          name, [&value](const std::string& text) { value = text; }, help)
      ->type_name(type);
}

// Takes one value each time, so that the inputs after it stay inputs.
CLI::Option* AddRepeated(CLI::App& app, const char* name, const char* type,
                         std::vector<std::string>& values, const char* help) {
  return app.add_option(name, values, help)->type_name(type)->allow_extra_args(false);
}

const char* TypeNameOf(const SpecField& field) {
  if (field.is_tensor()) return "FILE";
  if (field.has_type<Reduction>()) return "OP";
  if (field.has_type<DType>() || field.has_type<std::optional<DType>>()) return "TYPE";
  if (field.has_type<std::optional<WindowRule>>()) return "RULE";
  return field.has_type<std::vector<int64_t>>() ? "SIZE" : "NUMBER";
}

CLI::Option* AddSpecFlag(CLI::App& app, const SpecField& field, SpecFlags& flags) {
  std::string name = FlagOf(field);
  const auto keep = [&field, &flags](const std::string& text) {
    flags.fields[field.name].push_back(text);
  };
  const bool has_opposite = field.has_type<std::optional<bool>>();
  if (has_opposite) name += ",!--no-" + name.substr(2);
  if (has_opposite || field.has_type<bool>()) {
    return app.add_flag_function(
        name, [keep](int64_t count) { keep(count > 0 ? "true" : "false"); }, field.help);
  }
  CLI::Option* option = app.add_option_function<std::string>(name, keep, field.help);
  const auto add_help = [&](const char* more) {
    option->description(std::string(field.help) + more);
  };
  if (name == "--op") add_help("; with 1d, 2d or 3d, one size serves all axes");
  if (name == "--size" || field.is_tensor_per_axis()) {
    add_help(name == "--size" ? ". Repeat it for several" : ". Repeat it for each axis");
    option->trigger_on_parse();
  }
  return option->required(name == "--op")->type_name(TypeNameOf(field));
}

void AddSpecFlags(CLI::App& app, SpecFlags& flags) {
  for (const SpecField& field : SpecFields()) AddSpecFlag(app, field, flags)->group(field.topic);
  app.add_flag("--channels-last", flags.channels_last, "Pool the axes before the last one")
      ->group(FindSpecField("axis")->topic);
}

void AddServerFlags(CLI::App& app, ServerFlags& flags, const char* address_help) {
  for (CLI::Option* option : {
           AddText(app, "--server", "ADDR", flags.server, address_help),
           AddText(app, "--timeout", "TIME", flags.timeout,
                   "The deadline of each call, such as 10s [default: none]"),
           AddText(app, "--retry-for", "TIME", flags.retry_for,
                   "How long to retry a server that is busy or restarting [default: 60s]"),
           AddRepeated(app, "--metadata", "KEY=VALUE", flags.metadata,
                       "A header for each call, or KEY=@FILE for a secret. May be repeated"),
           AddText(app, "--tls-ca", "FILE", flags.tls_ca, "Use TLS, and trust these authorities"),
           AddText(app, "--tls-cert", "FILE", flags.tls_cert, "A certificate for mutual TLS"),
           AddText(app, "--tls-key", "FILE", flags.tls_key, "That certificate's key"),
       }) {
    option->group("Server");
  }
}

void AddThreads(CLI::App& app, std::optional<int>& threads) {
  app.add_option("--threads", threads, "Threads to work on [default: one per available CPU]")
      ->type_name("N")
      ->check(CLI::Range(1, 1024).description(""));
}

CLI::App* AddPool(CLI::App& parent, PoolFlags& flags) {
  CLI::App& app = *parent.add_subcommand("pool", "Pool .npy, .npz and .safetensors files");
  app.add_option("INPUT", flags.inputs, "Files, and folders to search")->type_name("")->required();
  app.add_option("-o,--output", flags.output,
                 "A file for one input or a joined array, or else a folder")
      ->type_name("OUT")
      ->required();
  AddSpecFlags(app, flags.spec);
  for (const std::string field : {"mask", "lengths", "offsets"}) {
    const auto keep = [&flags, field](const std::string& name) {
      flags.spec.side_members[field] = name;
    };
    app.add_option_function<std::string>(
           absl::StrCat("--", field, "-tensor"), keep,
           absl::StrCat("As --", field, ", from this member of each archive"))
        ->type_name("NAME")
        ->group(FindSpecField(field)->topic);
  }
  CLI::Option* factors = AddText(app, "--factors", "SIZE", flags.spec.factors,
                                 "What each level shrinks the pooled axes by, in place of --size");
  factors->group("Pyramids");
  app.add_option("--levels", flags.spec.levels, "The number of levels [default: 1]")
      ->type_name("N")
      ->check(CLI::Range(1, 64).description(""))
      ->needs(factors)
      ->group("Pyramids");
  app.add_flag("--stack", flags.stack,
               "Write one array with a row for each input, and their names to a .names.txt");
  app.add_flag("--concatenate", flags.concatenate,
               "As --stack, but join the results along their own axis 0, as shards are");
  AddRepeated(app, "--exclude", "GLOB", flags.excluded,
              "Pass over files and folders with such a name or path. May be repeated");
  AddRepeated(app, "--tensor", "NAME", flags.tensors,
              "Pool this member of each archive, and copy the rest. May be repeated");
  AddText(app, "--dtype", "TYPE", flags.dtype, "What NumPy's opaque 2-byte type holds")
      ->check(CLI::IsMember({"bfloat16"}));
  app.add_flag("--skip-existing", flags.skip_existing,
               "Leave out inputs whose result for these flags is there already");
  app.add_flag("--overwrite", flags.overwrite,
               "Also replace read-only files, and those in the way that adaptpool did not write");
  app.add_flag("--no-sync", flags.no_sync,
               "Do not wait for the disk: faster, but a power cut may leave outputs empty");
  AddThreads(app, flags.threads);
  AddServerFlags(app, flags.server, kWorkAddress);
  AddRepeated(app, "--source", "NAME=DIR", flags.server.sources,
              "The server has DIR as its source NAME, so send it only names. May be repeated")
      ->group("Server");
  return app.footer(kPoolExamples);
}

CLI::App* AddExplain(CLI::App& parent, ExplainFlags& flags) {
  CLI::App& app = *parent.add_subcommand(
      "explain", "Show an adaptive pool's windows, and the fixed pool that equals it");
  app.add_option("--input-size", flags.input_size, "The lengths of 1 to 3 axes: 9 or 8,9")
      ->type_name("SIZE")
      ->required();
  app.add_option("--size", flags.size, "The output size")->type_name("SIZE")->required();
  app.add_flag("--json", flags.json, "Print JSON");
  return app.footer(kExplainExamples);
}

CLI::App* AddBench(CLI::App& parent, BenchFlags& flags) {
  CLI::App& app = *parent.add_subcommand("bench", "Time a prepared pool on random data");
  app.add_option("--shape", flags.shape, "The input's shape, in storage order")
      ->type_name("SHAPE")
      ->required();
  app.add_option("--dtype", flags.dtype, "The input's type [default: float32]")->type_name("TYPE");
  AddSpecFlags(app, flags.spec);
  AddThreads(app, flags.threads);
  app.add_flag("--json", flags.json, "Print JSON");
  AddServerFlags(app, flags.server, kWorkAddress);
  return app.footer(kBenchExamples);
}

CLI::App* AddProbe(CLI::App& parent, const std::string& name, const char* help,
                   ServerFlags& flags) {
  CLI::App& app = *parent.add_subcommand(name, help);
  AddServerFlags(app, flags, kProbeAddress);
  return app.footer("Example:\n  adaptpool " + name + " --server 127.0.0.1:50051");
}

// CLI11 reads a value in brackets as a list, and has no switch for that, but `[2024]` is a name. So
// such an argument is parsed with a NUL after it, which no real one has, and each option drops it.
void ParseLiterally(CLI::App& app, int argc, char** argv) {
  const std::function<std::string(std::string)> unshield = [](std::string value) {
    if (value.ends_with('\0')) value.pop_back();
    return value;
  };
  for (CLI::App* subcommand : app.get_subcommands([](CLI::App*) { return true; })) {
    for (CLI::Option* option : subcommand->get_options()) {
      if (option->get_expected_min() > 0) option->transform(unshield);
    }
  }
  std::vector<std::string> last_first;
  for (int i = argc - 1; i > 0; --i) {
    std::string& argument = last_first.emplace_back(argv[i]);
    if (argument.ends_with(']')) argument.push_back('\0');
  }
  app.parse(last_first);
}

// For the subcommands whose whole result is what they print.
ExitStatus IfPrinted(ExitStatus status) {
  if (std::ferror(stdout) == 0) return status;
  PrintMessage("cannot write to stdout");
  return kExitFailed;
}

ExitStatus RunCommandLine(int argc, char** argv) {
  CLI::App app("Adaptive pooling of tensor files, in this process or on a server.", "adaptpool");
  app.formatter(std::make_shared<VerbatimFooter>());
  app.set_version_flag("--version", std::string("adaptpool ") + Version());
  app.require_subcommand(0, 1);
  PoolFlags pool_flags;
  ExplainFlags explain_flags;
  BenchFlags bench_flags;
  ServerFlags probe_flags;
  const CLI::App* pool = AddPool(app, pool_flags);
  const CLI::App* explain = AddExplain(app, explain_flags);
  const CLI::App* bench = AddBench(app, bench_flags);
  const CLI::App* health =
      AddProbe(app, "health", "Exit with 0 if a server is serving", probe_flags);
  const CLI::App* info = AddProbe(app, "info", "Print a server's version and limits", probe_flags);
  app.footer(kExamples);

  try {
    ParseLiterally(app, argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return kExitDone;
  } catch (const CLI::ParseError& error) {
    PrintMessage(std::string(error.what()) + " (see --help)");
    return kExitUsage;
  }
  if (pool->parsed()) return RunPool(pool_flags);
  if (explain->parsed()) return IfPrinted(RunExplain(explain_flags));
  if (bench->parsed()) return IfPrinted(RunBench(bench_flags));
  if (health->parsed()) return RunHealth(probe_flags);
  if (info->parsed()) return IfPrinted(RunInfo(probe_flags));
  std::fputs(app.help().c_str(), stderr);
  return kExitUsage;
}

}  // namespace
}  // namespace adaptpool::cli

int main(int argc, char** argv) {
  // gRPC would log each failed handshake, of which the command's one line already tells.
  setenv("GRPC_VERBOSITY", "NONE", /*overwrite=*/0);
  adaptpool::cli::ReserveStandardStreams();
  return adaptpool::cli::RunCommandLine(argc, argv);
}
