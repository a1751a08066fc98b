package roll

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/foz-stream/foz/internal/store"
)

// meddle changes the files in _foz whose names end so, as another program might.
func (w *world) meddle(suffix string, change func(name string)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for name := range w.files {
		if isWork(name) && strings.HasSuffix(name, suffix) {
			change(name)
		}
	}
}

func TestDataOutlivesItsNotes(t *testing.T) {
	inWorld(t, noLimit, func(_ *testing.T, w *world) {
		p := w.start("a", nil)
		p.send(texts("1", "2"))
		w.meddle("/notes", func(name string) { delete(w.files, name) })
		p.send(texts("3"))
		p.stop()
		w.want("1\n2\n", "3\n")
	})
}

func TestShortDataIsStuckUntilARestart(t *testing.T) {
	inWorld(t, noLimit, func(t *testing.T, w *world) {
		p := w.start("a", nil)
		p.send(texts("1"))
		p.send(texts("2", "3"))
		w.meddle("/data", func(name string) { w.files[name].Data = w.files[name].Data[:5] })
		p.send(texts("4"))
		time.Sleep(time.Minute)
		if cause := p.term.trouble.Load(); cause == nil || !errors.Is(*cause, store.ErrShort) {
			t.Errorf("it is stuck on %v", cause)
		}
		w.want()
		p.kill()
		p.stop()
		p = w.start("a", nil)
		p.insist(p.Connect)
		p.stop()
		w.want("1\n", "4\n")
	})
}
