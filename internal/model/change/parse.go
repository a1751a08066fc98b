package change

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/model/message"
)

// Route overrides where events go. Either part may be nil. Each must fail for a
// message that lacks what it reads, as those of fields.ParseName do.
type Route struct{ Schema, Table *service.InterpolatedString }

// Parser reads events from messages. It is not safe for concurrent use.
type Parser struct {
	Route Route
	// IgnoreOddKeys treats a key that is not a JSON object as no key.
	IgnoreOddKeys bool

	objects Objects
	types   TypesCache
}

// Reset takes back the memory of all events parsed so far.
func (p *Parser) Reset() { p.objects.Reset() }

// Parse reads one event. Every error is the message's own.
func (p *Parser) Parse(msg *service.Message) (e Event, err error) {
	m := message.ViewOf(msg)
	op, text, known := opOf(m)
	if !known {
		return e, fmt.Errorf("header op is %.40q; it must be c, u, d, r or t", text)
	}
	if e.Op = op; op == Ignore {
		return e, nil
	}
	if e.Schema, e.Table, err = p.Route.of(m); err != nil || op == Truncate {
		return e, err
	}

	value := message.Value(msg)
	if len(value) == 0 {
		e.Op = Delete
	}
	if key := m.Key(); len(key) > 0 {
		if e.Key, err = p.objects.Parse(key); err != nil && (!p.IgnoreOddKeys || len(value) == 0) {
			return e, fmt.Errorf("the key is not a JSON object of the key's columns: %w", err)
		}
	}
	if e.Op == Delete && len(e.Key) > 0 {
		return e, nil
	}
	if len(value) == 0 {
		return e, errors.New("a delete with an empty value needs a key")
	}
	if e.Row, err = p.objects.Parse(value); err != nil {
		return e, fmt.Errorf("the value is not a JSON object: %w", err)
	}
	if slices.ContainsFunc(e.Row, func(f Field) bool { return f.Value.IsBlank() }) {
		if e.Row, err = withoutUnchanged(msg, e.Row); err != nil {
			return e, err
		}
	}
	e.Types, err = p.types.Parse(TypesHeader(m))
	return e, err
}

func (r Route) of(m message.View) (schema, table string, err error) {
	schema, table = schemaHeader.of(m), tableHeader.of(m)
	qualified := schema == ""
	if before, after, ok := strings.Cut(table, "."); ok && qualified {
		schema, table = before, after
	}
	if r.Table != nil {
		if table, err = name("table", r.Table, m.Message); err != nil {
			return "", "", err
		}
		_, fixed := r.Table.Static()
		if before, after, ok := strings.Cut(table, "."); ok && (fixed && r.Schema == nil || !fixed && qualified) {
			schema, table = before, after
		}
	}
	if r.Schema != nil {
		if schema, err = name("schema", r.Schema, m.Message); err != nil {
			return "", "", err
		}
	}
	if table == "" {
		return "", "", errors.New("the message has no table header, and the output has no table")
	}
	return schema, table, nil
}

func name(field string, expr *service.InterpolatedString, m *service.Message) (string, error) {
	if text, fixed := expr.Static(); fixed {
		return text, nil
	}
	text, err := expr.TryString(m)
	if err == nil && text == "" {
		err = errors.New("it is empty for this message")
	}
	if err != nil {
		return "", fmt.Errorf("the output's %s: %w", field, err)
	}
	return text, nil
}
