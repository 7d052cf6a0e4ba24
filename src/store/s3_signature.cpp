#include "store/s3_signature.h"

#include <fmt/core.h>
#include <nettle/hmac.h>

#include <array>
#include <map>

namespace kiln::store {
namespace {

Digest Hmac(std::string_view key, std::string_view message) {
  hmac_sha256_ctx context{};
  hmac_sha256_set_key(&context, key.size(), reinterpret_cast<const std::uint8_t*>(key.data()));
  hmac_sha256_update(&context, message.size(),
                     reinterpret_cast<const std::uint8_t*>(message.data()));
  Digest digest;
  hmac_sha256_digest(&context, digest.bytes.size(), digest.bytes.data());
  return digest;
}

std::string AmzDate(std::time_t time) {
  std::tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%Y%m%dT%H%M%SZ", gmtime_r(&time, &parts));
  return text.data();
}

}  // namespace

Strings SignS3Call(const S3Call& call, const S3Identity& identity) {
  const std::string date = AmzDate(call.time);
  std::map<std::string, std::string> signed_headers = {
      {"host", call.host}, {"x-amz-content-sha256", call.payload.Hex()}, {"x-amz-date", date}};
  if (!identity.session_token.empty())
    signed_headers["x-amz-security-token"] = identity.session_token;
  if (!call.content_type.empty()) signed_headers["content-type"] = call.content_type;
  Strings headers;
  Strings names;
  std::string canonical = fmt::format("{}\n{}\n\n", call.method, call.path);
  for (const auto& [name, value] : signed_headers) {
    headers.push_back(fmt::format("{}: {}", name, value));
    names.push_back(name);
    canonical += fmt::format("{}:{}\n", name, value);
  }
  canonical += fmt::format("\n{}\n{}", Join(names, ";"), call.payload.Hex());

  const Strings scope = {date.substr(0, 8), identity.region, "s3", "aws4_request"};
  std::string key = "AWS4" + identity.secret;
  for (const std::string& part : scope) {
    const Digest derived = Hmac(key, part);
    key.assign(derived.bytes.begin(), derived.bytes.end());
  }
  const Digest signature = Hmac(key, fmt::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", date,
                                                 Join(scope, "/"), HashBytes(canonical).Hex()));
  headers.push_back(fmt::format(
      "Authorization: AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}",
      identity.key_id, Join(scope, "/"), Join(names, ";"), signature.Hex()));
  return headers;
}

}  // namespace kiln::store
