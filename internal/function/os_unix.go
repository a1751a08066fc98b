//go:build unix

package function

import (
	"os"
	"os/exec"
	"syscall"
)

// isolate gives the child its pipes and gives it a process group of its own,
// out of reach of the terminal's Ctrl-C.
func isolate(cmd *exec.Cmd, reads, writes *os.File) {
	cmd.ExtraFiles = []*os.File{reads, writes}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
