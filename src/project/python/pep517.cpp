#include "project/python/pep517.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "base/toml.h"
#include "project/python/conventions.h"
#include "project/python/installer.h"
#include "source/python_script.h"

namespace kiln::project::python {
namespace {

// Each round of installing reaches one level deeper into the requirements' own dependencies.
constexpr int kMaxLayers = 10;

// What data/build_wheel.py answered. The project's code could have written it.
struct BackendReply {
  std::string log;
  std::string wheel;
  Strings missing;
  Strings notes;
};

BackendReply CallBackend(const toolchain::Python& python, ScriptRunner& scripts,
                         const WheelJob& job, const Environment& env, bool check_requirements) {
  const fs::path reply_file = job.results / "reply.json";
  RemoveTree(reply_file);
  nlohmann::json request = WheelRequest(job.system, job.config_settings, check_requirements);
  request["for_other_machines"] = job.for_other_machines;
  Command command = source::ScriptCommand(python.executable, job.support / "scripts",
                                          "project/python/data/build_wheel.py", request);
  command.argv.push_back(reply_file);
  command.cwd = job.project;
  command.env = env;
  ProcessResult result = scripts.Run(std::move(command));
  BackendReply reply{.log = std::move(result.out)};
  if (result.signal != 0) reply.log += fmt::format("\nended by signal {}\n", result.signal);
  if (!result.ok() || !fs::is_regular_file(fs::symlink_status(reply_file))) return reply;
  try {
    const nlohmann::json json = nlohmann::json::parse(ReadFile(reply_file));
    reply.wheel = json.value("wheel", "");
    reply.missing = json.value("missing", Strings());
    reply.notes = json.value("notes", Strings());
  } catch (const nlohmann::json::exception& error) {
    reply.log += error.what();
  }
  return reply;
}

void UseLayer(const fs::path& layer, Environment& env) {
  env["TORCHKILN_LAYERS"] += layer.string() + ":";
  // After the shims, which are first in both.
  for (const auto& [name, folder] : {std::pair{"PYTHONPATH", layer}, {"PATH", layer / "bin"}}) {
    Strings folders = SplitAny(Lookup(env, name), ":");
    folders.insert(folders.begin() + (folders.empty() ? 0 : 1), folder);
    env[name] = Join(folders, ":");
  }
}

// False, after a warning, if they cannot be had: many a build needs less than it lists.
bool AddLayer(const Context& context, const toolchain::Python& python, const Strings& missing,
              const fs::path& layer, Environment& env) {
  log::Info("Installing build requirements outside the environment: " + Join(missing, ", "));
  try {
    InstallIntoFolder(python, missing, layer, context.env, context.options.offline);
  } catch (const Error& error) {
    log::Warn(fmt::format("building without {}: {}", Join(missing, ", "), error.what()),
              "if the build needs them, install them in the environment");
    return false;
  }
  UseLayer(layer, env);
  return true;
}

}  // namespace

BuildSystem BuildSystem::Read(const fs::path& project, const std::string& shown) {
  BuildSystem system;
  if (!fs::exists(project / "pyproject.toml")) {
    if (fs::exists(project / "setup.py")) return system;
    if (fs::exists(project / "build.toml")) {
      throw InputError(shown + " holds a Hub kernel, and those are built from a folder",
                       "clone or unpack it, and build that");
    }
    throw InputError(shown + " has no pyproject.toml or setup.py",
                     "if the project lies deeper in a URL, end that with #subdirectory=DIR");
  }
  const TomlValue document = TomlValue::Read(project / "pyproject.toml", shown + "/pyproject.toml");
  if (const TomlValue* table = document.Find("build-system")) {
    system = {table->StringListOr("requires", system.requirements),
              table->StringOr("build-backend", system.backend),
              table->StringListOr("backend-path")};
  }
  if (const TomlValue* table = document.Find("project")) {
    system.requires_python = table->StringOr("requires-python");
  }
  return system;
}

void MendProjectFile(const fs::path& project) {
  const fs::path file = project / "pyproject.toml";
  if (!fs::is_regular_file(file)) return;
  const std::string text = AsUtf8(ReadTextFile(file));
  if (text != ReadFile(file)) WriteFileAtomically(file, text);
}

nlohmann::json ConfigSettings(const Strings& assignments) {
  nlohmann::json settings = nlohmann::json::object();
  for (const std::string& assignment : assignments) {
    const std::size_t equals = assignment.find('=');
    if (equals == std::string::npos) {
      throw InputError(fmt::format("--config-setting '{}' has no value", assignment),
                       "write it as NAME=VALUE");
    }
    nlohmann::json& value = settings[assignment.substr(0, equals)];
    if (value.is_string()) value = nlohmann::json::array({value});
    if (value.is_null()) {
      value = assignment.substr(equals + 1);
    } else {
      value.push_back(assignment.substr(equals + 1));
    }
  }
  return settings;
}

nlohmann::json WheelRequest(const BuildSystem& system, const Strings& config_settings,
                            bool check_requirements) {
  return {{"requires", system.requirements},
          {"backend", system.backend},
          {"backend_path", system.backend_path},
          {"requires_python", system.requires_python},
          {"config_settings", ConfigSettings(config_settings)},
          {"check_requirements", check_requirements}};
}

WheelResult BuildWheel(const Context& context, const toolchain::Python& python,
                       ScriptRunner& scripts, const WheelJob& job) {
  MakeDirectories(job.results);
  Environment env = scripts.env();
  AnswerEveryProcess(env);
  if (!job.layer.empty()) UseLayer(job.layer, env);
  BackendReply reply = CallBackend(python, scripts, job, env, true);
  Strings previous;
  for (int round = 1; !reply.missing.empty(); ++round) {
    const fs::path layer = job.support / fmt::format("layer-{}", round) / "site-packages";
    const bool added = reply.missing != previous && round <= kMaxLayers &&
                       AddLayer(context, python, reply.missing, layer, env);
    previous = reply.missing;
    reply = CallBackend(python, scripts, job, env, added);
    if (!added) break;
  }
  for (const std::string& note : reply.notes) log::Note(note);
  const fs::path wheel = job.results / fs::path(reply.wheel).filename();
  const bool built = fs::is_regular_file(fs::symlink_status(wheel));
  return {built ? wheel : fs::path(), std::move(reply.log)};
}

}  // namespace kiln::project::python
