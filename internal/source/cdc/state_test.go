package cdc

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
)

// Every later release must read this text.
const format1 = `{"foz_cdc":1,"id":"ID","run":"RUN","epoch":3,"era":"1","lsn":{"block":180388626928,"slot":2},"tables":{` +
	`"s.a":{"id":"7","phase":"copying","from":{"block":5,"slot":1},"stale":true,"key":["id int"],"after":["41"],"rows":40},"s.b":{"id":"8","phase":"streaming"}}}`

func TestStateOfFormat1(t *testing.T) {
	want := State{Format: 3, Upgraded: true, ID: "ID", Run: "RUN", Epoch: 3, Timeline: "1", LSN: LSN{Block: 0x2a000001f0, Slot: 2}, Tables: map[string]TableState{
		"s.a": {ID: "7", Phase: Snapshotting, From: LSN{Block: 5, Slot: 1}, Stale: true, Replaced: true, Key: []string{"id int"}, After: []string{"41"}, Rows: 40},
		"s.b": {ID: "8", Phase: Streaming},
	}}
	if got, err := ParseState([]byte(format1)); err != nil || !reflect.DeepEqual(got, want) || string(got.Text()) != strings.NewReplacer(`"foz_cdc":1,`, `"foz_cdc":3,`, `"stale":true`, `"stale":true,"replaced":true`).Replace(format1) {
		t.Errorf("it is read as %s: %v", got.Text(), err)
	}
}

func TestStatesThatAreRefused(t *testing.T) {
	for _, text := range []string{"", "{}", "null", "our main publication", format1[:len(format1)-1]} {
		if _, err := ParseState([]byte(text)); !errors.Is(err, ErrCorrupt) {
			t.Errorf("%q gives %v", text, err)
		}
	}
	if _, err := ParseState([]byte(`{"foz_cdc":4,"lsn":"new"}`)); err == nil || !strings.Contains(err.Error(), "a later release") {
		t.Errorf("a later format gives %v", err)
	}
}

func TestALargeStateIsPacked(t *testing.T) {
	want := NewState(LSN{Block: 1})
	for i := range 2000 {
		want.Tables[fmt.Sprint("s.t", i)] = TableState{ID: "1", Phase: Streaming, Shape: &Shape{Object: "1", Columns: []Column{{ID: 1, Name: "id", Type: "integer"}}, Key: []int{1}}}
	}
	text := want.Text()
	if got, err := ParseState(text); err != nil || !reflect.DeepEqual(got, want) || len(text) > maxUnpackedText {
		t.Errorf("its %d bytes are not read back as they were: %v", len(text), err)
	}
}
