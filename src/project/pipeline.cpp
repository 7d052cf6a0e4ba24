// The passes of every build, whatever its source:
//
//   open      choose the front end
//   plan      it lists the artifacts to make, and which needs which
//
// and then for each artifact, side by side where none needs the other:
//
//   key       hash all that its scripts are given
//   recall    take the last product under that key, if all else that it read is as it was
//   produce   or else let the front end make one
//   finish    give a wheel honest tags, a record of its toolchain, and fixed bytes
//   check     audit it and import it
//   publish   put it in the output folder
//   remember  keep it for the next recall

#include "project/pipeline.h"

#include <fmt/core.h>

#include <set>

#include "audit/check.h"
#include "base/log.h"
#include "base/version.h"
#include "compile/shard.h"
#include "package/label.h"
#include "package/variant.h"
#include "project/finish_wheel.h"
#include "project/front_end.h"
#include "project/output_folder.h"
#include "project/reuse.h"
#include "project/schedule.h"

namespace kiln::project {
namespace {

struct Published {
  std::vector<fs::path> outputs;
  Digest stamp;  // For the keys of the artifacts that need it.
};

// The loader prefers a stable-ABI variant to an ordinary one, however old it is.
void WarnIfHidden(const fs::path& variant) {
  const std::string name = variant.filename();
  const std::size_t abi = name.find("-cxx");
  if (abi == std::string::npos) return;
  const std::string platform = name.substr(name.find('-', abi + 1));
  for (const fs::path& other : ListFolder(variant.parent_path())) {
    const std::string other_name = other.filename();
    if (other_name.starts_with("torch-stable-abi") && other_name.ends_with(platform)) {
      log::Warn(fmt::format("the loader will take {} instead of {}", other.string(), name),
                "remove it if it is left from an earlier build");
    }
  }
}

// Once installed, the output finds their libraries by its own search path.
void ShowLayer(const fs::path& layer, audit::OutputCheck& check) {
  const auto put_first = [&](const char* variable, const fs::path& folder) {
    const std::string others = Lookup(check.env, variable);
    check.env[variable] = folder.string() + (others.empty() ? "" : ":" + others);
  };
  put_first("PYTHONPATH", layer);
  std::set<fs::path> with_libraries;
  for (const fs::path& file : ListFiles(layer)) {
    if (Contains(file.filename().native(), ".so")) with_libraries.insert(file.parent_path());
  }
  for (const fs::path& folder : with_libraries) put_first("LD_LIBRARY_PATH", layer / folder);
  if (check.confinement) check.confinement->readable.push_back(layer);
}

class ArtifactBuild {
 public:
  ArtifactBuild(const Context& context, const Artifact& artifact)
      : context_(context), artifact_(artifact) {
    if (!artifact.folder.empty()) folder_.emplace(artifact.folder, artifact.folder_locks);
  }

  Published Run(const std::vector<Digest>& needed) {
    if (const compile::Shard* shard = context_.compiler.shard()) return ProduceShare(*shard);
    const Digest key = Key(needed);
    const bool recalled = Recall(key);
    const int steps_before = context_.engine.totals().run;
    if (!recalled) Finish(Produce());
    Check();
    std::vector<fs::path> outputs = Publish(recalled);
    if (!recalled) Remember(key);
    if (context_.engine.totals().run != steps_before) {
      context_.engine.RememberSeconds(AfterSteps(),
                                      context_.engine.accounts().seconds_since_last_step());
    }
    return {std::move(outputs), Hasher().Add(key).Add(result_.folder_stamp).Finish()};
  }

 private:
  Digest Key(const std::vector<Digest>& needed) const {
    if (!artifact_.key_parts) return {};
    const BuildOptions& options = context_.options;
    const toolchain::Toolchain& tools = artifact_.tools;
    Hasher key;
    key.Add(ProgramDigest());
    key.Add(tools.python.stamp).Add(tools.python.executable.native());
    key.Add(tools.Describe()).Add(options.toolchain.backend).Add(options.toolchain.retarget);
    key.Add(options.label ? package::LabelFor(tools) : "");
    key.Add(fmt::format("{} {} {} {} {} {}", tools.archs_requested, options.compile.prune,
                        options.compile.prune_own_headers, options.compile.verify,
                        options.matrix.policy.portable, artifact_.confinement.has_value()));
    key.Add(options.compile.kernels.Key());
    for (const auto& [name, value] : artifact_.env) key.Add("variable").Add(name).Add(value);
    for (const Digest& stamp : needed) key.Add("needs").Add(stamp);
    artifact_.key_parts(key);
    return key.Finish();
  }

  bool IsReusable() const { return artifact_.key_parts && !context_.options.allow_network; }

  bool Recall(const Digest& key) {
    if (!IsReusable()) return false;
    const std::string stamp = folder_ ? folder_->Stamp() : "";
    std::optional<BuildResult> last =
        RecallResult(context_, key, artifact_.folder, stamp, scratch_.path());
    if (!last) return false;
    result_ = std::move(*last);
    (artifact_.is_requested ? log::Info
                            : log::Detail)(artifact_.name + " is unchanged since its last build");
    for (const std::string& warning : result_.facts.warnings) log::Warn(warning);
    return true;
  }

  // For the time left: the rest of its script, and the passes that follow.
  engine::Work AfterSteps() const {
    return {.kind = "finish", .subject = artifact_.name, .guessed_seconds = 3};
  }

  Product Produce() {
    context_.engine.accounts().ExpectAfterSteps(context_.engine.PredictSeconds(AfterSteps()));
    if (folder_) folder_->Begin();
    return artifact_.produce(scratch_.path());
  }

  // Only for what it leaves in the cache.
  Published ProduceShare(const compile::Shard& shard) {
    try {
      Produce();
    } catch (const Error& error) {
      if (!shard.ExcusesFailure()) throw;
      log::Warn(fmt::format("{}, perhaps for want of the other shards' objects", error.what()),
                "the last job compiles what is left, and shows whether the fault is real");
    }
    return {};
  }

  void Finish(Product product) {
    FinishWheel(context_, artifact_, product);
    if (product.wheel) {
      result_.wheel = product.wheel->Write(scratch_.path(), package::SourceDateEpoch(context_.env));
    }
    variant_ = product.variant;
    result_.facts = std::move(product.facts);
    result_.evidence = std::move(product.evidence);
  }

  void Check() const {
    const ProductFacts& facts = result_.facts;
    audit::OutputCheck check{
        .output = result_.wheel.empty() ? variant_ : fs::path(result_.wheel),
        .python = artifact_.tools.python,
        .backend = artifact_.tools.backend,
        .archs = facts.archs,
        .require_gpu_code = facts.expects_gpu_code,
        .build_folders = {facts.build_folders.begin(), facts.build_folders.end()},
        .imports = artifact_.imports,
        .env = artifact_.env,
        .confinement = artifact_.confinement,
        .report_to = &context_.engine};
    Strings path = facts.import_path;
    if (check.env.contains("PYTHONPATH")) path.push_back(check.env["PYTHONPATH"]);
    if (!path.empty()) check.env["PYTHONPATH"] = Join(path, ":");
    for (const std::string& folder : facts.import_readable) {
      if (check.confinement) check.confinement->readable.emplace_back(folder);
    }
    if (!artifact_.layer.empty()) ShowLayer(artifact_.layer, check);
    if (!check.output.empty()) audit::CheckOutput(context_.store, check);
    if (facts.packages.empty()) return;
    check.output = facts.packages;
    check.imports = facts.package_imports;
    check.require_gpu_code = facts.expects_gpu_code && result_.wheel.empty();
    audit::CheckOutput(context_.store, check);
  }

  std::vector<fs::path> Publish(bool recalled) {
    const fs::path& output = context_.options.output;
    std::vector<fs::path> outputs;
    if (!result_.wheel.empty()) {
      outputs.push_back(output / fs::path(result_.wheel).filename());
      if (outputs[0] != result_.wheel) WriteFileAtomically(outputs[0], ReadFile(result_.wheel));
    }
    if (!artifact_.local_source.empty() && !outputs.empty()) {
      RememberLocalSource(context_.store, outputs[0], artifact_.local_source);
    }
    if (!variant_.empty()) {
      outputs.push_back(package::PublishVariant(variant_, output));
      WarnIfHidden(outputs.back());
    }
    if (folder_ && !recalled) result_.folder_stamp = folder_->Commit();
    outputs.insert(outputs.end(), result_.facts.listed.begin(), result_.facts.listed.end());
    return outputs;
  }

  void Remember(const Digest& key) const {
    if (!IsReusable()) return;
    if (const std::string& gap = result_.evidence.gap; !gap.empty()) {
      return log::Detail(fmt::format("{} will not be reused: {}", artifact_.name, gap));
    }
    RememberResult(context_.store, key, result_);
  }

  const Context& context_;
  const Artifact& artifact_;
  const TempDir scratch_ = context_.store.MakeScratch();
  std::optional<OutputFolder> folder_;
  fs::path variant_;
  BuildResult result_;
};

}  // namespace

std::vector<fs::path> Build(const Context& context) {
  const FrontEnd front_end = OpenFrontEnd(context.options.source);
  package::RequireWritableFolder(context.options.output);
  const BuildPlan plan = front_end.plan(context);

  std::vector<Published> published(plan.size());
  std::vector<ScheduledBuild> builds;
  builds.reserve(plan.size());
  for (std::size_t i = 0; i < plan.size(); ++i) {
    builds.push_back({plan[i].needs, [&, i] {
                        std::vector<Digest> needed;
                        for (const std::size_t j : plan[i].needs) {
                          needed.push_back(published[j].stamp);
                        }
                        published[i] = ArtifactBuild(context, plan[i]).Run(needed);
                      }});
  }
  RunBuilds(context.engine, builds);

  std::vector<fs::path> outputs;
  for (const Published& one : published) {
    outputs.insert(outputs.end(), one.outputs.begin(), one.outputs.end());
  }
  return outputs;
}

}  // namespace kiln::project
