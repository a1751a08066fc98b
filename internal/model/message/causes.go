package message

import (
	"fmt"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Flag returns a copy of a message that a processor has failed on, with the cause and its position.
func Flag(m *service.Message, processor string, cause error) *service.Message {
	if where := Where(m); where != "" {
		cause = fmt.Errorf("%s: %w", where, cause)
	}
	out := m.Copy()
	out.SetError(fmt.Errorf("%s: %w", processor, cause))
	return out
}

// IsFramed reports whether a message's value seems to be as a schema registry's serializer has written it. No text starts with a zero byte.
func IsFramed(m *service.Message) bool {
	value := Value(m)
	return len(value) >= 5 && value[0] == 0 && value[1] < 0x10 || len(value) > 0 && value[0] != '{' && ViewOf(m).Header("__value_schema_id") != ""
}

// Explain adds the likely remedy to the cause of a message that can't be read, if it has not been decoded.
func Explain(m *service.Message, cause error) error {
	if key := ViewOf(m).Key(); m.GetError() != nil || !IsFramed(m) && (len(Value(m)) > 0 || len(key) < 5 || key[0] != 0) {
		return cause
	}
	return fmt.Errorf("%w. The record has a schema id, so it may be Avro, Protobuf or JSON Schema: add the schema_registry_decode processor", cause)
}
