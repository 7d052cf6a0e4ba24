#include "compile/command/depfile.h"

namespace kiln::compile {

std::string QuoteForMake(std::string_view path) {
  std::string quoted;
  for (const char c : path) {
    if (c == ' ' || c == '\t' || c == '#') quoted += '\\';
    if (c == '$') quoted += '$';
    quoted += c;
  }
  return quoted;
}

Strings FilesInDepfile(std::string_view text) {
  Strings files(1);
  for (std::size_t at = text.find(':') + 1; at < text.size() && text[at] != '\n'; ++at) {
    const std::string_view pair = text.substr(at, 2);
    if (pair == "\\ " || pair == "\\\t" || pair == "\\#" || pair == "\\:" || pair == "$$") {
      files.back() += text[++at];
    } else if (text[at] == ' ' || pair == "\\\n") {
      at += text[at] == ' ' ? 0 : 1;
      files.emplace_back();
    } else {
      files.back() += text[at];
    }
  }
  std::erase(files, "");
  return files;
}

std::string FormatDepfile(const DepfileRequest& request, const Strings& files) {
  constexpr std::size_t kGccWidth = 72;
  std::string text = Join(request.targets, " ") + (request.nvcc_layout ? " :" : ":");
  std::size_t column = text.size();
  Strings names;
  for (std::string_view file : files) {
    while (!request.nvcc_layout && file.starts_with("./")) file.remove_prefix(2);
    const std::string& name = names.emplace_back(QuoteForMake(file));
    if (request.nvcc_layout ? names.size() > 1 : column + name.size() > kGccWidth) {
      text += request.nvcc_layout ? " \\\n   " : " \\\n";
      column = 0;
    }
    text.append(" ").append(name);
    column += name.size() + 1;
  }
  text += '\n';
  for (std::size_t i = 1; request.phony_targets && i < names.size(); ++i) text += names[i] + ":\n";
  return text;
}

}  // namespace kiln::compile
