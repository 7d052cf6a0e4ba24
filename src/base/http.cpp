#include "base/http.h"

#include <curl/curl.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/core.h>

#include <chrono>
#include <cmath>
#include <cstdlib>
#include <memory>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/version.h"

namespace kiln::http {
namespace {

struct Curl {
  void* library = Open();
  decltype(&curl_global_init) global_init = Find<decltype(global_init)>("curl_global_init");
  decltype(&curl_easy_init) init = Find<decltype(init)>("curl_easy_init");
  decltype(&curl_easy_cleanup) cleanup = Find<decltype(cleanup)>("curl_easy_cleanup");
  decltype(&curl_easy_reset) reset = Find<decltype(reset)>("curl_easy_reset");
  decltype(&curl_easy_setopt) set = Find<decltype(set)>("curl_easy_setopt");
  decltype(&curl_easy_getinfo) get = Find<decltype(get)>("curl_easy_getinfo");
  decltype(&curl_easy_perform) perform = Find<decltype(perform)>("curl_easy_perform");
  decltype(&curl_easy_strerror) describe = Find<decltype(describe)>("curl_easy_strerror");
  decltype(&curl_slist_append) append = Find<decltype(append)>("curl_slist_append");
  decltype(&curl_slist_free_all) free_list = Find<decltype(free_list)>("curl_slist_free_all");
  CURLcode started = global_init(CURL_GLOBAL_DEFAULT);

  static void* Open() {
    for (const char* name : {"libcurl.so.4", "libcurl-gnutls.so.4"}) {
      if (void* found = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return found;
    }
    throw Error("HTTP needs libcurl, which is not installed", "install the package libcurl4");
  }

  template <typename Function>
  Function Find(const char* name) const {
    void* symbol = dlsym(library, name);
    if (symbol == nullptr) throw Error(fmt::format("the installed libcurl lacks {}", name));
    return reinterpret_cast<Function>(symbol);
  }
};

const Curl& LoadCurl() {
  static const Curl curl;
  return curl;
}

// One request under way. Its static members are libcurl's callbacks.
struct Transfer {
  const Request& request;
  std::function<bool(std::string_view)> consume;
  curl_off_t moved = 0;
  std::chrono::steady_clock::time_point moved_at = std::chrono::steady_clock::now();
  bool stalled = false;
  Response response;

  static std::size_t Header(char* data, std::size_t /*one*/, std::size_t size, Transfer* self) {
    const std::string_view line(data, size);
    if (const std::size_t colon = line.find(':'); colon != line.npos) {
      self->response.headers[ToLower(line.substr(0, colon))] = Trim(line.substr(colon + 1));
    }
    return size;
  }

  static std::size_t Write(char* data, std::size_t /*one*/, std::size_t size, Transfer* self) {
    return self->consume({data, size}) ? size : 0;
  }

  static int Poll(Transfer* self, curl_off_t /*to_get*/, curl_off_t got, curl_off_t /*to_send*/,
                  curl_off_t sent) {
    const auto now = std::chrono::steady_clock::now();
    if (std::exchange(self->moved, got + sent) != got + sent) self->moved_at = now;
    const Request& request = self->request;
    self->stalled = now - self->moved_at > std::chrono::duration<double>(request.stall_seconds);
    const bool stop = InterruptRequested() || (request.should_stop && request.should_stop());
    return stop || self->stalled ? 1 : 0;
  }
};

void Configure(const Curl& curl, CURL* handle, const Request& request) {
  curl.set(handle, CURLOPT_URL, request.url.c_str());
  curl.set(handle, CURLOPT_USERAGENT, fmt::format("torchkiln/{}", ProgramVersion()).c_str());
  curl.set(handle, CURLOPT_NOSIGNAL, 1L);
  curl.set(handle, CURLOPT_FOLLOWLOCATION, request.follow_redirects ? 1L : 0L);
  curl.set(handle, CURLOPT_MAXREDIRS, 10L);
  curl.set(handle, CURLOPT_TIMEOUT_MS, std::lround(1000 * request.timeout_seconds));
  for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
    const char* file = std::getenv(name);
    if (file != nullptr && *file != '\0') curl.set(handle, CURLOPT_CAINFO, file);
  }
  if (const char* folder = std::getenv("SSL_CERT_DIR")) curl.set(handle, CURLOPT_CAPATH, folder);
  if (request.method == "HEAD") curl.set(handle, CURLOPT_NOBODY, 1L);
  if (request.method != "PUT") return;
  curl.set(handle, CURLOPT_CUSTOMREQUEST, "PUT");
  curl.set(handle, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
  curl.set(handle, CURLOPT_POSTFIELDS, request.body.empty() ? "" : request.body.data());
}

// `consume` takes the body, or refuses it for the reason `refusal`.
Response Perform(const Request& request, std::function<bool(std::string_view)> consume,
                 std::string_view refusal) {
  ThrowIfInterrupted();
  const Curl& curl = LoadCurl();
  // A handle for each thread keeps its connections open between requests.
  thread_local const std::unique_ptr<CURL, decltype(curl.cleanup)> kept(curl.init(), curl.cleanup);
  CURL* handle = kept.get();
  Configure(curl, handle, request);
  curl_slist* headers = nullptr;
  for (const std::string& header : request.headers) headers = curl.append(headers, header.c_str());
  if (request.method == "PUT") headers = curl.append(headers, "Expect:");
  Transfer transfer{request, std::move(consume)};
  curl.set(handle, CURLOPT_HTTPHEADER, headers);
  curl.set(handle, CURLOPT_WRITEFUNCTION, &Transfer::Write);
  curl.set(handle, CURLOPT_WRITEDATA, &transfer);
  curl.set(handle, CURLOPT_HEADERFUNCTION, &Transfer::Header);
  curl.set(handle, CURLOPT_HEADERDATA, &transfer);
  curl.set(handle, CURLOPT_XFERINFOFUNCTION, &Transfer::Poll);
  curl.set(handle, CURLOPT_XFERINFODATA, &transfer);
  curl.set(handle, CURLOPT_NOPROGRESS, 0L);
  const CURLcode code = curl.perform(handle);
  long status = 0;
  curl.get(handle, CURLINFO_RESPONSE_CODE, &status);
  curl.reset(handle);
  curl.free_list(headers);
  transfer.response.status = static_cast<int>(status);
  if (code == CURLE_OK) return std::move(transfer.response);
  ThrowIfInterrupted();
  std::string cause = code == CURLE_WRITE_ERROR ? std::string(refusal) : curl.describe(code);
  if (transfer.stalled) cause = "no answer for " + FormatDuration(request.stall_seconds);
  throw Error(fmt::format("{} {} failed: {}", request.method, Redact(request.url), cause),
              "check the address, the network and the proxy settings");
}

}  // namespace

Response Fetch(const Request& request) {
  std::string body;
  const auto keep = [&](std::string_view chunk) {
    body += chunk;
    return body.size() <= request.max_bytes;
  };
  Response response = Perform(request, keep, "the reply exceeds " + FormatSize(request.max_bytes));
  response.body = std::move(body);
  return response;
}

void Download(const Request& request, const fs::path& path) {
  const TempDir folder(Absolute(path).parent_path(), ".partial-");
  const fs::path partial = folder / "download";
  const Fd fd(open(partial.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  if (!fd) ThrowSystemError("cannot write " + path.string());
  const auto write = [&](std::string_view chunk) { return WriteAll(fd.get(), chunk); };
  const Response response = Perform(request, write, "cannot write " + path.string());
  if (!response.ok()) {
    throw Error(fmt::format("{} answered with status {}", Redact(request.url), response.status),
                "check the address");
  }
  if (rename(partial.c_str(), path.c_str()) != 0) ThrowSystemError("cannot write " + path.string());
}

std::string Redact(std::string_view url) {
  const std::size_t scheme = url.find("://");
  const std::size_t host = scheme == std::string_view::npos ? 0 : scheme + 3;
  std::string_view rest = url.substr(host);
  // The last "@" of all, since people leave "/" and "?" in passwords unescaped.
  if (const std::size_t at = rest.rfind('@'); at != std::string_view::npos) {
    rest.remove_prefix(at + 1);
  }
  return fmt::format("{}{}", url.substr(0, host), rest.substr(0, rest.find('?')));
}

}  // namespace kiln::http
