#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace kiln {

// A failure that is shown to the user. The message names the file, the place and the cause; the
// hint is the next step. Exit status 1.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, std::string hint = "")
      : std::runtime_error(message), hint_(std::move(hint)) {}
  const std::string& hint() const { return hint_; }

 private:
  std::string hint_;
};

// Bad usage or bad input. Exit status 2.
class InputError : public Error {
 public:
  using Error::Error;
};

// The user asked to stop. Exit status 130. Not an Error, so that no fallback swallows it.
class Interrupted : public std::exception {
 public:
  const char* what() const noexcept override { return "interrupted"; }
};

// Throws an Error that reads "<action>: <what errno says>".
[[noreturn]] void ThrowSystemError(const std::string& action);

}  // namespace kiln
