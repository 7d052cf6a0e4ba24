#include "compile/command/clangd.h"

#include <map>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "compile/command/invocation.h"
#include "compile/command/unsupported.h"

namespace kiln::compile {
namespace {

// Older versions of Clang include these in every CUDA source. CUDA 12 has dropped the first, and
// the second comes with cuRAND.
constexpr const char* kHeadersClangExpects[] = {"texture_fetch_functions.h",
                                                "curand_mtgp32_kernel.h"};

void AddOptionsForClangd(const Arguments& options, Strings& argv) {
  for (const Argument& option : options) {
    if (option.name == "-Xcompiler") {
      AddOptionsForClangd(ParseArguments(Driver::kHost, SplitAny(option.value, ", "), {}), argv);
    } else if (option.name == "-std") {
      argv.push_back("-std=" + option.value);
    } else if (option.Is({"-I", "-isystem", "-iquote", "-idirafter", "-include", "-D", "-U",
                          "--sysroot", "-pthread", "-Wall", "-Wextra"}) ||
               option.StartsWith({"-std=", "-march=", "-mavx", "-msse", "-mfma", "-mf16c"})) {
      option.AppendTo(argv);
    }
  }
}

// The source is read as the host pass reads it, with kernels and device functions included.
Strings CudaCommandForClangd(const Request& request, const fs::path& project) {
  const fs::path toolkit = fs::weakly_canonical(request.argv[0]).parent_path().parent_path();
  return {"clang++",
          "-xcuda",
          "--cuda-host-only",
          "-nocudalib",
          "--cuda-path=" + toolkit.native(),
          "-Wno-unknown-cuda-version",
          "-D__CLANG_CUDA_TEXTURE_INTRINSICS_H__",  // They are for toolkits before CUDA 12.
          "-Xclang",
          "-fcuda-allow-variadic-functions",  // libcu++ declares some.
          "-idirafter",
          toolkit / "include" / "cccl",
          "-idirafter",
          ClangdFolder(project) / "include"};
}

// Null for anything but a compile of one of the project's files.
nlohmann::json EntryForClangd(const Request& request, const fs::path& project) try {
  const Invocation invocation = Interpret(request);
  const fs::path source = Absolute(invocation.source, request.cwd);
  if (invocation.source.empty() || invocation.language == "hip" || !IsWithin(source, project))
    return nullptr;
  Strings argv = invocation.language == "cu"  ? CudaCommandForClangd(request, project)
                 : invocation.language == "c" ? Strings{"clang", "-xc"}
                                              : Strings{"clang++", "-xc++"};
  AddOptionsForClangd(invocation.options, argv);
  argv.insert(argv.end(), {"-c", source});
  return {{"directory", request.cwd.native()}, {"file", source.native()}, {"arguments", argv}};
} catch (const Unsupported&) {
  return nullptr;
}

// A sandboxed script may have left a link there, and CMake's users keep one to their own file.
fs::path WithoutLinks(const fs::path& project, const fs::path& file) {
  for (fs::path part = file; part != project && part.has_relative_path();
       part = part.parent_path()) {
    if (fs::is_symlink(part)) throw Error(part.string() + " is a link");
  }
  return file;
}

void WriteClangdHeaders(const fs::path& project, std::map<fs::path, std::string> headers) {
  headers[".gitignore"] = "*\n";
  for (const char* name : kHeadersClangExpects) headers[fs::path("include") / name] = "";
  for (const auto& [name, text] : headers) {
    const fs::path file = WithoutLinks(project, ClangdFolder(project) / name);
    if (ReadForCommand(file, text.size() + 1, {}) != text) WriteFileAtomically(file, text);
  }
}

void MergeCompileCommands(const fs::path& project, const std::vector<Request>& requests) {
  const fs::path file = WithoutLinks(project, project / "compile_commands.json");
  const nlohmann::json old =
      nlohmann::json::parse(ReadForCommand(file, 1 << 30, {}).value_or("[]"));
  std::map<fs::path, nlohmann::json> entries;
  for (const nlohmann::json& entry : old) {
    entries[Absolute(entry.at("file").get<std::string>(),
                     entry.at("directory").get<std::string>())] = entry;
  }
  for (const Request& request : requests) {
    const nlohmann::json entry = EntryForClangd(request, project);
    if (!entry.is_null()) entries[entry["file"].get<std::string>()] = entry;
  }
  nlohmann::json all = nlohmann::json::array();
  for (const auto& [source, entry] : entries) {
    if (fs::exists(source)) all.push_back(entry);
  }
  if (all != old) WriteFileAtomically(file, all.dump(1) + "\n");
}

}  // namespace

fs::path ClangdFolder(const fs::path& project) { return project / ".cache" / "torchkiln"; }

void WriteCompileCommands(const fs::path& project, const std::vector<Request>& requests,
                          const std::map<fs::path, std::string>& headers) {
  try {
    MergeCompileCommands(project, requests);
    WriteClangdHeaders(project, headers);
  } catch (const std::exception& error) {
    log::Warn("not writing " + (project / "compile_commands.json").string() + ": " + error.what());
  }
}

}  // namespace kiln::compile
