package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/foz-stream/foz/tests/rig"
)

// esUpdate leaves out column big.
func esUpdate(key, value string) *kgo.Record {
	return rig.Record(key, value, "op", "u", "types", `{"n":"integer","note":"text","big":"text"}`, "unchanged", `["big"]`)
}

func TestElasticsearchKeepsUnchangedValues(t *testing.T) {
	t.Parallel()
	b := esNewBed(t, 1)
	name, inPath := b.index+"%41é", b.index+"%2541é"
	b.put(inPath, `{"mappings": {"enabled": false}}`)
	b.index = name
	const exact = `{"x": [12345678901234567890.123456789, 1.10, 1E2], "y":"\u00e9"}`
	b.send("stored", `{"n":1,"o":{"a":1},"gone":1,"big":`+exact+`}`, "masked", `{"big":"clear"}`, "dropped", `{"n":1,"note":"x"}`, "nulls", `{"n":1,"big":"x"}`, "bare", `{"big":1}`,
		"projected", `{"big":"x"}`, "zero", `{"big":"x"}`)
	b.run(esByKey, "routing: r")
	b.WaitCommitted(b.topic, b.topic)
	b.Produce(b.topic, esUpdate("stored", `{"n":2, "o":{"b":0.1234567890123456789012} } `), esUpdate("masked", `{"big":"***"}`), esUpdate("dropped", `{"n":2}`), esUpdate("bare", "{ }"),
		rig.Record("nulls", `{"n":2}`, "op", "u", "types", `{"n":"integer","big":"text"}`), // a processor took it out
		rig.Record("new", `{"n":1,"big":"a"}`), esUpdate("new", `{"n":2}`), rig.Record("new", `{"n":3,"big":"b"}`), esUpdate("new", `{"n":4}`),
		esUpdate("projected", `{"big":null, "n":2}`), esUpdate("zero", `{"n":2, "big": "", "note":""}`),
		esUpdate("replayed", `{"n":1}`), rig.Record("replayed", "", "op", "d"))
	b.WaitCommitted(b.topic, b.topic)
	b.index = inPath
	b.has(map[string]string{
		"stored": `{"n":2, "o":{"b":0.1234567890123456789012},"big":` + exact + `}`,
		"masked": `{"big":"***"}`, "dropped": `{"n":2}`, "nulls": `{"n":2}`, "bare": `{"big":1}`, "new": `{"n":4,"big":"b"}`,
		"projected": `{"n":2,"big":"x"}`, "zero": `{"n":2, "note":"","big":"x"}`,
	})
}

func TestElasticsearchRefusesToLoseAnUnchangedValue(t *testing.T) {
	t.Parallel()
	const whole, pipeline = `{"n":1,"big":"s3cret"}`, "foz_lower"
	rig.SharedOpenSearch(t).Do(t, http.MethodPut, "/_ingest/pipeline/"+pipeline, `{"processors": [{"lowercase": {"field": "big", "ignore_missing": true}}]}`)
	for name, c := range map[string]struct{ index, fields, stored, update, cause string }{
		"no document":      {cause: "no such document"},
		"renamed":          {stored: `{"n":1,"body":"s3cret"}`, update: `{"n":2,"body":null}`, cause: `lose field "body"`},
		"wrapped":          {stored: `{"row":` + whole + `}`, update: `{"row":{"n":2}}`, cause: `lose field "row.big"`},
		"pipeline":         {fields: "pipeline: " + pipeline, stored: whole, cause: "ingest pipeline"},
		"default pipeline": {index: `{"settings": {"default_pipeline": "` + pipeline + `"}}`, stored: whole, cause: "ingest pipeline"},
		"excluded":         {index: `{"mappings": {"_source": {"excludes": ["big"]}}}`, stored: whole, cause: "doesn't keep its _source"},
		"no source":        {index: `{"mappings": {"_source": {"enabled": false}}}`, stored: whole, cause: "doesn't keep its _source"},
		"derived source": {
			index:  `{"settings": {"derived_source.enabled": true}, "mappings": {"properties": {"n": {"type": "long"}, "big": {"type": "keyword"}}}}`,
			stored: whole, cause: "doesn't keep its _source",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := esNewBed(t, 1)
			b.put(b.index, c.index)
			b.run(esByKey, esDLQ, c.fields)
			b.send("a", c.stored)
			before := b.documents()
			b.Produce(b.topic, esUpdate("a", cmp.Or(c.update, `{"n":2}`)))
			b.want(before)
			b.wantDead(c.cause)
			b.wantDead("replica identity full")
		})
	}
}

// A proxy gives the mapping of Elasticsearch, which from 9.2 leaves vectors out of what it gives back.
func TestElasticsearchRefusesToLoseAnUnchangedVector(t *testing.T) {
	t.Parallel()
	b := esNewBed(t, 1)
	b.front(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method != http.MethodGet || r.URL.Path != "/"+b.index {
			server.ServeHTTP(w, r)
			return
		}
		_, _ = fmt.Fprintf(w, `{%q: {"mappings": {"properties": {"big": {"type": "dense_vector"}}}}}`, b.index)
	}).Start()
	b.send("a", `{"n":1}`)
	foz := b.run(esByKey)
	b.WaitCommitted(b.topic, b.topic)
	b.Produce(b.topic, esUpdate("a", `{"n":2}`))
	foz.WaitReady(http.StatusServiceUnavailable, "return the vector")
}

func TestElasticsearchWaitsForAnUnchangedValue(t *testing.T) {
	t.Parallel()
	b := esNewBed(t, 1)
	var mayRead atomic.Bool
	b.front(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.URL.Path != "/_bulk" && !mayRead.Load() {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		server.ServeHTTP(w, r)
	}).Start()
	b.Produce(b.topic, esUpdate("a", `{"n":2}`))
	foz := b.run(esByKey)
	foz.WaitReady(http.StatusServiceUnavailable, "reading the documents", "403")
	mayRead.Store(true)
	foz.WaitReady(http.StatusServiceUnavailable, "offset 0", "store {} under that id")
	b.put(b.index+"/_doc/a", "{}")
	b.want(map[string]string{"a": `{"n":2}`})
}

// These replace no document, so they store the event as it is.
func TestElasticsearchLogsAnUpdateAsItCame(t *testing.T) {
	t.Parallel()
	for _, fields := range []string{"", esByKey + ", action: create"} {
		b := esNewBed(t, 1)
		b.Produce(b.topic, esUpdate("a", `{"n":2}`))
		b.run(fields)
		b.wantValues(`{"n":2}`)
	}
}

func TestElasticsearchKeepsWhatDebeziumLeavesOut(t *testing.T) {
	t.Parallel()
	b := esNewBed(t, 1)
	const key, envelope = `{"id":1}`, `{"op":%q,"source":{"schema":"s","table":"t"},"after":{"id":1,"n":%d,"big":%q}}`
	b.runBehind("pipeline: {processors: [{debezium: {}}]}", esByKey)
	b.send(key, fmt.Sprintf(envelope, "c", 1, "large"))
	b.WaitCommitted(b.topic, b.topic)
	b.send(key, fmt.Sprintf(envelope, "u", 2, "__debezium_unavailable_value"))
	b.want(map[string]string{key: `{"id":1,"n":2,"big":"large"}`})
}
