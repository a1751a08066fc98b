//go:build unix

package cli

import (
	"os"
	"os/signal"
	"syscall"
	"testing"
	"time"
)

func TestALateListenerHearsTheStop(t *testing.T) {
	stop := listenForStop(0)
	if err := syscall.Kill(os.Getpid(), syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	<-stop.Done()
	late := make(chan os.Signal, 1)
	signal.Notify(late, syscall.SIGTERM)
	select {
	case <-late:
	case <-time.After(time.Minute):
		t.Error("the signal was swallowed")
	}
}
