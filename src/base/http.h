#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "base/files.h"
#include "base/text.h"

// HTTP and HTTPS through libcurl, which is loaded on first use. The usual variables for proxies
// (https_proxy, no_proxy) and certificates (SSL_CERT_FILE, SSL_CERT_DIR, CURL_CA_BUNDLE) apply.
namespace kiln::http {

struct Request {
  std::string url;
  std::string method = "GET";  // Or "HEAD" or "PUT".
  Strings headers;             // "Name: value"
  std::string_view body;       // For PUT, whose Content-Type is among the headers.
  bool follow_redirects = true;
  double stall_seconds = 30;           // The longest wait for a connection or for more bytes.
  double timeout_seconds = 0;          // For the whole transfer. 0: none.
  std::uint64_t max_bytes = 1U << 30;  // Of a reply held in memory.
  std::function<bool()> should_stop;   // Polled; true ends the transfer with an Error.
};

struct Response {
  int status = 0;
  std::string body;
  std::map<std::string, std::string> headers;  // By their names in lower case.

  bool ok() const { return status >= 200 && status < 300; }
};

// Any status is a response. Throws Error if none arrives whole, and Interrupted on Ctrl-C.
Response Fetch(const Request& request);

// Writes the reply to `path`, all of it or none. Throws Error unless the status is 2xx.
void Download(const Request& request, const fs::path& path);

// `url` without its user, password and query, which may be secrets. For messages.
std::string Redact(std::string_view url);

}  // namespace kiln::http
