//go:build unix

package child

import (
	"os"
	"syscall"
)

func keepFromSubprocesses(fds ...int) {
	for _, fd := range fds {
		syscall.CloseOnExec(fd)
	}
}

// exitWithSubprocesses ends the process group that Foz made for us.
func exitWithSubprocesses() {
	_ = syscall.Kill(-os.Getpid(), syscall.SIGKILL)
	os.Exit(0)
}
