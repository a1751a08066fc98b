package change

import (
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/model/message"
)

var lsnHeader = header{"lsn", "Lsn", "LSN"}

// FromDatabase reports whether a change source made the event, and so spelled its names as the database does.
func FromDatabase(msg *service.Message) bool {
	m := message.ViewOf(msg)
	return lsnHeader.of(m) != "" || typesHeader.of(m) != "" || message.OriginOf(msg).Untyped
}

// Varies reports whether the route makes names from the message.
func (r Route) Varies() bool {
	for _, part := range []*service.InterpolatedString{r.Schema, r.Table} {
		if part != nil {
			if _, fixed := part.Static(); !fixed {
				return true
			}
		}
	}
	return false
}
