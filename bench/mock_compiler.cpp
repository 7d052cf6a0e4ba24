// Stands in for gcc and for each of nvcc's stages, and compiles nothing: see bench/scale.py. Every
// file that it is told to write gets the source's name, so no two sources share a step.
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

namespace {

bool NamesOutput(const std::string& option) {
  return option == "-o" || option == "--gen_c_file_name" || option == "--stub_file_name" ||
         option == "--gen_device_file_name";
}

std::string FirstLineOf(const std::string& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv, argv + argc);
  const auto has = [&](const char* word) { return std::ranges::count(words, word) != 0; };
  const std::string name = std::filesystem::path(words[0]).filename();
  const bool is_host = name == "gcc" || name == "g++";
  const bool preprocesses = has("-Wp,-v");
  if (has("-shared")) pause();                   // The benchmark ends here.
  if (is_host && !preprocesses && !has("-c")) {  // A question about the compiler.
    std::string real = "/usr/bin/" + name;
    argv[0] = real.data();
    return execv(argv[0], argv);
  }

  std::vector<std::string> outputs;
  std::string mark;
  for (std::size_t i = 1; i < words.size(); ++i) {
    const std::string& word = words[i];
    const std::string value = word.substr(word.rfind('=') + 1);
    if (NamesOutput(words[i - 1])) {
      outputs.push_back(word);
    } else if (word.starts_with("--embedded-fatbin=")) {
      outputs.push_back(value);
    } else if (std::filesystem::is_regular_file(value)) {
      mark += FirstLineOf(value);
    }
  }
  for (const std::string& output : outputs) std::ofstream(output) << mark << '\n';
  if (preprocesses) std::cerr << "#include <...> search starts here:\nEnd of search list.\n";
  if (is_host && has("-c") && !preprocesses) std::ofstream(FINISHED_LOG, std::ios::app) << '.';
}
