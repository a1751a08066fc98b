package sqlserver

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/foz-stream/foz/internal/source/cdc"
	"github.com/foz-stream/foz/tests/rig"
)

// releasedBed is the database that the release was reading when it wrote the samples.
func releasedBed(t *testing.T) *bed {
	t.Parallel()
	b := newModelBed(t)
	b.follow("a", "id int key")
	b.follow("b", "name nvarchar(5) key", "id int key")
	b.write(insert("a", id(1)))
	for _, name := range strings.Fields("a B c D e F g H i J") {
		b.write(insert("b", id(1).with("name", name)), insert("b", id(2).with("name", name)))
	}
	b.capture()
	return b
}

// useReleased puts a sample in the cache, once it has checked that none of it is lost in reading.
func (b *bed) useReleased(t *testing.T, name string) (state cdc.State) {
	text, err := os.ReadFile("testdata/released/6b38d8c/" + name)
	rig.Check(t, err)
	state, err = cdc.ParseState(text)
	rig.Check(t, err)
	var stored, read map[string]any
	rig.Check(t, json.Unmarshal(text, &stored))
	rig.Check(t, json.Unmarshal(state.Text(), &read))
	for name, value := range stored {
		if name != "foz_cdc" {
			equal(t, read[name], value)
		}
	}
	b.cache["key"] = text
	return state
}

func TestReleasedCheckpointInASnapshot(t *testing.T) {
	b := releasedBed(t)
	b.useReleased(t, "snapshot.json")
	b.commit(insert("a", id(2)))
	foz := b.start("a", "b")
	foz.want(`c a {"id":2} {"id":2}`, `r b {"name":"D","id":1} {"name":"D","id":1}`)
	foz.logged("resumed after 6 of about 20 rows", "all 20 rows are read")
}

func TestReleasedCheckpointThatStreams(t *testing.T) {
	b := releasedBed(t)
	b.commit(insert("a", id(2)))
	released := b.useReleased(t, "streaming.json")
	b.cleanUp("a")
	b.model.db.Fork = "one that the release never saw"
	for n := int64(3); n < 5; n++ { // the second start has the new format
		b.commit(insert("a", id(n)))
		foz := b.start("a", "b")
		foz.take(1)
		foz.settle()
		foz.stop()
		if state := foz.checkpoint(); len(foz.seen) != 1 || state.ID != released.ID || state.Epoch != released.Epoch {
			t.Fatalf("%d events came, and the checkpoint is %s", len(foz.seen), state.Text())
		}
	}
}

func TestReleasedCheckpointPastTheLogsEnd(t *testing.T) {
	b := releasedBed(t)
	b.useReleased(t, "streaming.json")
	for range 2 { // the first must store nothing that lets the second go on
		foz := b.start("a", "b")
		foz.stopsWith("it has been restored")
		foz.stop()
	}
}
