package inflight

// Reopen lets the matching lanes send again after [Window.Drain].
func (w *Window[K, R]) Reopen(match func(K) bool) {
	w.mu.Lock()
	defer w.unlockAndSignal()
	for _, l := range w.turns {
		l.draining = l.draining && !match(l.key)
	}
}
