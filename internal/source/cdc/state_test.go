package cdc

import (
	"errors"
	"reflect"
	"strings"
	"testing"
)

// Every later release must read this text.
const format1 = `{"foz_cdc":1,"id":"ID","run":"RUN","epoch":3,"era":"1","lsn":{"block":180388626928,"slot":2},"tables":{` +
	`"s.a":{"id":"7","phase":"copying","from":{"block":5,"slot":1},"stale":true,"key":["id int"],"after":["41"],"rows":40},"s.b":{"id":"8","phase":"streaming"}}}`

func TestStateOfFormat1(t *testing.T) {
	want := State{Format: 2, Upgraded: true, ID: "ID", Run: "RUN", Epoch: 3, Timeline: "1", LSN: LSN{Block: 0x2a000001f0, Slot: 2}, Tables: map[string]TableState{
		"s.a": {ID: "7", Phase: Snapshotting, From: LSN{Block: 5, Slot: 1}, Stale: true, Key: []string{"id int"}, After: []string{"41"}, Rows: 40},
		"s.b": {ID: "8", Phase: Streaming},
	}}
	if got, err := ParseState([]byte(format1)); err != nil || !reflect.DeepEqual(got, want) || string(got.Text()) != strings.Replace(format1, ":1,", ":2,", 1) {
		t.Errorf("it is read as %s: %v", got.Text(), err)
	}
}

func TestStatesThatAreRefused(t *testing.T) {
	for _, text := range []string{"", "{}", "null", "our main publication", format1[:len(format1)-1]} {
		if _, err := ParseState([]byte(text)); !errors.Is(err, ErrCorrupt) {
			t.Errorf("%q gives %v", text, err)
		}
	}
	if _, err := ParseState([]byte(`{"foz_cdc":3,"lsn":"new"}`)); err == nil || !strings.Contains(err.Error(), "a later release") {
		t.Errorf("a later format gives %v", err)
	}
}
