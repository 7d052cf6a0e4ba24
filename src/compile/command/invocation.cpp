#include "compile/command/invocation.h"

#include <algorithm>

#include "compile/command/understood.h"
#include "compile/command/unsupported.h"

namespace kiln::compile {
namespace {

std::string LanguageOfFile(const fs::path& file) {
  const std::string suffix = file.extension();
  if (suffix == ".c") return "c";
  if (suffix == ".cu") return "cu";
  if (suffix == ".hip") return "hip";
  for (const char* cxx : {".cpp", ".cc", ".cxx", ".C", ".c++", ".cp", ".CPP"}) {
    if (suffix == cxx) return "c++";
  }
  return "";
}

bool IsDependencyOption(const Argument& argument) {
  return argument.Is({"-MD", "-MMD", "-MF", "-MT", "-MQ", "-MP"});
}

std::optional<DepfileRequest> ReadDepfileRequest(Driver driver, const Arguments& arguments,
                                                 const std::string& output) {
  if (!HasArgument(arguments, {"-MD", "-MMD"})) return std::nullopt;
  DepfileRequest request{.path = ValueOf(arguments, "-MF"),
                         .system_headers = !HasArgument(arguments, {"-MMD"}),
                         .phony_targets = HasArgument(arguments, {"-MP"}),
                         .nvcc_layout = driver == Driver::kNvcc};
  if (request.path.empty()) request.path = fs::path(output).replace_extension(".d");
  if (request.path == "-") throw Unsupported("it writes its dependencies to stdout");
  for (const Argument& argument : arguments) {
    if (argument.name == "-MT") request.targets.push_back(argument.value);
    if (argument.name == "-MQ") request.targets.push_back(QuoteForMake(argument.value));
  }
  if (request.targets.empty()) request.targets.push_back(QuoteForMake(output));
  return request;
}

// CMake names a map of modules in every C++20 compile. One that lists none changes nothing.
void DropEmptyModuleMap(const Request& request, Arguments& options) {
  constexpr std::string_view kMapper = "-fmodule-mapper=";
  const auto mapper = std::ranges::find_if(
      options, [&](const Argument& option) { return option.name.starts_with(kMapper); });
  if (mapper == options.end()) {
    if (HasArgument(options, {"-fmodules-ts"})) throw Unsupported("it may use C++ modules");
    return;
  }
  const std::optional<std::string> map =
      ReadForCommand(request.cwd / mapper->name.substr(kMapper.size()), 4096, request.confinement);
  const auto names_module = [](const std::string& line) {
    return !line.empty() && !line.starts_with("$root ");
  };
  if (!map || std::ranges::any_of(SplitLines(*map), names_module)) {
    throw Unsupported("it uses C++ modules");
  }
  mapper->name = std::string(kMapper) + "/dev/null";
  // It only shapes the part of a depfile that is about modules.
  std::erase_if(options,
                [](const Argument& option) { return option.Is({"-fdeps-format=p1689r5"}); });
}

// The compiler itself refuses, where we would write over the input.
bool WritesOverAnInput(const Request& request, const Arguments& arguments) {
  std::optional<engine::SandboxView> sandbox;
  if (request.confinement) sandbox.emplace(*request.confinement);
  const auto locate = [&](const std::string& path) {
    return sandbox ? sandbox->Locate(request.cwd / path) : request.cwd / path;
  };
  const fs::path output = locate(ValueOf(arguments, "-o"));
  std::error_code error;
  return fs::is_regular_file(output, error) &&
         std::ranges::any_of(arguments, [&](const Argument& argument) {
           return argument.IsInput() && fs::equivalent(locate(argument.value), output, error);
         });
}

Invocation InterpretCompile(const Request& request, Driver driver, const Arguments& arguments) {
  Invocation invocation{.action =
                            driver == Driver::kNvcc ? Action::kCompileCuda : Action::kCompileHost};
  std::string language = driver == Driver::kNvcc ? ValueOf(arguments, "-x") : "";
  for (const Argument& argument : arguments) {
    if (argument.IsInput()) {
      if (!invocation.source.empty()) throw Unsupported("it has more than one input");
      invocation.source = argument.value;
      invocation.language = language == "none" ? "" : language;
    } else if (argument.name == "-x") {
      language = argument.value;
    } else if (!IsDependencyOption(argument) && !argument.Is({"-c", "-o"}) &&
               !(driver == Driver::kNvcc &&
                 argument.Is({"-t", "-keep-dir", "-objtemp", "-jobserver"}))) {
      invocation.options.push_back(argument);
    }
  }
  if (invocation.language.empty()) {
    invocation.language = LanguageOfFile(invocation.source);
    const bool cxx_driver = Contains(fs::path(request.argv[0]).filename().native(), "++");
    if (invocation.language == "c" && cxx_driver) invocation.language = "c++";
  }
  const bool hipcc = IsHipcc(request.argv[0]);
  if (hipcc) invocation.action = Action::kCompileHip;
  const bool known = hipcc ? invocation.language == "cu" || invocation.language == "hip"
                           : invocation.language == "c" || invocation.language == "c++" ||
                                 (invocation.language == "cu" && driver == Driver::kNvcc);
  invocation.output = ValueOf(arguments, "-o");
  if (!known || invocation.output == "-" || invocation.output.starts_with("/dev/null")) return {};
  if (invocation.output.empty()) invocation.output = fs::path(invocation.source).stem() += ".o";
  invocation.depfile = ReadDepfileRequest(driver, arguments, invocation.output);

  if (driver == Driver::kNvcc) {
    CheckNvccOptions(invocation.options);
  } else {
    DropEmptyModuleMap(request, invocation.options);
    CheckHostOptions(invocation.options);
  }
  for (const char* name : {"DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES", "GCC_COMPARE_DEBUG"}) {
    if (request.env.contains(name)) throw Unsupported(std::string(name) + " is set");
  }
  return invocation;
}

// The driver would compile or assemble any other file first.
bool IsLinkerInput(const std::string& file) {
  return file.ends_with(".o") || file.ends_with(".a") || file.ends_with(".so") ||
         Contains(fs::path(file).filename().native(), ".so.");
}

bool IsPlainSharedLink(const Arguments& arguments) {
  const auto is_source = [](const Argument& argument) {
    return argument.IsInput() && !IsLinkerInput(argument.value);
  };
  return HasArgument(arguments, {"-shared"}) && HasArgument(arguments, {"-o"}) &&
         std::ranges::none_of(arguments, is_source) && AreLinkOptionsUnderstood(arguments);
}

bool StopsBeforeAnObject(const Arguments& arguments) {
  return HasArgument(arguments, {"-E", "-M", "-MM", "-S", "-fsyntax-only", "-ptx", "-cubin",
                                 "-fatbin", "-cuda", "-optix-ir", "-ltoir"});
}

}  // namespace

Arguments ArgumentsOf(const Request& request) {
  const Driver driver = DriverOf(request.argv.at(0));
  Strings words(request.argv.begin() + 1, request.argv.end());
  if (driver == Driver::kNvcc) {
    const std::string before = Lookup(request.env, "NVCC_PREPEND_FLAGS");
    const std::string after = Lookup(request.env, "NVCC_APPEND_FLAGS");
    words = ShellSplit(Join({before, ShellJoin(words), after}, " "));
  }
  return ParseArguments(driver, words, request.cwd, request.confinement);
}

Invocation Interpret(const Request& request) {
  const Driver driver = DriverOf(request.argv.at(0));
  const Arguments arguments = ArgumentsOf(request);
  if (StopsBeforeAnObject(arguments) || !HasArgument(arguments, {""})) return {};
  if (WritesOverAnInput(request, arguments)) return {};
  const bool compiles = HasArgument(arguments, {"-c"}) ||
                        (driver == Driver::kNvcc && HasArgument(arguments, {"-dc", "-dw"}));
  if (compiles) return InterpretCompile(request, driver, arguments);
  if (driver == Driver::kNvcc || IsHipcc(request.argv[0]) || !IsPlainSharedLink(arguments))
    return {};
  Invocation link{.action = Action::kLinkShared, .output = ValueOf(arguments, "-o")};
  std::ranges::copy_if(arguments, std::back_inserter(link.options),
                       [](const Argument& argument) { return argument.name != "-o"; });
  return link;
}

std::string SourceAmong(const Strings& argv) {
  const auto source = std::ranges::find_if(argv, [](const std::string& word) {
    return !word.starts_with('-') && !LanguageOfFile(word).empty();
  });
  return source != argv.end() ? *source : "";
}

std::string NameOfCommand(const Request& request) {
  const Strings& argv = request.argv;
  if (std::string source = SourceAmong(argv); !source.empty()) return source;
  const auto output = std::ranges::find(argv, "-o");
  return fs::path(argv.end() - output > 1 ? output[1] : argv.at(0)).filename();
}

bool BenefitsFromEngine(const Strings& argv) {
  try {
    const Arguments arguments =
        ParseArguments(DriverOf(argv.at(0)), {argv.begin() + 1, argv.end()}, {});
    const auto answers_at_once = [](const Argument& argument) {
      if (argument.IsInput()) return argument.value == "-" || argument.value.starts_with("/dev/");
      return argument.Is({"-E", "-M", "-MM", "-v", "-V", "-###", "-dryrun", "--version", "-h"}) ||
             argument.StartsWith({"-print-", "--print-", "-dump", "--help", "--list-"});
    };
    return HasArgument(arguments, {"", "-optf"}) &&
           std::ranges::none_of(arguments, answers_at_once);
  } catch (const Unsupported&) {
    return false;
  }
}

}  // namespace kiln::compile
