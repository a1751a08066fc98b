package e2e

import (
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/foz-stream/foz/tests/rig"
)

func TestHTTPPostKeepsEachKeyInOrderThroughFaultsAndKills(t *testing.T) {
	t.Parallel()
	for _, workers := range []int{1, 8} {
		t.Run(strconv.Itoa(workers), func(t *testing.T) {
			t.Parallel()
			const n, kills = 2000, 3
			bad := func(value string) bool { i, _ := strconv.Atoi(value); return i%97 == 5 }
			var (
				mu       sync.Mutex
				dice     = rig.Random(1)
				requests int
				due      = make(chan struct{}, kills)
				frozen   bool
			)
			h := hookStart(t, func(_ http.Header, r hookRequest) int {
				mu.Lock()
				if frozen { // so that the kill finds requests under way
					mu.Unlock()
					<-r.Context().Done()
					return http.StatusGatewayTimeout
				}
				defer mu.Unlock()
				if requests++; requests%500 == 0 && requests <= 500*kills {
					frozen = true
					due <- struct{}{}
				}
				switch {
				case dice.IntN(100) == 0:
					return http.StatusServiceUnavailable
				case bad(r.body):
					return http.StatusBadRequest
				}
				return http.StatusOK
			})
			k := rig.NewKafka(t)
			topic, dead := k.Topic(3), k.Topic(1)
			k.Produce(topic, kafkaNumbered(0, n)...)
			config := kafkaInput(topic, "instance_id: one, max_batch_count: 50") + hookDeadLetters(dead) +
				hookOutput(h.URL, "on_error: dlq, dlq: dead, workers: "+strconv.Itoa(workers))
			for range kills {
				foz := kafkaRun(t, k, config)
				hookAwait(t, due)
				foz.Kill()
				mu.Lock()
				frozen = false
				mu.Unlock()
			}
			kafkaRun(t, k, config)
			k.WaitCommitted(topic, topic)

			var ended []string
			for _, r := range h.requests() {
				if r.status < 500 {
					ended = append(ended, r.body)
				}
			}
			kafkaInOrder(t, ended, n)
			want := slices.DeleteFunc(kafkaValues(kafkaNumbered(0, n)), func(value string) bool { return !bad(value) })
			kafkaEqual(t, slices.Compact(slices.Sorted(slices.Values(kafkaValues(k.Read(dead, len(want)))))), slices.Sorted(slices.Values(want))...)
		})
	}
}

func TestHTTPPostLosesNothingToOneStuckKey(t *testing.T) {
	t.Parallel()
	const n, workers = 10 * kafkaKeys, 4
	var fixed atomic.Bool
	var first atomic.Int64
	together := make(chan struct{})
	h := hookStart(t, func(_ http.Header, r hookRequest) int {
		if first.Add(1) == workers {
			close(together)
		}
		select { // no answer until every worker has a request under way
		case <-together:
		case <-r.Context().Done():
		}
		if r.body == "47" && !fixed.Load() {
			return http.StatusInternalServerError
		}
		return http.StatusOK
	})
	k := rig.NewKafka(t)
	topic := k.Topic(1)
	k.Produce(topic, kafkaNumbered(0, n)...)
	config := kafkaInput(topic, "instance_id: one") + hookOutput(h.URL, "workers: "+strconv.Itoa(workers)) + "shutdown_timeout: 1s"

	foz := kafkaRun(t, k, config)
	foz.WaitReady(http.StatusServiceUnavailable, "offset 47", "500")
	const held = 8 // 47, 67 and so on
	h.accepted(n - held)
	if status := foz.Stop(); status != 1 || len(h.accepted(0)) != n-held || k.Committed(topic, topic) > 47 {
		t.Fatalf("status %d, with %d accepted and %d committed", status, len(h.accepted(0)), k.Committed(topic, topic))
	}
	if h.connections() != workers {
		t.Errorf("%d connections", h.connections())
	}

	fixed.Store(true)
	kafkaRun(t, k, config)
	kafkaWaitCommit(t, k, topic, n)
	kafkaInOrder(t, h.accepted(n), n)
}

func TestHTTPPostStopsCleanlyInFrontOfASlowServer(t *testing.T) {
	t.Parallel()
	for _, workers := range []int{1, 4} {
		t.Run(strconv.Itoa(workers), func(t *testing.T) {
			t.Parallel()
			const n = 2000
			var fast atomic.Bool
			h := hookStart(t, func(http.Header, hookRequest) int {
				if !fast.Load() {
					time.Sleep(200 * time.Millisecond) // a batch outlasts shutdown_timeout
				}
				return http.StatusOK
			})
			k := rig.NewKafka(t)
			topic := k.Topic(3)
			k.Produce(topic, kafkaNumbered(0, n)...)
			config := kafkaInput(topic, "instance_id: one") + hookOutput(h.URL, "workers: "+strconv.Itoa(workers))
			foz := kafkaRun(t, k, config)
			h.accepted(1)
			if status := foz.Stop(); status != 0 || k.Committed(topic, topic) == 0 {
				t.Fatalf("status %d, with %d committed", status, k.Committed(topic, topic))
			}

			fast.Store(true)
			kafkaRun(t, k, config)
			kafkaWaitCommit(t, k, topic, n)
			if kafkaInOrder(t, h.accepted(n), n); workers == 1 {
				kafkaOnceInOrder(t, h.accepted(n), n)
			}
		})
	}
}

func TestHTTPPostLeavesAnHTTP2ConnectionThatWentSilent(t *testing.T) {
	t.Parallel()
	var proxy *rig.Proxy
	var once sync.Once
	h := hookUnstarted(t, func(http.Header, hookRequest) int {
		once.Do(func() { proxy.Freeze(true) })
		return http.StatusOK
	})
	proxy = rig.NewProxy(t, h.Listener.Addr().String())
	h.EnableHTTP2 = true
	h.StartTLS()
	foz := rig.Run(t, hookCount(2)+hookOutput("https://"+proxy.Address, "tls: {skip_cert_verify: true}, timeout: 500ms"))
	h.accepted(1)
	foz.WaitLog("Stuck")
	proxy.Freeze(false) // for new connections only
	if status := foz.Wait(); status != 0 {
		t.Fatalf("the exit status is %d", status)
	}
	kafkaEqual(t, slices.Compact(h.accepted(3)), "1", "2")
}
