// Package letter is the format of a dead letter: the headers that say where it is from, and its form as a line of a file.
package letter

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/model/message"
)

// A dead letter has these headers, and [message.HeaderError] unless a function sent it.
const (
	HeaderPosition  = "foz_position"
	HeaderComponent = "foz_component"
	HeaderTime      = "foz_time"
	// HeaderOrigin has a [Ref].
	HeaderOrigin = "foz_origin"
)

// Headers are all those that make a message a dead letter.
var Headers = []string{message.HeaderError, HeaderPosition, HeaderComponent, HeaderTime, HeaderOrigin}

// format is the version of a [Ref], and of the other headers with it.
const format = 1

var process = rand.Uint32()

// Ref is what a replay needs to find a dead letter's record again.
type Ref struct {
	Format int `json:"v"`
	// Source is "" if the message had no position.
	Source    string `json:"source,omitempty"`
	ID        string `json:"id,omitempty"`
	Group     string `json:"group,omitempty"`
	Partition int32  `json:"partition,omitempty"`
	Offset    int64  `json:"offset,omitempty"`
	Result    string `json:"result,omitempty"`
	Checksum  uint32 `json:"sum,omitempty"`
	// Process tells apart the letters that two deliveries of a record have made, as after a crash.
	Process uint32 `json:"process,omitempty"`
	// Table is [message.Origin.Table].
	Table uint32 `json:"table,omitempty"`
	// Upstream is a checksum of the processors that it had passed, or 0 if they are not known.
	Upstream uint32 `json:"upstream,omitempty"`
	// Processors is the same of all the pipeline's.
	Processors uint32 `json:"processors,omitempty"`
	// Types has the types of the metadata that was not text.
	Types Types `json:"types,omitempty"`
	// Rekeyed is set if a processor has changed the key. The first one is not kept, as it may have been masked.
	Rekeyed bool `json:"rekeyed,omitempty"`
	// Flagged is set if an earlier processor failed, so that the message is not what that should have made of it.
	Flagged bool `json:"flagged,omitempty"`
	// Altered is set if the letter may not be the message that its component was given.
	Altered bool `json:"altered,omitempty"`
}

// FromLog reports whether a CDC input read the message.
func (r Ref) FromLog() bool { return r.Partition < 0 }

// Mark adds the headers to letter, a copy of the message m that a component has refused. ref has what the message can't say.
func Mark(letter, m *service.Message, component string, ref Ref) {
	o := message.OriginOf(m)
	ref.Format, ref.Flagged, ref.Altered, ref.Types = format, m.GetError() != nil, ref.Altered || o.Routed != nil, typesOf(m)
	if letter.MetaDelete(HeaderPosition); o.Input != nil {
		p := o.Position
		ref.Source, ref.Group, ref.Partition, ref.Offset, ref.Result, ref.Checksum = p.Source.Name, o.Input.Group, p.Source.Partition, p.Offset, p.Result, p.Checksum
		ref.Process = process
		ref.ID, ref.Table, ref.Rekeyed = p.Source.ID, o.Table, !bytes.Equal(message.ViewOf(m).Key(), o.Key)
		letter.MetaSetMut(HeaderPosition, p.String())
	}
	text, _ := json.Marshal(ref) // it holds only strings and numbers
	letter.MetaSetMut(HeaderComponent, component)
	letter.MetaSetMut(HeaderTime, time.Now().UTC().Format("2006-01-02T15:04:05.000000Z"))
	letter.MetaSetMut(HeaderOrigin, string(text))
}

// ParseRef reads header [HeaderOrigin]. A letter of an earlier release has none, and gives the zero Ref.
func ParseRef(text string) (r Ref, err error) {
	switch {
	case text == "":
	case json.Unmarshal([]byte(text), &r) != nil || r.Format < 1 || r.Offset < 0:
		return Ref{}, errors.New("its header " + HeaderOrigin + " is damaged")
	case r.Format > format:
		return Ref{}, fmt.Errorf("a later release of Foz wrote it in format %d, and this release reads formats up to %d: upgrade Foz", r.Format, format)
	}
	return r, nil
}
