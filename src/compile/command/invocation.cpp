#include "compile/command/invocation.h"

#include <algorithm>

#include "compile/command/unsupported.h"
#include "compile/compiler.h"
#include "compile/drivers/hip.h"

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

void CheckNvccOptions(const Arguments& options) {
  for (const Argument& option : options) {
    const bool reads_gpu = option.name == "-arch" && option.value == "native";
    if (reads_gpu || option.Is({"-keep", "-save-temps", "-clean", "-odir", "-time", "-v",
                                "-fdevice-time-trace", "-dlink"})) {
      throw Unsupported(Join(ToWords({option}), " ") + " needs nvcc to run whole");
    }
  }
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
               !(driver == Driver::kNvcc && argument.Is({"-t", "-keep-dir"}))) {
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
    CheckHostOptions(invocation.options);
  }
  for (const char* name : {"DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES", "GCC_COMPARE_DEBUG"}) {
    if (request.env.contains(name)) throw Unsupported(std::string(name) + " is set");
  }
  return invocation;
}

// The driver would compile or assemble any other file first, unseen by the linker's trace.
bool IsLinkerInput(const std::string& file) {
  return file.ends_with(".o") || file.ends_with(".a") || file.ends_with(".so") ||
         Contains(fs::path(file).filename().native(), ".so.");
}

// Whether the link writes one file only, with a linker whose trace we can read.
bool IsPlainSharedLink(const Arguments& arguments) {
  const auto unusual = [](const Argument& argument) {
    if (argument.IsInput()) return !IsLinkerInput(argument.value);
    if (argument.name.starts_with("-fuse-ld=")) return argument.name != "-fuse-ld=bfd";
    if (argument.StartsWith({"-save-temps", "-specs", "-fprofile", "-x", "--ld-path"})) return true;
    if (!argument.StartsWith({"-Wl,", "-Xlinker"})) return false;
    return std::ranges::any_of(SplitAny(argument.name + "," + argument.value, ","), [](auto& word) {
      return Argument{word}.StartsWith({"-Map", "--Map", "-M", "--print", "--trace", "--verbose",
                                        "--dependency-file", "--out-implib", "--cref", "@"}) ||
             Argument{word}.Is({"-t", "-y", "-v", "-V", "-o", "--build-id=uuid"});
    });
  };
  return HasArgument(arguments, {"-shared"}) && HasArgument(arguments, {"-o"}) &&
         std::ranges::none_of(arguments, unusual);
}

bool StopsBeforeAnObject(const Arguments& arguments) {
  return HasArgument(arguments, {"-E", "-M", "-MM", "-S", "-fsyntax-only", "-ptx", "-cubin",
                                 "-fatbin", "-cuda", "-optix-ir", "-ltoir"});
}

}  // namespace

void CheckHostOptions(const Arguments& options) {
  for (const Argument& option : options) {
    const bool passes_macro =
        option.StartsWith({"-Wp,-D", "-Wp,-U"}) && !Contains(option.name, ",-M");
    const bool unusual =
        option.StartsWith({"-fprofile",
                           "-fauto-profile",
                           "-fbranch-probabilities",
                           "--coverage",
                           "-coverage",
                           "-ftest-coverage",
                           "-fplugin",
                           "-fpass-plugin",
                           "-fdump-",
                           "-fmodule",
                           "-fcallgraph-info",
                           "-fstack-usage",
                           "-fopt-info",
                           "-fsave-optimization-record",
                           "-ftime-",
                           "-gsplit-dwarf",
                           "-save-temps",
                           "--save-temps",
                           "-specs",
                           "--specs",
                           "--config",
                           "-fsanitize-blacklist",
                           "-fsanitize-ignorelist",
                           "-fpreprocessed",
                           "-fdirectives-only",
                           "-finput-charset",
                           "-fpch-",
                           "-traditional",
                           "-dump",
                           "-iprefix",
                           "-iwithprefix",
                           "-Xclang",
                           "-Xpreprocessor",
                           "-M",
                           "--include",
                           "--output",
                           "--define",
                           "--language",
                           "-imultilib",
                           "-isystem-after",
                           "-frecord-",
                           "-fdiagnostics-format"}) ||
        option.Is({"-wrapper", "-include-pch", "-aux-info", "-H", "-P", "-C", "-CC", "-g3",
                   "-ggdb3", "-v", "-dD", "-dM"}) ||
        (option.name.starts_with("-Wp,") && !passes_macro) ||
        (option.StartsWith({"-Wa,", "-Xassembler"}) &&
         Contains(option.name + "," + option.value, ",-a")) ||
        (option.name == "-I" && (option.value == "-" || option.value.starts_with('='))) ||
        (option.name.starts_with("-include") && option.name != "-include");
    if (unusual) throw Unsupported(option.name + " needs the compiler to run whole");
  }
}

Invocation Interpret(const Request& request) {
  const Driver driver = DriverOf(request.argv.at(0));
  Strings words(request.argv.begin() + 1, request.argv.end());
  if (driver == Driver::kNvcc) {
    const std::string before = Lookup(request.env, "NVCC_PREPEND_FLAGS");
    const std::string after = Lookup(request.env, "NVCC_APPEND_FLAGS");
    words = ShellSplit(Join({before, ShellJoin(words), after}, " "));
  }
  const Arguments arguments = ParseArguments(driver, words, request.cwd);
  if (StopsBeforeAnObject(arguments) || !HasArgument(arguments, {""})) return {};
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
