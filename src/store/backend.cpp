#include "store/backend.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <ctime>
#include <map>
#include <mutex>

#include "base/error.h"
#include "base/files.h"
#include "base/http.h"
#include "base/log.h"
#include "base/text.h"
#include "base/url.h"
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

constexpr std::string_view kUploadType = "application/octet-stream";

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
  // Gives the request its address and credentials, and makes it.
  virtual http::Response Send(http::Request request, const std::string& path) {
    request.url = base_ + "/" + path;
    if (!token_.empty()) request.headers.push_back("Authorization: Bearer " + token_);
    return http::Fetch(request);
  }
  virtual bool IsAbsent(const http::Response& response) const { return response.status == 404; }
  // Never the body itself: S3 quotes the request's credentials in it.
  virtual std::string Explain(const http::Response& response) const {
    return response.status == 401 || response.status == 403 ? "; check the credentials" : "";
  }

 private:
  http::Response Call(std::string_view method, const std::string& path,
                      std::string_view body = "") {
    // A redirect could carry the credentials to another host.
    http::Request request{.method = std::string(method),
                          .body = body,
                          .follow_redirects = false,
                          .stall_seconds = body.empty() ? 5.0 : 10.0,
                          .max_bytes = kMaxEntryBytes,
                          .should_stop = [this] { return cancelled_.load(); }};
    if (method == "PUT") request.headers = {fmt::format("Content-Type: {}", kUploadType)};
    http::Response response = Send(std::move(request), path);
    if (response.status != 429 && response.status != 503) return response;
    const std::string& wait = response.headers["retry-after"];
    unsigned seconds = 0;  // Stays so for a date.
    std::from_chars(wait.data(), wait.data() + wait.size(), seconds);
    throw ServerBusy(Refusal(method, response), seconds);
  }

  std::string Refusal(std::string_view method, const http::Response& response) const {
    return fmt::format("{} was answered with status {}{}", method, response.status,
                       Explain(response));
  }

  void Require(std::string_view method, const http::Response& response) const {
    if (!response.ok()) throw Error(Refusal(method, response));
  }

  std::string base_;
  std::string token_;
  std::atomic<bool> cancelled_ = false;
};

// "" unless it is letters, digits and dashes, since it goes into messages and host names.
std::string PlainWord(std::string_view text) {
  const auto plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-'; };
  return std::string(text.size() <= 64 && std::ranges::all_of(text, plain) ? text : "");
}

// "AccessDenied", from the <Code> of an error's body.
std::string S3ErrorField(const http::Response& response, std::string_view name) {
  const std::string tag = fmt::format("<{}>", name);
  const std::size_t at = response.ok() ? std::string::npos : response.body.find(tag);
  if (at == std::string::npos) return "";
  const std::string_view rest = std::string_view(response.body).substr(at + tag.size());
  return PlainWord(rest.substr(0, rest.find('<')));
}

struct S3Place {
  std::string address;   // As it was given.
  std::string endpoint;  // Empty: Amazon's.
  std::string bucket;
  std::string prefix;  // Escaped, with a "/" before it.

  std::string Url(const std::string& region) const {
    if (!endpoint.empty()) return fmt::format("{}/{}{}", endpoint, bucket, prefix);
    // Amazon's certificate would not cover a host name with the bucket's dots.
    return Contains(bucket, ".")
               ? fmt::format("https://s3.{}.amazonaws.com/{}{}", region, bucket, prefix)
               : fmt::format("https://{}.s3.{}.amazonaws.com{}", bucket, region, prefix);
  }
};

class S3Backend : public HttpBackend {
 public:
  S3Backend(S3Place place, S3Identity identity)
      : HttpBackend("", ""), place_(std::move(place)), identity_(std::move(identity)) {}
  std::string Describe() const override { return place_.address; }

  std::string Suspicion() const override {
    if (!denied_ || admitted_) return "";
    return "denied every request (403): " +
           (Identity().key_id.empty()
                ? std::string(kNoKeys)
                : "either it is empty and may not be listed, or the credentials lack s3:GetObject");
  }

 protected:
  http::Response Send(http::Request request, const std::string& path) override {
    const S3Identity identity = Identity();
    http::Response response = SendAs(identity, request, path);
    std::string region = PlainWord(response.headers["x-amz-bucket-region"]);
    if (region.empty()) region = S3ErrorField(response, "Region");
    if (!response.ok() && response.status != 404 && !region.empty() && region != identity.region) {
      MoveToRegion(region);
      response = SendAs(Identity(), request, path);
    }
    if (response.status == 403) denied_ = true;
    if (response.ok() || response.status == 404) admitted_ = true;
    return response;
  }

  // To one who may not list the bucket, S3 denies a missing key. Bad credentials have other codes.
  bool IsAbsent(const http::Response& response) const override {
    const std::string code = S3ErrorField(response, "Code");
    return response.status == 403 ? code == "AccessDenied"
                                  : response.status == 404 && code != "NoSuchBucket";
  }

  std::string Explain(const http::Response& response) const override {
    static const std::map<std::string, std::string> cures = {
        {"AccessDenied", "the credentials need s3:PutObject, or pass --remote-read-only"},
        {"AuthorizationHeaderMalformed", "set AWS_REGION to the bucket's region"},
        {"ExpiredToken", "the credentials have expired"},
        {"InvalidAccessKeyId", "check the credentials: AWS_ACCESS_KEY_ID"},
        {"NoSuchBucket", "check the bucket's name and AWS_ENDPOINT_URL"},
        {"PermanentRedirect", "set AWS_REGION to the bucket's region"},
        {"RequestTimeTooSkewed", "this machine's clock is wrong"},
        {"SignatureDoesNotMatch", "check the credentials: AWS_SECRET_ACCESS_KEY"}};
    const std::string code = S3ErrorField(response, "Code");
    if (code.empty()) return HttpBackend::Explain(response);
    if (response.status == 403 && Identity().key_id.empty()) {
      return fmt::format(" ({}); {}", code, kNoKeys);
    }
    return fmt::format(" ({}){}", code, cures.contains(code) ? "; " + cures.at(code) : "");
  }

 private:
  static constexpr std::string_view kNoKeys =
      "set the credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, since profiles and "
      "roles are not read; `aws configure export-credentials --format env` prints them";

  S3Identity Identity() const {
    const std::lock_guard lock(mutex_);
    return identity_;
  }

  void MoveToRegion(const std::string& region) {
    const std::lock_guard lock(mutex_);
    if (identity_.region == region) return;
    log::Note(fmt::format("{0} is in the region {1}, not {2}; set AWS_REGION={1}", place_.address,
                          region, identity_.region));
    identity_.region = region;
  }

  http::Response SendAs(const S3Identity& identity, http::Request request,
                        const std::string& path) const {
    request.url = place_.Url(identity.region) + "/" + path;
    if (identity.key_id.empty()) return http::Fetch(request);  // A public bucket.
    const std::string rest = request.url.substr(request.url.find("://") + 3);
    const std::size_t slash = rest.find('/');
    request.headers = SignS3Call(
        {request.method, rest.substr(0, slash), rest.substr(slash), HashBytes(request.body),
         std::time(nullptr), std::string(request.method == "PUT" ? kUploadType : "")},
        identity);
    return http::Fetch(request);
  }

  const S3Place place_;
  mutable std::mutex mutex_;
  S3Identity identity_;  // Guarded, since its region may change.
  std::atomic<bool> denied_ = false;
  std::atomic<bool> admitted_ = false;
};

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
  const std::string endpoint = FirstSet(env, {"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"});
  if (!endpoint.empty() && !IsWebAddress(endpoint)) {
    throw InputError("AWS_ENDPOINT_URL is not a web address", "start it with https:// or http://");
  }
  return std::make_shared<S3Backend>(S3Place{"s3://" + place, WithoutFinalSlashes(endpoint), bucket,
                                             EscapePath(place.substr(bucket.size()))},
                                     std::move(identity));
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
