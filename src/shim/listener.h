#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>

#include "base/files.h"
#include "base/text.h"

namespace kiln::shim {

// Serves any number of connections on one thread: a message in (wire.h), then a message out.
class Listener {
 public:
  using CallId = std::uint64_t;
  // Both are called on that thread, and must be brief.
  struct Handlers {
    std::function<void(CallId, const Strings& fields)> called;
    std::function<void(CallId)> hung_up;  // Before its reply.
  };

  // Only this user's processes are heard. Throws Error.
  Listener(fs::path path, Handlers handlers);
  Listener(const Listener&) = delete;
  ~Listener() { Stop(); }

  // From any thread. Does nothing if the caller has gone.
  void Reply(CallId call, const Strings& fields);
  // Removes the socket and closes every connection. No handler is called afterwards.
  void Stop();

 private:
  struct Connection {
    enum State { kReceiving, kAnswering, kSending };
    Fd socket;
    State state = kReceiving;
    std::string bytes;
    std::size_t sent = 0;
  };

  void Serve();
  void Accept();
  bool Receive(CallId call, Connection& connection) const;
  static bool Send(Connection& connection);

  const fs::path path_;
  const Handlers handlers_;
  const Fd socket_;
  const Fd wake_;
  std::atomic<bool> stopping_ = false;
  CallId last_call_ = 0;
  std::map<CallId, Connection> connections_;
  double accept_after_ = 0;
  std::mutex mutex_;
  std::map<CallId, std::string> replies_;
  std::thread thread_;
};

}  // namespace kiln::shim
