#pragma once

#include <ctime>
#include <string>

#include "base/hash.h"
#include "base/text.h"

// AWS Signature Version 4. libcurl can sign too, but not in the versions that long-term
// distributions ship.
namespace kiln::store {

struct S3Identity {
  std::string key_id;
  std::string secret;
  std::string session_token;  // May be empty.
  std::string region;
};

struct S3Call {
  std::string method;
  std::string host;  // With its port, if the address has one.
  std::string path;  // Escaped, from the first "/".
  Digest payload;
  std::time_t time = 0;
  std::string content_type;  // If it sends one. Ceph refuses a call that leaves it unsigned.
};

// The headers that authorise the call, with all that they sign.
Strings SignS3Call(const S3Call& call, const S3Identity& identity);

}  // namespace kiln::store
