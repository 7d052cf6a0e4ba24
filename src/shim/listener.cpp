#include "shim/listener.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "base/error.h"
#include "shim/wire.h"

namespace kiln::shim {
namespace {

bool IsSameUser(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

bool MayTryAgain() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

Listener::Listener(fs::path path, Handlers handlers)
    : path_(std::move(path)),
      handlers_(std::move(handlers)),
      socket_(Listen(path_)),
      wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!wake_) ThrowSystemError("cannot create an event descriptor");
  fcntl(socket_.get(), F_SETFL, O_NONBLOCK);
  thread_ = std::thread([this] { Serve(); });
}

void Listener::Reply(CallId call, const Strings& fields) {
  std::string message = PackMessage(fields);
  const std::lock_guard lock(mutex_);
  replies_[call] = std::move(message);
  eventfd_write(wake_.get(), 1);
}

void Listener::Stop() {
  if (stopping_.exchange(true)) return;
  unlink(path_.c_str());
  eventfd_write(wake_.get(), 1);
  thread_.join();
  shutdown(socket_.get(), SHUT_RDWR);
  Accept();  // Those in the backlog would otherwise wait until the socket is closed.
  connections_.clear();
}

void Listener::Serve() {
  std::vector<pollfd> events;
  while (!stopping_) {
    const bool accepting = Now() >= accept_after_;
    events = {{wake_.get(), POLLIN, 0}, {accepting ? socket_.get() : -1, POLLIN, 0}};
    for (const auto& [call, connection] : connections_) {
      const short awaited = connection.state == Connection::kSending ? POLLOUT : POLLIN;
      events.push_back({connection.socket.get(), awaited, 0});
    }
    poll(events.data(), events.size(), accepting ? -1 : 10);

    auto event = events.begin() + 2;
    for (auto at = connections_.begin(); at != connections_.end(); ++event) {
      Connection& connection = at->second;
      const bool stays = event->revents == 0 || (connection.state == Connection::kSending
                                                     ? Send(connection)
                                                     : Receive(at->first, connection));
      at = stays ? std::next(at) : connections_.erase(at);
    }
    if (events[1].revents != 0) Accept();

    eventfd_t count = 0;
    eventfd_read(wake_.get(), &count);
    std::unique_lock lock(mutex_);
    std::map<CallId, std::string> replies = std::exchange(replies_, {});
    lock.unlock();
    for (auto& [call, message] : replies) {
      const auto found = connections_.find(call);
      if (found == connections_.end()) continue;
      found->second.state = Connection::kSending;
      found->second.bytes = std::move(message);
      if (!Send(found->second)) connections_.erase(found);
    }
  }
}

void Listener::Accept() {
  for (;;) {
    Fd socket(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!socket) break;
    if (IsSameUser(socket.get())) connections_[++last_call_].socket = std::move(socket);
  }
  // Out of descriptors, most likely, until a call ends.
  if (!MayTryAgain()) accept_after_ = Now() + 0.01;
}

// Both return whether the connection stays open.
bool Listener::Receive(CallId call, Connection& connection) const {
  std::array<char, 1 << 16> buffer;
  const ssize_t count = recv(connection.socket.get(), buffer.data(), buffer.size(), 0);
  if (count < 0 && MayTryAgain()) return true;
  if (connection.state == Connection::kAnswering) {
    handlers_.hung_up(call);
    return false;
  }
  if (count <= 0) return false;
  connection.bytes.append(buffer.data(), count);
  const std::optional<std::uint64_t> size = SizeOfMessage(connection.bytes);
  if (size && *size > kMaxCallBytes) return false;
  if (!size || connection.bytes.size() < *size) return true;
  const std::optional<Strings> fields = UnpackMessage(std::exchange(connection.bytes, {}));
  if (!fields) return false;
  connection.state = Connection::kAnswering;
  handlers_.called(call, *fields);
  return true;
}

bool Listener::Send(Connection& connection) {
  const ssize_t count = send(connection.socket.get(), connection.bytes.data() + connection.sent,
                             connection.bytes.size() - connection.sent, MSG_NOSIGNAL);
  if (count < 0) return MayTryAgain();
  connection.sent += count;
  return connection.sent < connection.bytes.size();
}

}  // namespace kiln::shim
