package roll

import (
	"bytes"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/foz-stream/foz/internal/delivery/health"
	"github.com/foz-stream/foz/internal/sink/files/store"
)

// meddle changes the files in _foz whose names end so, as another program might.
func (w *world) meddle(suffix string, change func(name string)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, name := range slices.Collect(maps.Keys(w.files)) {
		if isWork(name) && strings.HasSuffix(name, suffix) {
			change(name)
		}
	}
}

func (w *world) erase(suffix string) { w.meddle(suffix, func(name string) { delete(w.files, name) }) }

func (w *world) edit(suffix string, change func([]byte) []byte) {
	w.meddle(suffix, func(name string) { w.files[name].Data = change(w.files[name].Data) })
}

func (w *world) acceptLoss() {
	w.meddle(extManifest, func(name string) { w.files[strings.TrimSuffix(name, extManifest)+extAcceptLoss] = &fstest.MapFile{} })
}

// wantStuck gives the process time, and looks for the words on its board. With none, that must be empty.
func (w *world) wantStuck(p process, words ...string) {
	w.t.Helper()
	time.Sleep(3 * testLease)
	records := health.RegistryOf(p.res).Records()
	if len(records) != min(len(words), 1) || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(records[0].Cause, word) }) {
		w.t.Fatalf("it is stuck on %v; want %q", records, words)
	}
}

func (w *world) restart(p process, writer string) process {
	p.kill()
	p.stop()
	p = w.start(writer, nil)
	p.retryUntilDone(p.Connect)
	return p
}

func (w *world) wantClean(p process, files ...string) {
	w.t.Helper()
	if w.wantStuck(p); !p.stop() || len(w.work()) > 0 {
		w.t.Fatalf("it left %q", w.work())
	}
	w.want(files...)
}

// The server loses power, and with it the last index entries. Only their writer knows of them.
func TestAWriterThatOutlivesAnOutageKeepsItsWork(t *testing.T) {
	inWorld(t, noLimit, func(_ *testing.T, w *world) {
		a, b := w.start("a", nil), w.start("b", nil)
		b.retryUntilDone(b.Connect)
		a.send(texts("1"))
		a.send(texts("2"))
		w.edit("/notes", func(index []byte) []byte { return index[:bytes.IndexByte(index, '\n')+1] })
		w.mu.Lock()
		b.frozen = time.Now().Add(2 * testLease)
		a.frozen = b.frozen.Add(testLease * 3 / 4)
		w.mu.Unlock()
		time.Sleep(4 * testLease)
		b.stop()
		w.wantClean(a, "1\n2\n")
	})
}

func TestDataOutlivesItsIndex(t *testing.T) {
	inWorld(t, noLimit, func(_ *testing.T, w *world) {
		p := w.start("a", nil)
		p.send(texts("1", "2"))
		w.erase("/notes")
		p.send(texts("3"))
		w.wantClean(p, "1\n2\n", "3\n")
	})
}

func TestDamageIsStuckUntilTheLossIsAccepted(t *testing.T) {
	cutEnd := func(w *world) { // as a server with no fsync does when it loses power
		w.edit("/data", func(data []byte) []byte { return data[:2] })
		w.edit("/notes", func(data []byte) []byte { return data[:bytes.IndexByte(data, '\n')+1] })
	}
	for name, c := range map[string]struct {
		damage func(*world)
		// seen is set if the writer lives to find it.
		seen bool
		want []string
	}{
		"a changed byte": {func(w *world) { w.edit("/data", func([]byte) []byte { return []byte("1\n2\n7\n") }) }, false, []string{"1\n"}},
		"cut data":       {func(w *world) { w.edit("/data", func(data []byte) []byte { return data[:5] }) }, false, []string{"1\n"}},
		"no data":        {func(w *world) { w.erase("/data") }, false, nil},
		"no index":       {func(w *world) { w.erase("/notes") }, false, nil},
		"no log":         {func(w *world) { w.erase("/data"); w.erase("/notes"); w.erase(extLog) }, false, nil},
		"a cut end":      {cutEnd, true, []string{"1\n"}},
		"no _foz":        {func(w *world) { w.erase("") }, true, nil},
	} {
		for _, next := range []string{"a", "heir"} {
			t.Run(name+"/"+next, func(t *testing.T) {
				inWorld(t, Limits{Bytes: 100, Every: time.Second}, func(_ *testing.T, w *world) {
					p := w.start("a", nil)
					p.send(texts("1"))
					p.send(texts("2", "3"))
					if c.damage(w); c.seen {
						w.wantStuck(p, "staged data", extAcceptLoss)
					}
					p = w.restart(p, next)
					w.wantStuck(p, "staged data", extAcceptLoss)
					w.want()
					w.acceptLoss()
					w.wantClean(p, c.want...)
				})
			})
		}
	}
}

func TestCutDataThatIsPutBackIsPublished(t *testing.T) {
	inWorld(t, noLimit, func(_ *testing.T, w *world) {
		p := w.start("a", nil)
		p.send(texts("1"))
		p.send(texts("2"))
		w.edit("/data", func(data []byte) []byte { return data[:3] })
		p = w.restart(p, "a")
		w.wantStuck(p, "has 3 bytes, where 4 were written")
		w.edit("/data", func([]byte) []byte { return []byte("1\n2\n") })
		w.wantClean(p, "1\n2\n")
	})
}

func TestADeletedLeaseAloneLosesNothing(t *testing.T) {
	inWorld(t, noLimit, func(_ *testing.T, w *world) {
		p := w.start("a", nil)
		p.send(texts("1"))
		w.erase(".lease")
		w.wantClean(p, "1\n")
	})
}

func TestAStopAfterAllWasDeletedFails(t *testing.T) {
	inWorld(t, noLimit, func(t *testing.T, w *world) {
		p := w.start("a", nil)
		p.send(texts("1"))
		w.erase("")
		time.AfterFunc(time.Minute, p.kill)
		if p.stop() || !health.RegistryOf(p.res).Unfinished() {
			t.Fatal("it stopped as if all were published")
		}
	})
}

func TestALogWithNoManifestIsLeftAlone(t *testing.T) {
	inWorld(t, noLimit, func(t *testing.T, w *world) {
		p := w.start("a", nil)
		p.send(texts("1"))
		p.kill()
		p.stop()
		w.erase(extManifest)
		p = w.start("a", nil)
		if err := p.Connect(t.Context()); !errors.Is(err, store.ErrDamaged) || !slices.ContainsFunc(w.work(), func(name string) bool { return path.Base(name) == "data" }) {
			t.Errorf("it gives %v, and leaves %q", err, w.work())
		}
		p.stop()
	})
}

func TestAFileThatWaitsForItsNameIsCheckedAgain(t *testing.T) {
	for name, damage := range map[string]func(*world){
		"changed": func(w *world) { w.edit(extReady, bytes.ToUpper) },
		"emptied": func(w *world) { w.edit(extReady, func([]byte) []byte { return nil }) },
		"deleted": func(w *world) { w.erase(extReady) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, Limits{Bytes: 1}, func(_ *testing.T, w *world) {
				w.files["day=1"] = &fstest.MapFile{}
				p := w.start("a", nil)
				p.send(texts("x"))
				w.wantStuck(p, "a file with that name exists")
				damage(w)
				w.meddle(extManifest, func(string) { delete(w.files, "day=1") })
				w.wantStuck(p, "staged data", extReady)
				p = w.restart(p, "a")
				w.wantStuck(p, "staged data")
				w.acceptLoss()
				w.wantClean(p)
			})
		})
	}
}

func TestDamagedRowsMakeNoFileOfAnyFormat(t *testing.T) {
	for _, format := range formats {
		for _, with := range []string{`"n":7`, `"n"!1`} {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t, format, Limits{Bytes: 100, Every: time.Second})
				p := w.start("a", nil)
				p.send(texts(rowOf(0, 0)))
				p.send(texts(rowOf(0, 1)))
				w.edit("/data", func(data []byte) []byte { return bytes.Replace(data, []byte(`"n":1`), []byte(with), 1) })
				w.wantStuck(p, "checksum")
				w.acceptLoss()
				w.wantStuck(p)
				if p.stop(); !slices.Equal(w.rows(), []string{rowOf(0, 0)}) {
					t.Fatalf("it published %q", w.rows())
				}
			})
		}
	}
}

func TestWorkThatATakeoverCannotPublishIsStuckInTheEnd(t *testing.T) {
	inWorld(t, noLimit, func(_ *testing.T, w *world) {
		w.files["day=1"] = &fstest.MapFile{}
		p := w.start("a", nil)
		p.send(texts("1"))
		p = w.restart(p, "heir")
		w.wantStuck(p)
		time.Sleep(2 * maxBackoffLeases * testLease)
		w.wantStuck(p, "the data that writer a left staged", "a file with that name exists")
		w.meddle(extManifest, func(string) { delete(w.files, "day=1") })
		time.Sleep(maxBackoffLeases * testLease)
		w.wantClean(p, "1\n")
	})
}

func TestAFileThatAPowerCutEmptiedIsReported(t *testing.T) {
	inWorld(t, Limits{Bytes: 1}, func(_ *testing.T, w *world) {
		p := w.start("a", nil)
		p.send(texts("collected", "whole", "emptied"))
		time.Sleep(time.Second)
		locked := func(work func()) { w.meddle(".lease", func(string) { work() }) }
		locked(func() {
			p.dead, w.files[w.published[2]].Data = true, nil
			delete(w.files, w.published[0])
		})
		time.Sleep(time.Hour)
		locked(func() { p.dead = false })
		w.wantStuck(p, w.published[2], "0 of 8 bytes")
		locked(func() { delete(w.files, w.published[2]) })
		w.wantStuck(p)
		p.stop()
	})
}
