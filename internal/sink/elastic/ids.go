package elastic

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"strconv"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/model/message"
)

// Replay says how a replayed message can be recognized, which depends on the stream's config.
type Replay uint8

// These go from the weakest guarantee to the strongest.
const (
	// Unrecognised messages get new ids each time.
	Unrecognised Replay = iota
	// SameValue treats a message as a replay if its position and its value are the same.
	SameValue
	// SamePosition ignores the value, so a processor may add the current time.
	SamePosition
	// OwnPosition is SamePosition where no two messages share a position, so a message that Benthos retries is recognized too.
	OwnPosition
)

// ids generates default document ids. Two messages with the same id would lose one of them, so if in
// doubt a message gets a new id, at the risk of a duplicate.
//
// A change to their format duplicates whatever is replayed across an upgrade.
type ids struct {
	output string
	replay Replay
	// uses counts each id in the deliveries in flight, as a built-in processor copies a position to all the messages that it
	// makes of one. Those can come in any order, and dedup.Tracker.Number counts only consecutive ones.
	uses map[message.Delivery]map[string]int

	run    string
	serial int64
}

func newIDs(output string, replay Replay) *ids {
	return &ids{output: output, replay: replay, uses: map[message.Delivery]map[string]int{}, run: rand.Text()[:20]}
}

// of must see each batch once, as it arrives.
func (g *ids) of(batch service.MessageBatch) []string {
	maps.DeleteFunc(g.uses, func(d message.Delivery, _ map[string]int) bool { return !d.InFlight() })
	var (
		all      = make([]string, len(batch))
		delivery message.Delivery
		uses     map[string]int
		prefix   string
	)
	for i, m := range batch {
		o := message.OriginOf(m)
		if o.Delivery != delivery {
			if delivery, uses = o.Delivery, g.usesIn(o.Delivery); uses != nil {
				s := o.Position.Source
				prefix = digest(fmt.Appendf(nil, "%q %q %q %q", g.output, o.Input.Group, s.Name, s.ID)) + "." + strconv.Itoa(int(s.Partition))
			}
		}
		if uses == nil {
			g.serial++
			all[i] = g.run + "." + strconv.FormatInt(g.serial, 10)
			continue
		}
		id := g.fromPosition(prefix, o, m)
		all[i] = id
		if g.replay == OwnPosition {
			continue
		}
		if uses[id]++; uses[id] > 1 {
			all[i] += ".n" + strconv.Itoa(uses[id])
		}
	}
	return all
}

// usesIn returns nil if nothing tells us when the last message of a record has arrived.
func (g *ids) usesIn(d message.Delivery) map[string]int {
	if d == nil || g.replay == Unrecognised || !d.InFlight() {
		return nil
	}
	if g.uses[d] == nil {
		g.uses[d] = map[string]int{}
	}
	return g.uses[d]
}

func (g *ids) fromPosition(prefix string, o *message.Origin, m *service.Message) string {
	p := o.Position
	id := append(make([]byte, 0, 96), prefix...)
	id = strconv.AppendInt(append(id, '.'), p.Epoch, 10)
	id = strconv.AppendInt(append(id, '.'), p.Offset, 10)
	if p.Row > 0 {
		id = strconv.AppendInt(append(id, ".w"...), p.Row, 10)
	}
	if p.Result != "" {
		id = append(append(id, ".r"...), p.Result...)
	}
	if p.Source.ID == "" { // a re-created topic uses the offsets again
		id = strconv.AppendInt(append(id, ".t"...), o.Time.UnixMilli(), 10)
	}
	if p.Source.ID == "" || g.replay == SameValue {
		id = append(append(id, ".v"...), digest(message.Value(m))...)
	}
	return string(id)
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}
