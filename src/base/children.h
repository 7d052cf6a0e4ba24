#pragma once

#include <sys/types.h>

#include <vector>

#include "base/text.h"

// The programs that RunProcess has running. If this process is killed outright, a small shell that
// waits on a socket to it sees the socket close and kills them too.
namespace kiln::children {

// Comes before each spawn. Until Add, the shell can know the child only by its standard input,
// which should be a memfd with the name that this returns.
const std::string& Expect();
void Add(pid_t pid, bool own_group);
void AddForeground(pid_t pid);  // The command that runs in our place.
void Remove(pid_t pid);         // Before it is reaped, while the id is still its own.

std::vector<pid_t> List();  // The guardian included.
void Kill(pid_t pid);       // Does nothing once it has been removed.

pid_t Foreground();  // 0 if there never was one.

// Stops this process as `signal` would by default, and the children that have process groups of
// their own, which Ctrl-Z does not reach. Returns when all go on. For signal handlers too.
void Suspend(int signal);

// A command to run if this process ends before it is taken back with an empty one.
void SetLastCommand(const Strings& argv);

}  // namespace kiln::children
