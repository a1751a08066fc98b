package kafka

import (
	"reflect"
	"strings"
	"testing"

	"github.com/foz-stream/foz/internal/delivery/continuity"
)

// Every later release must read this text.
const format1 = `{"foz":1,"topic":"0a1b","log":"~x","latest":2,"sum":7,"outputs":[{"db":"D","to":"T","as":"O","from":3,"at":[1,9,0,1],"n":4,"old":true,"left":5}]}`

func TestMetadataOfFormat1(t *testing.T) {
	want := metadata{Format: 1, Topic: "0a1b", Generation: "~x", Latest: 2, Checksum: 7, Outputs: []continuity.OutputState{
		{Target: continuity.Target{Database: "D", Tables: "T"}, Output: "O", From: 3, Stored: &[4]int64{1, 9, 0, 1}, Writes: 4, Renamed: true, RemovedAt: new(int64(5))},
	}}
	got, err := parseMetadata(format1)
	if text, _ := got.text(); err != nil || !reflect.DeepEqual(got, want) || text != format1 {
		t.Errorf("it is read as %s: %v", text, err)
	}
}

func TestMetadataOfOthers(t *testing.T) {
	for _, text := range []string{"", "foz-6f1c7a52-member", "null", "7", `{"topic":"x"}`, format1[:20]} {
		if got, err := parseMetadata(text); err != nil || !reflect.DeepEqual(got, metadata{}) {
			t.Errorf("%q gives %+v, %v", text, got, err)
		}
	}
	if _, err := parseMetadata(`{"foz":2,"sum":"new"}`); err == nil || !strings.Contains(err.Error(), "a later release") {
		t.Errorf("a later format gives %v", err)
	}
}

func TestMetadataFitsACommit(t *testing.T) {
	m, _ := parseMetadata(format1)
	for range 200 {
		m.Outputs = append(m.Outputs, m.Outputs[0])
	}
	text, omitted := m.text()
	if got, _ := parseMetadata(text); len(text) > maxMetadata || omitted == 0 || len(got.Outputs)+omitted != 201 {
		t.Errorf("%d bytes hold %d outputs, and %d are omitted", len(text), len(got.Outputs), omitted)
	}
}
