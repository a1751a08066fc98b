package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// listenForStop gives a context that ends on the signals that stop Benthos.
// Benthos listens a moment later, and would miss one that came in between, so it
// is repeated: after the shutdown_delay, which a second signal would cut short.
func listenForStop(shutdownDelay time.Duration) context.Context {
	stop, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(stop, func() {
		self, _ := os.FindProcess(os.Getpid())
		for range time.Tick(shutdownDelay + time.Second) {
			_ = self.Signal(syscall.SIGTERM) // Windows can't: there it takes a second Ctrl-C
		}
	})
	return stop
}
