package gofunction

import (
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/function/wire"
	"github.com/foz-stream/foz/internal/model/message"
)

// inputs turns messages into a function's inputs, reusing its memory.
type inputs struct {
	list    []wire.Input
	pairs   []wire.Pair
	headers []message.Header
}

func (in *inputs) of(calls []*call) []wire.Input {
	in.list, in.pairs = in.list[:0], in.pairs[:0]
	for _, c := range calls {
		m, first := c.message, len(in.pairs)
		in.headers = message.AppendHeaders(in.headers[:0], m)
		for _, h := range in.headers {
			in.pairs = append(in.pairs, wire.Pair{Name: h.Name, Value: h.Value})
		}
		in.list = append(in.list, wire.Input{
			Topic:   message.Meta(m, message.MetaTopic),
			Key:     message.Key(m),
			Value:   message.Value(m),
			Headers: in.pairs[first:],
		})
	}
	return in.list
}

// apply makes result i of n into a message.
func apply(in *service.Message, r wire.Result, i, n int) *service.Message {
	from := message.OriginOf(in)
	if n == 1 && r.Changes == 0 && !from.EmptyKey {
		return in
	}
	out := in.Copy()
	newValue := r.Changes&wire.NewValue != 0
	if newValue && len(r.Value) > 0 {
		out.SetBytes(r.Value)
	}
	if r.Changes&wire.NewKey != 0 {
		out.MetaSetMut(message.MetaKey, r.Key) // if deleted, ${! @kafka_key } would give "null"
	}
	tombstone := newValue && len(r.Value) == 0 && len(message.Value(in)) > 0
	// A key that a processor gave is the only one that the message has had.
	losesOnlyKey := r.Changes&wire.NewKey != 0 && r.Key == "" && from.Key == nil && message.Key(in) != ""
	if n == 1 && !tombstone && !losesOnlyKey && !from.EmptyKey && r.Changes&wire.NewHeaders == 0 {
		return out // the usual case needs no new origin
	}

	origin := *from
	origin.Position = origin.Position.ResultOf(i, n)
	origin.EmptyKey = false // "" means no key
	if losesOnlyKey {
		origin.Key = []byte(message.Key(in))
	}
	if tombstone {
		out.SetBytes(nil)
		origin.Blank = message.Null
	}
	if r.Changes&wire.NewHeaders != 0 {
		message.SetHeaders(out, &origin, mergeHeaders(message.AppendHeaders(nil, in), r.Headers))
	}
	return message.WithOrigin(out, &origin)
}

// mergeHeaders gives the headers in now, keeping the order, repeats and nulls
// of those that the function left as it saw them.
func mergeHeaders(before []message.Header, now []wire.Pair) []message.Header {
	seen := make(map[string]int, len(before)) // the function saw the last of each name
	for i, h := range before {
		seen[h.Name] = i
	}
	slices.SortFunc(now, func(a, b wire.Pair) int { return strings.Compare(a.Name, b.Name) })

	merged := make([]message.Header, 0, len(now))
	for i, h := range before {
		at, kept := slices.BinarySearchFunc(now, h.Name, func(p wire.Pair, name string) int { return strings.Compare(p.Name, name) })
		switch last := seen[h.Name]; {
		case kept && now[at].Value == before[last].Value:
			merged = append(merged, h)
		case kept && i == last:
			merged = append(merged, message.Header{Name: h.Name, Value: now[at].Value})
		}
	}
	for _, p := range now {
		if _, old := seen[p.Name]; !old {
			merged = append(merged, message.Header{Name: p.Name, Value: p.Value})
		}
	}
	return merged
}
