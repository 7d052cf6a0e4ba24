#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/text.h"
#include "source/index.h"

// Which packages a set of requirements comes to, and in what form each can be had. None of their
// code runs: see data/choose_packages.py.
namespace kiln::source {

struct WantedSource {
  std::string text;  // A SOURCE, or the path of a wheel.
  std::string name;  // If the caller knows it.
  Strings extras;
  Strings needs;             // Requirements that the caller knows it to have.
  bool from_source = false;  // Whether a ready wheel will not do.
  bool labelled = false;     // Whether only a version with a local part will.
};

struct PackageQuery {
  std::vector<WantedSource> sources;
  Strings files;                             // Of requirements, or locks.
  std::map<std::string, std::string> texts;  // Of those files that could be read only once.
  std::string folder;      // For downloads. Asking again with the same one repeats none.
  std::string pip_folder;  // Where a pip that has to be unpacked first is kept.
  std::string output;      // A wheel there with the right hash is not downloaded.
  // Whether what is asked for by name may be one that is installed, as a dependency always may.
  bool keep_installed = false;
  bool no_dependencies = false;
  // Why not to take a wheel, by its file name, or an installed package, by its name.
  std::map<std::string, std::string> unfit;
  std::map<std::string, std::string> built;  // Each source's wheel, by place; "" if it failed.
};

struct ChosenPackage {
  std::string name;     // Normalised. Its place, if only a build can tell.
  std::string version;  // "" likewise.
  std::string kind;     // "installed", "wheel", "source" or "failed"
  std::string place;    // A file or folder on this machine, or a git URL.
  std::string origin;   // Where that came from, as a SOURCE.
  std::string reason;   // Why it failed.
  bool from_index = false;
  bool has_sdist = false;
  bool is_root = false;  // Asked for, rather than needed by another.
  int source = -1;       // Which of the query's sources it is.
  Strings config_settings;
  // Others of the answer that it needs once installed, and to be built. Before it is built, both
  // are forecasts.
  Strings needs;
  Strings build_needs;
};

struct PackageChoice {
  std::vector<ChosenPackage> packages;
  Environment variables;  // The index options of the files, as pip's variables.
  Strings warnings;
  // Whether a source has yet to tell its name, which may be one that was looked for on the index.
  bool provisional = false;
};

// Throws InputError for a file that cannot be read, or that asks for another Torch.
PackageChoice ChoosePackages(const IndexAccess& access, const PackageQuery& query);

}  // namespace kiln::source
