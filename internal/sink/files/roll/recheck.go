package roll

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/foz-stream/foz/internal/sink/files/store"
)

// unsyncedFor outlasts the time for which a server keeps writes in memory, and a request's timeout.
const unsyncedFor = 2 * time.Minute

// recentFiles are those that were just published. A server with no fsync that
// loses power can keep their names, and lose their data.
type recentFiles struct {
	mu    sync.Mutex
	files []recentFile
	// suspects were published just before an outage.
	suspects map[string]store.Sum
}

type recentFile struct {
	name    string
	sum     store.Sum
	expires time.Time
}

func (r *recentFiles) add(name string, sum store.Sum, lease time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	// The name may be that of a file that was collected.
	r.files = slices.DeleteFunc(r.files, func(f recentFile) bool { return f.name == name || f.expires.Before(now) })
	r.files = append(r.files, recentFile{name, sum, now.Add(unsyncedFor + lease/renewals)})
	delete(r.suspects, name)
}

func (r *recentFiles) suspectAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, f := range r.files {
		if time.Now().Before(f.expires) {
			r.suspects[f.name] = f.sum
		}
	}
	r.files = nil
}

func (r *recentFiles) listSuspects() map[string]store.Sum {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.suspects)
}

func (r *recentFiles) acquit(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.suspects, name)
}

// recheck reports a file that an outage has damaged. One that is missing may have been collected.
func (t *term) recheck() (damage error) {
	suspects := t.recent.listSuspects()
	for _, name := range slices.Sorted(maps.Keys(suspects)) {
		got, err := t.store.Sum(t.held, name)
		switch want := suspects[name]; {
		case errors.Is(err, fs.ErrNotExist), err == nil && got == want:
			t.recent.acquit(name)
		case err != nil:
			t.log.Debugf("Could not check %s again: %v", name, err)
		default:
			damage = cmp.Or(damage, fmt.Errorf("%s was published just before an outage, and is no longer as it was written (it has %d of %d bytes, and another checksum): "+
				"the server may have lost power before it stored the file. Move the file away, and send its messages again", name, got.Size, want.Size))
		}
	}
	return damage
}
