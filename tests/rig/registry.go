package rig

import (
	"encoding/binary"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
)

// Registry is a stand-in for Confluent's schema registry.
type Registry struct {
	*srfake.Registry
	t T
}

// NewRegistry starts one that ends with the test.
func NewRegistry(t testing.TB, options ...srfake.Option) *Registry {
	r := &Registry{srfake.New(options...), t}
	t.Cleanup(r.Close)
	return r
}

// Avro registers a schema, and returns the bytes that its records start with.
func (r *Registry) Avro(schema string) string {
	r.t.Helper()
	id, _, err := r.RegisterSchema(Name("subject"), sr.Schema{Schema: schema})
	Check(r.t, err)
	return string(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)))
}

// Avro encodes integers, such as the branches of unions, and strings, which may be bytes. A byte slice stays as it is.
func Avro(values ...any) string {
	var out []byte
	for _, value := range values {
		switch v := value.(type) {
		case int:
			out = binary.AppendVarint(out, int64(v))
		case string:
			out = append(binary.AppendVarint(out, int64(len(v))), v...)
		default:
			out = append(out, v.([]byte)...)
		}
	}
	return string(out)
}
