#include <cstdlib>

#include "compile/command/invocation.h"
#include "compile/command/unsupported.h"
#include "fuzz.h"

void Fuzz(std::string_view input) {
  namespace compile = kiln::compile;
  const kiln::Strings words = kiln::ShellSplit(input);
  if (kiln::ShellSplit(kiln::ShellJoin(words)) != words) std::abort();
  for (const char* program : {"/bin/g++", "/bin/nvcc", "/bin/hipcc"}) {
    compile::Request request{.argv = words};  // With no folder, no response file is read.
    request.argv.insert(request.argv.begin(), program);
    try {
      compile::NameOfCommand(request);
      compile::ToWords(compile::Interpret(request).options);
    } catch (const compile::Unsupported&) {
      // It would run as it is.
    }
  }
}
