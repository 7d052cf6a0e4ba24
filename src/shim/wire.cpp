#include "shim/wire.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "base/error.h"

namespace kiln::shim {
namespace {

constexpr std::size_t kSizeBytes = sizeof(std::uint64_t);

using SocketAction = int (*)(int, const sockaddr*, socklen_t);

Fd OpenSocket(const fs::path& path, SocketAction action) {
  sockaddr_un address{.sun_family = AF_UNIX};
  std::string name = path;
  Fd folder;
  if (name.size() >= sizeof address.sun_path) {
    folder = Fd(open(path.parent_path().c_str(), O_PATH | O_CLOEXEC));
    name = fmt::format("/proc/self/fd/{}/{}", folder.get(), path.filename().string());
  }
  if (name.empty()) {
    errno = ENOENT;
    return Fd();
  }
  name.copy(address.sun_path, sizeof address.sun_path - 1);
  Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!fd || action(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    return Fd();
  }
  return fd;
}

bool SendExactly(int socket, const void* data, std::size_t size) {
  for (std::size_t sent = 0; sent < size;) {
    const ssize_t count =
        send(socket, static_cast<const char*>(data) + sent, size - sent, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) sent += count;
  }
  return true;
}

bool ReceiveExactly(int socket, void* data, std::size_t size) {
  for (std::size_t received = 0; received < size;) {
    const ssize_t count = recv(socket, static_cast<char*>(data) + received, size - received, 0);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    if (count > 0) received += count;
  }
  return true;
}

}  // namespace

Strings EncodeCall(const Call& call) {
  Strings fields = {call.ahead ? "ahead-1" : "call-1", call.cwd};
  for (const auto& [name, value] : call.env) fields.push_back(fmt::format("{}={}", name, value));
  fields.emplace_back();
  fields.insert(fields.end(), call.argv.begin(), call.argv.end());
  return fields;
}

std::optional<Call> DecodeCall(const Strings& fields) {
  if (fields.size() < 4 || (fields[0] != "call-1" && fields[0] != "ahead-1")) return std::nullopt;
  for (const std::string& field : fields) {
    if (field.find('\0') != std::string::npos) return std::nullopt;
  }
  Call call{.ahead = fields[0] == "ahead-1", .cwd = fs::path(fields[1]).lexically_normal()};
  auto at = fields.begin() + 2;
  for (; at != fields.end() && !at->empty(); ++at) {
    const std::size_t equals = at->find('=');
    if (equals == std::string::npos) return std::nullopt;
    call.env.emplace(at->substr(0, equals), at->substr(equals + 1));
  }
  if (fields.end() - at < 2 || !call.cwd.is_absolute()) return std::nullopt;
  call.argv.assign(at + 1, fields.end());
  return call;
}

Strings EncodeOutcome(compile::Outcome outcome) {
  Strings fields = {std::to_string(outcome.status), outcome.out, outcome.err};
  for (compile::Product& product : outcome.products) {
    fields.push_back(product.path);
    fields.emplace_back(product.executable ? "x" : "-");
    fields.push_back(std::move(product.bytes));
  }
  return fields;
}

std::optional<compile::Outcome> DecodeOutcome(Strings fields) {
  if (fields.empty() || fields.size() % 3 != 0) return std::nullopt;
  compile::Outcome outcome{
      .status = std::atoi(fields[0].c_str()), .out = fields[1], .err = fields[2]};
  for (std::size_t at = 3; at < fields.size(); at += 3) {
    outcome.products.push_back({fields[at], std::move(fields[at + 2]), fields[at + 1] == "x"});
  }
  return outcome;
}

Fd Listen(const fs::path& path) {
  Fd fd = OpenSocket(path, bind);
  if (!fd || listen(fd.get(), SOMAXCONN) != 0) {
    ThrowSystemError("cannot listen on " + path.string());
  }
  return fd;
}

Fd Connect(const fs::path& path) { return OpenSocket(path, connect); }

std::string PackMessage(const Strings& fields) {
  std::uint64_t total = 0;
  for (const std::string& field : fields) total += sizeof total + field.size();
  std::string message;
  message.reserve(sizeof total + total);
  const auto append_size = [&](std::uint64_t size) {
    message.append(reinterpret_cast<const char*>(&size), sizeof size);
  };
  append_size(total);
  for (const std::string& field : fields) {
    append_size(field.size());
    message += field;
  }
  return message;
}

// A field is framed as a message is.
std::optional<std::uint64_t> SizeOfMessage(std::string_view start) {
  std::uint64_t size = 0;
  if (start.size() < sizeof size) return std::nullopt;
  std::memcpy(&size, start.data(), sizeof size);
  return std::max(size, size + sizeof size);
}

std::optional<Strings> UnpackMessage(std::string_view message) {
  if (SizeOfMessage(message) != message.size()) return std::nullopt;
  message.remove_prefix(kSizeBytes);
  Strings fields;
  while (!message.empty()) {
    const std::optional<std::uint64_t> size = SizeOfMessage(message);
    if (!size || *size > message.size()) return std::nullopt;
    fields.emplace_back(message.substr(kSizeBytes, *size - kSizeBytes));
    message.remove_prefix(*size);
  }
  return fields;
}

bool SendFields(int socket, const Strings& fields) {
  const std::string message = PackMessage(fields);
  return SendExactly(socket, message.data(), message.size());
}

std::optional<Strings> ReceiveFields(int socket, std::uint64_t max_bytes) {
  std::string message(kSizeBytes, '\0');
  if (!ReceiveExactly(socket, message.data(), kSizeBytes)) return std::nullopt;
  const std::uint64_t size = SizeOfMessage(message).value_or(0) - kSizeBytes;
  if (size > max_bytes) return std::nullopt;
  message.resize(kSizeBytes + size);
  if (!ReceiveExactly(socket, message.data() + kSizeBytes, size)) return std::nullopt;
  return UnpackMessage(message);
}

}  // namespace kiln::shim
