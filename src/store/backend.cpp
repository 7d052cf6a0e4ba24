#include "store/backend.h"

#include <fmt/core.h>
#include <unistd.h>

#include <atomic>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <ctime>

#include "base/error.h"
#include "base/files.h"
#include "base/http.h"
#include "base/text.h"
#include "store/entry.h"
#include "store/s3_signature.h"

namespace kiln::store {
namespace {

// Needs only what NFS has: a file appears by rename, and nothing is locked.
class FolderBackend : public Backend {
 public:
  explicit FolderBackend(fs::path root) : root_(std::move(root)) {}
  std::string Describe() const override { return root_; }

  std::optional<std::string> Get(const std::string& path) override {
    std::optional<std::string> file = TryReadFile(root_ / path);
    // ESTALE: another machine replaced it while we read.
    if (!file && errno != ENOENT && errno != ESTALE) ThrowSystemError("cannot read " + path);
    return file;
  }

  bool Has(const std::string& path) override { return access((root_ / path).c_str(), F_OK) == 0; }

  void Put(const std::string& path, std::string_view bytes) override {
    WriteFileAtomically(root_ / path, bytes);
  }

 private:
  fs::path root_;
};

class HttpBackend : public Backend {
 public:
  HttpBackend(std::string base, std::string token)
      : base_(std::move(base)), token_(std::move(token)) {}
  std::string Describe() const override { return http::Redact(base_); }

  std::optional<std::string> Get(const std::string& path) override {
    http::Response response = Call("GET", path);
    if (IsAbsent(response)) return std::nullopt;
    Require("GET", response);
    return std::move(response.body);
  }

  bool Has(const std::string& path) override { return Call("HEAD", path).ok(); }

  void Put(const std::string& path, std::string_view bytes) override {
    Require("PUT", Call("PUT", path, bytes));
  }

  void Cancel() override { cancelled_ = true; }

 protected:
  virtual void Authorize(http::Request& request) const {
    if (!token_.empty()) request.headers = {"Authorization: Bearer " + token_};
  }
  virtual bool IsAbsent(const http::Response& response) const { return response.status == 404; }

 private:
  http::Response Call(const char* method, const std::string& path, std::string_view body = "") {
    // A redirect could carry the credentials to another host.
    http::Request request{.url = base_ + "/" + path,
                          .method = method,
                          .body = body,
                          .follow_redirects = false,
                          .stall_seconds = body.empty() ? 5.0 : 10.0,
                          .max_bytes = kMaxEntryBytes,
                          .should_stop = [this] { return cancelled_.load(); }};
    Authorize(request);
    return http::Fetch(request);
  }

  // The body is left out: S3 quotes the request's credentials in it.
  static void Require(std::string_view method, const http::Response& response) {
    if (response.ok()) return;
    const bool refused = response.status == 401 || response.status == 403;
    throw Error(fmt::format("{} was answered with status {}{}", method, response.status,
                            refused ? "; check the credentials" : ""));
  }

  std::string base_;
  std::string token_;
  std::atomic<bool> cancelled_ = false;
};

class S3Backend : public HttpBackend {
 public:
  S3Backend(std::string address, std::string base, S3Identity identity)
      : HttpBackend(std::move(base), ""),
        address_(std::move(address)),
        identity_(std::move(identity)) {}
  std::string Describe() const override { return address_; }

 protected:
  void Authorize(http::Request& request) const override {
    if (identity_.key_id.empty()) return;  // A public bucket.
    const std::string rest = request.url.substr(request.url.find("://") + 3);
    const std::size_t slash = rest.find('/');
    request.headers = SignS3Call({request.method, rest.substr(0, slash), rest.substr(slash),
                                  HashBytes(request.body), std::time(nullptr)},
                                 identity_);
  }

  // To one who may not list the bucket, S3 denies a missing key. Bad credentials have other codes.
  bool IsAbsent(const http::Response& response) const override {
    return response.status == 403
               ? Contains(response.body, "<Code>AccessDenied<")
               : response.status == 404 && !Contains(response.body, "NoSuchBucket");
  }

 private:
  std::string address_;
  S3Identity identity_;
};

std::string EscapePath(std::string_view path) {
  std::string escaped;
  for (const unsigned char c : path) {
    const bool plain =
        std::isalnum(c) != 0 || std::string_view("/-._~").find(c) != std::string::npos;
    escaped += plain ? std::string(1, c) : fmt::format("%{:02X}", c);
  }
  return escaped;
}

std::string UnescapePath(std::string_view path) {
  std::string plain;
  for (std::size_t i = 0; i < path.size(); ++i) {
    unsigned char code = 0;
    const char* digits = path.data() + i + 1;
    const bool escape = path[i] == '%' && i + 2 < path.size() &&
                        std::from_chars(digits, digits + 2, code, 16).ptr == digits + 2;
    plain += escape ? static_cast<char>(code) : path[i];
    if (escape) i += 2;
  }
  return plain;
}

std::string WithoutFinalSlashes(std::string_view text) {
  return std::string(text.substr(0, text.find_last_not_of('/') + 1));
}

// Trimmed, since a secret pasted into a CI setting often ends in a newline.
std::string FirstSet(const Environment& env, const Strings& names,
                     const std::string& otherwise = "") {
  for (const std::string& name : names) {
    if (std::string value(Trim(Lookup(env, name))); !value.empty()) return value;
  }
  return otherwise;
}

bool IsWebAddress(std::string_view address) {
  return address.starts_with("http://") || address.starts_with("https://");
}

std::shared_ptr<Backend> OpenS3(const std::string& place, const Environment& env) {
  const std::string bucket = Split(place, '/').at(0);
  if (bucket.empty() || EscapePath(bucket) != bucket) {
    throw InputError("the remote cache's s3:// address names no valid bucket",
                     "write s3://BUCKET/FOLDER, and put credentials in AWS_ACCESS_KEY_ID and "
                     "AWS_SECRET_ACCESS_KEY");
  }
  S3Identity identity{FirstSet(env, {"AWS_ACCESS_KEY_ID"}),
                      FirstSet(env, {"AWS_SECRET_ACCESS_KEY"}),
                      FirstSet(env, {"AWS_SESSION_TOKEN"}),
                      FirstSet(env, {"AWS_REGION", "AWS_DEFAULT_REGION"}, "us-east-1")};
  if (identity.key_id.empty() != identity.secret.empty()) {
    throw InputError("only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set",
                     "set both, or neither for a public bucket");
  }
  std::string base = FirstSet(env, {"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"});
  if (!base.empty() && !IsWebAddress(base)) {
    throw InputError("AWS_ENDPOINT_URL is not a web address", "start it with https:// or http://");
  }
  if (!base.empty()) {
    base = WithoutFinalSlashes(base) + "/" + bucket;
  } else if (Contains(bucket, ".")) {  // Amazon's certificate would not cover such a host name.
    base = fmt::format("https://s3.{}.amazonaws.com/{}", identity.region, bucket);
  } else {
    base = fmt::format("https://{}.s3.{}.amazonaws.com", bucket, identity.region);
  }
  return std::make_shared<S3Backend>(
      "s3://" + place, base + EscapePath(place.substr(bucket.size())), std::move(identity));
}

}  // namespace

std::shared_ptr<Backend> OpenBackend(std::string_view address, const Environment& env) {
  if (!Contains(address, "://")) return std::make_shared<FolderBackend>(Absolute(address));
  if (address.starts_with("file:///")) {
    return std::make_shared<FolderBackend>(Absolute(UnescapePath(address.substr(7))));
  }
  if (address.starts_with("s3://")) return OpenS3(WithoutFinalSlashes(address.substr(5)), env);
  const std::string base = WithoutFinalSlashes(address);
  if (IsWebAddress(base) && base.find_first_of("?# ") == std::string::npos) {
    return std::make_shared<HttpBackend>(base, FirstSet(env, {"TORCHKILN_REMOTE_TOKEN"}));
  }
  throw InputError(
      fmt::format("'{}' cannot be a remote cache", http::Redact(address)),
      "give file:///FOLDER, https://HOST/FOLDER (with no query) or s3://BUCKET/FOLDER");
}

Strings CredentialVariables(std::string_view address) {
  Strings names = {"TORCHKILN_REMOTE_CACHE", "TORCHKILN_REMOTE_TOKEN"};
  if (address.starts_with("s3://")) {
    names.insert(names.end(), {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"});
  }
  return names;
}

}  // namespace kiln::store
