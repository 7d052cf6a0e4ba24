#pragma once

#include <cstdint>
#include <optional>

#include "compile/request.h"

// What passes between a shim and the server: one message each way, then the connection closes.
// Both ends are the same program on the same machine.
//
//   message := size:u64 field*          size counts the bytes that follow; native byte order
//   field   := size:u64 byte*
//   call    := ("call-1" | "ahead-1") cwd NAME=VALUE* "" argument+
//   reply   := status stdout stderr (path ("x" | "-") bytes)*
//
// A reply with no fields tells the shim to run the compiler itself.
namespace kiln::shim {

// Linux lets a program's arguments and environment take 6 MiB at most.
constexpr std::uint64_t kMaxCallBytes = 16 << 20;
constexpr std::uint64_t kMaxReplyBytes = std::uint64_t{64} << 30;

struct Call {
  bool ahead = false;
  Strings argv;
  fs::path cwd;
  Environment env;
};

Strings EncodeCall(const Call& call);
std::optional<Call> DecodeCall(const Strings& fields);  // Nothing if it is malformed.
Strings EncodeOutcome(compile::Outcome outcome);
std::optional<compile::Outcome> DecodeOutcome(Strings fields);

// Both work with paths longer than a socket address holds.
Fd Listen(const fs::path& path);   // Throws Error.
Fd Connect(const fs::path& path);  // Invalid, with errno set, on failure.

std::string PackMessage(const Strings& fields);
// Of the whole message that starts so; nothing until enough of it has come to tell.
std::optional<std::uint64_t> SizeOfMessage(std::string_view start);
std::optional<Strings> UnpackMessage(std::string_view message);  // Nothing if it is malformed.

// The same for a blocking socket.
bool SendFields(int socket, const Strings& fields);
// Nothing if the message is cut short, malformed or over the limit.
std::optional<Strings> ReceiveFields(int socket, std::uint64_t max_bytes);

}  // namespace kiln::shim
