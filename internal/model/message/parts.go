package message

import "github.com/redpanda-data/benthos/v4/public/service"

// The metadata that Foz's inputs add. None of it is ever a header.
const (
	MetaKey           = "kafka_key"
	MetaTopic         = "kafka_topic"
	MetaPartition     = "kafka_partition"
	MetaOffset        = "kafka_offset"
	MetaTimestampMs   = "kafka_timestamp_ms"
	MetaTimestampUnix = "kafka_timestamp_unix"
	MetaTombstone     = "kafka_tombstone_message"
)

// HeaderError holds the cause on a dead letter.
const HeaderError = "foz_error"

// IsBookkeeping reports whether the metadata name is reserved for Foz's inputs.
func IsBookkeeping(name string) bool {
	switch name {
	case MetaKey, MetaTopic, MetaPartition, MetaOffset, MetaTimestampMs, MetaTimestampUnix, MetaTombstone:
		return true
	}
	return false
}

// Value is the payload: nil for a null value, and empty for an empty one.
func Value(m *service.Message) []byte {
	value, _ := m.AsBytes() // never fails
	if len(value) > 0 {
		return value
	}
	switch OriginOf(m).Blank {
	case Null:
		return nil
	case Empty:
		return []byte{}
	default:
		return value
	}
}

// Key is the key's text, "" for an empty key and for none.
func Key(m *service.Message) string {
	if v := ViewOf(m); v.hasLazyKey() {
		return string(v.origin.Key)
	}
	return Meta(m, MetaKey)
}

// View reads several parts of a message, and looks for its origin once.
type View struct {
	Message *service.Message
	origin  *Origin
}

// ViewOf returns a view of m as it is now.
func ViewOf(m *service.Message) View { return View{m, OriginOf(m)} }

// Key is [Key] as bytes, which must not be changed.
func (v View) Key() []byte {
	if v.hasLazyKey() {
		return v.origin.Key
	}
	return []byte(Meta(v.Message, MetaKey))
}

func (v View) hasLazyKey() bool {
	if !v.origin.LazyMetadata {
		return false
	}
	_, set := v.Message.MetaGetMut(MetaKey)
	return !set
}

// Header is [Meta] for a name that is not reserved.
func (v View) Header(name string) string {
	if !v.origin.LazyMetadata {
		return Meta(v.Message, name)
	}
	if i := lastIndex(v.origin.Headers, name); i >= 0 { // Foz's components keep Headers up to date
		return v.origin.Headers[i].Value
	}
	return ""
}

// Materialize adds the record's key, offset and timestamp to a message's metadata. It is put
// off where possible, as a map for each message costs as much as all the rest of reading it.
func Materialize(m *service.Message, o *Origin) {
	if _, set := m.MetaGetMut(MetaKey); !set || !o.LazyMetadata {
		m.MetaSetMut(MetaKey, string(o.Key))
	}
	m.MetaSetMut(MetaOffset, int(o.Position.Offset))
	m.MetaSetMut(MetaTimestampMs, o.Time.UnixMilli())
	m.MetaSetMut(MetaTimestampUnix, o.Time.Unix())
	m.MetaSetMut(MetaTombstone, o.Blank == Null)
	o.LazyMetadata = false
}

// Meta is a metadata value as text, "" if it is missing or null.
func Meta(m *service.Message, name string) string {
	v, _ := m.MetaGetMut(name)
	return metaText(m, name, v)
}

func metaText(m *service.Message, name string, v any) string {
	switch v := v.(type) {
	case string:
		return v
	case nil:
		return ""
	}
	s, _ := m.MetaGet(name)
	return s
}

// FromHTTP reports whether the message came from http_server.
func FromHTTP(m *service.Message) bool {
	return OriginOf(m).Input == nil && hasRequest(m)
}

func hasRequest(m *service.Message) bool {
	for _, name := range [...]string{"http_server_user_agent", "http_server_verb", "http_server_request_path"} {
		if _, ok := m.MetaGetMut(name); ok {
			return true
		}
	}
	return false
}
