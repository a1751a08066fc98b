package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"gopkg.in/yaml.v3"

	"github.com/foz-stream/foz/tests/rig"
)

// pgCase is an entry of a file in testdata/postgres; apply.yaml describes the form.
type pgCase struct {
	Name, Setup, Query string
	Output             string
	Events             [][]yaml.Node
	Dead               int
	Rows               []string
}

func (c pgCase) records(t *testing.T) (records []*kgo.Record) {
	for _, e := range c.Events {
		r := pgEvent(e[0].Value, e[1].Value, e[2].Value, e[3].Value)
		var overrides map[string]*string
		if len(e) > 4 {
			rig.Check(t, e[4].Decode(&overrides))
		}
		for name, value := range overrides {
			r.Headers = slices.DeleteFunc(r.Headers, func(h kgo.RecordHeader) bool { return h.Key == name })
			if value != nil {
				r.Headers = append(r.Headers, kgo.RecordHeader{Key: name, Value: []byte(*value)})
			}
		}
		records = append(records, r)
	}
	return records
}

func TestPostgresCases(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob("testdata/postgres/*.yaml")
	rig.Check(t, err)
	var cases []pgCase
	for _, file := range files {
		text, err := os.ReadFile(file)
		rig.Check(t, err)
		var more []pgCase
		rig.Check(t, yaml.Unmarshal(text, &more))
		cases = append(cases, more...)
	}
	if len(cases) == 0 {
		t.Fatal("there are no cases")
	}
	for _, c := range cases {
		for name, count := range map[string]string{"one batch": "1000", "one by one": "1"} {
			t.Run(c.Name+"/"+name, func(t *testing.T) {
				t.Parallel()
				b := pgNewBed(t, 1, c.Setup)
				b.send(c.records(t)...)
				kafkaRun(t, b.Kafka, kafkaInput(b.topic, "max_batch_count: "+count),
					b.output("on_error: dlq", "dlq: dead", "batching: {count: "+count+"}", c.Output))
				b.want(c.Query, c.Rows...)
				if dead := b.Read(b.dead, 0); len(dead) != c.Dead {
					t.Errorf("there are %d dead letters; want %d", len(dead), c.Dead)
				}
			})
		}
	}
}
