#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/environment.h"
#include "base/error.h"
#include "base/text.h"

namespace kiln::store {

// The server asks for fewer requests, as S3 does while it scales a new prefix.
class ServerBusy : public Error {
 public:
  ServerBusy(const std::string& message, double seconds) : Error(message), seconds_(seconds) {}
  double seconds() const { return seconds_; }  // Its Retry-After, or 0.

 private:
  double seconds_;
};

// Where a remote cache keeps its files, by relative path. It is trusted with nothing: callers
// verify what it returns. Safe for many threads; throws Error when it cannot answer.
class Backend {
 public:
  virtual ~Backend() = default;
  virtual std::string Describe() const = 0;  // Holds no secret.
  virtual std::optional<std::string> Get(const std::string& path) = 0;
  virtual bool Has(const std::string& path) = 0;
  virtual void Put(const std::string& path, std::string_view bytes) = 0;
  // Makes the calls under way give up soon, where it can.
  virtual void Cancel() {}
  // A fault that no single call shows, but all of them so far suggest; or "".
  virtual std::string Suspicion() const { return ""; }
};

// For a folder or a file://, http://, https:// or s3:// address, with credentials from the address
// or from `env`. Makes no contact. Throws InputError.
std::shared_ptr<Backend> OpenBackend(std::string_view address, const Environment& env);

// The variables that may hold secrets for a remote cache at `address`, which may be empty.
Strings CredentialVariables(std::string_view address);

}  // namespace kiln::store
