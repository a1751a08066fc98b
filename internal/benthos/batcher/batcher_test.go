package batcher

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
)

func partOf(words string) Part {
	var part Part
	for word := range strings.FieldsSeq(words) {
		part.Messages = append(part.Messages, service.NewMessage([]byte(word)))
	}
	return part
}

func wordsOf(b Batch) string {
	var words []string
	for _, m := range b.Messages() {
		value, _ := m.AsBytes()
		words = append(words, string(value))
	}
	return strings.Join(words, " ")
}

func TestWhenABatchCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, out, ended := make(chan string, 9), make(chan Batch), make(chan struct{})
		go func() {
			Run(t.Context(), Limits{Count: 3, Bytes: 10, Period: time.Second}, in, partOf, out)
			close(ended)
		}()
		want := func(words string, after time.Duration) {
			t.Helper()
			start := time.Now()
			if got := wordsOf(<-out); got != words || time.Since(start) != after {
				t.Fatalf("got %q after %v; want %q after %v", got, time.Since(start), words, after)
			}
		}
		in <- "a"
		in <- "b c d" // a part is never split
		in <- "0123456789"
		in <- "e"
		want("a b c d", 0)
		want("0123456789", 0)
		want("e", time.Second)

		in <- "f"
		time.Sleep(time.Minute) // the output is busy
		in <- "g"
		synctest.Wait()
		want("f g", 0)

		in <- "h"
		close(in)
		want("h", 0)
		<-ended
	})
}

func TestAnUrgentPartCutsALongPeriodShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, out, start := make(chan string, 1), make(chan Batch), time.Now()
		urgent := func(*service.Message) bool { return time.Since(start) >= time.Minute }
		go Run(t.Context(), Limits{Count: 3, Bytes: 10, Period: time.Hour, Urgent: urgent}, in, partOf, out)
		in <- "a"
		if got := wordsOf(<-out); got != "a" || time.Since(start) != time.Minute {
			t.Errorf("got %q after %v", got, time.Since(start))
		}
	})
}

func TestEachPartHearsOfItsOwnFailures(t *testing.T) {
	down := errors.New("down")
	batch := Batch{partOf("a b"), partOf("c d"), partOf("e")}
	var failed []bool
	for i := range batch {
		batch[i].Ack = func(_ context.Context, err error) error {
			failed = append(failed, err != nil)
			return nil
		}
	}
	batch.Ack(t.Context(), nil)
	batch.Ack(t.Context(), down)
	batch.Ack(t.Context(), service.NewBatchError(batch.Messages(), down))
	batch.Ack(t.Context(), service.NewBatchError(batch.Messages(), down).Failed(3, down))
	if !slices.Equal(failed, []bool{false, false, false, true, true, true, true, true, true, false, true, false}) {
		t.Errorf("got %v", failed)
	}
}
