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

// Replay is how far a stream's config lets a position stand for a document.
type Replay uint8

// From least to most.
const (
	// Unrecognised messages get new ids each time.
	Unrecognised Replay = iota
	// SameValue takes a message for a replay if its position and its value are the same.
	SameValue
	// SamePosition needs no more than that, so a processor may add the time of day.
	SamePosition
	// OwnPosition is SamePosition where no two messages share one, so that a
	// message that Benthos offers again is known too.
	OwnPosition
)

// ids makes default ids. Two messages with one id would lose one of them, so in
// doubt a message gets a new id, at the risk of a duplicate.
//
// A change to their form duplicates what is replayed across an upgrade.
type ids struct {
	output string
	replay Replay
	// given counts the uses of each id in the deliveries that are open. A stock processor
	// copies a position to all that it makes of a message, and those can come in any batch.
	given map[message.Delivery]map[string]int

	run    string
	serial int64
}

func newIDs(output string, replay Replay) *ids {
	return &ids{output: output, replay: replay, given: map[message.Delivery]map[string]int{}, run: rand.Text()[:20]}
}

// of must see each batch once, as it arrives.
func (g *ids) of(batch service.MessageBatch) []string {
	maps.DeleteFunc(g.given, func(d message.Delivery, _ map[string]int) bool { return !d.InFlight() })
	var (
		all      = make([]string, len(batch))
		delivery message.Delivery
		given    map[string]int
		prefix   string
	)
	for i, m := range batch {
		o := message.OriginOf(m)
		if o.Delivery != delivery {
			if delivery, given = o.Delivery, g.givenIn(o.Delivery); given != nil {
				s := o.Position.Source
				prefix = digest(fmt.Appendf(nil, "%q %q %q %q", g.output, o.Input.Group, s.Name, s.ID)) + "." + strconv.Itoa(int(s.Partition))
			}
		}
		if given == nil {
			g.serial++
			all[i] = g.run + "." + strconv.FormatInt(g.serial, 10)
			continue
		}
		id := g.place(prefix, o, m)
		all[i] = id
		if g.replay == OwnPosition {
			continue
		}
		if given[id]++; given[id] > 1 {
			all[i] += ".n" + strconv.Itoa(given[id])
		}
	}
	return all
}

// givenIn is nil where nothing tells us when the last message of a record has come.
func (g *ids) givenIn(d message.Delivery) map[string]int {
	if d == nil || g.replay == Unrecognised || !d.InFlight() {
		return nil
	}
	if g.given[d] == nil {
		g.given[d] = map[string]int{}
	}
	return g.given[d]
}

func (g *ids) place(prefix string, o *message.Origin, m *service.Message) string {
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
