package function

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"github.com/foz-stream/foz/internal/function/wire"
)

// isolate gives the child its pipes, which os.Pipe makes inheritable, and gives it
// a process group of its own, out of reach of the console's Ctrl-C. The child
// sees to it that its subprocesses end with it.
func isolate(cmd *exec.Cmd, reads, writes *os.File) {
	handles := []syscall.Handle{syscall.Handle(reads.Fd()), syscall.Handle(writes.Fd())}
	cmd.Env = append(cmd.Environ(), fmt.Sprintf("%s=%d %d", wire.HandlesVariable, handles[0], handles[1]))
	cmd.SysProcAttr = &syscall.SysProcAttr{AdditionalInheritedHandles: handles, CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}
