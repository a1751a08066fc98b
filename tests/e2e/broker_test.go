package e2e

import (
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
)

// kafkaBroker starts foz broker, on a free port unless flags name one.
func kafkaBroker(t *testing.T, data string, flags ...string) (*rig.Process, *rig.Kafka) {
	t.Helper()
	broker := rig.Start(t, nil, append([]string{"broker", "--port", "0", "--data", data}, flags...)...)
	line := broker.WaitLog("Listening on", "Not for production")
	return broker, rig.KafkaAt(t, strings.TrimSuffix(strings.Fields(line)[2], ","))
}

func TestBrokerKeepsItsData(t *testing.T) {
	t.Parallel()
	for _, end := range []string{"SIGTERM", "SIGKILL"} {
		t.Run(end, func(t *testing.T) {
			t.Parallel()
			data, n := t.TempDir(), 0
			var want []string
			for round := range 3 {
				broker, k := kafkaBroker(t, data, "--topic", "named:3", "--partitions", "2")
				if round > 0 {
					kafkaEqual(t, kafkaDump(t, k, "auto"), want...)
					if named, committed := k.Count("named"), k.Committed("named", "named"); named != n || committed != n {
						t.Fatalf("%d records and %d commits are left of %d", named, committed, n)
					}
				}
				k.Produce("named", kafkaNumbered(n, n+100)...)
				n += 100
				foz := kafkaRun(t, k, kafkaInput("named"), kafkaOutput("auto"))
				k.WaitCommitted("named", "named")
				foz.Stop()
				kafkaOnceInOrder(t, kafkaValues(k.Read("auto", n)), n)
				want = kafkaDump(t, k, "auto")
				if end == "SIGKILL" {
					broker.Kill()
				} else if status := broker.Stop(); status != 0 {
					t.Fatalf("exit status %d", status)
				}
			}
		})
	}
}

func TestBrokerRestartIsWaitedOut(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	_, port, _ := net.SplitHostPort(rig.FreeAddress(t))
	broker, k := kafkaBroker(t, data, "--port", port, "--topic", "from:2", "--topic", "to:2")
	k.Produce("from", kafkaNumbered(0, 100)...)
	foz := kafkaRun(t, k, kafkaInput("from", "session_timeout: 3s"), kafkaOutput("to"))
	k.WaitCommitted("from", "from")
	broker.Kill()
	foz.WaitReady(http.StatusServiceUnavailable, "can't reach Kafka", k.Address)

	_, k = kafkaBroker(t, data, "--port", port)
	k.Produce("from", kafkaNumbered(100, 200)...)
	k.WaitCommitted("from", "from")
	kafkaInOrder(t, kafkaValues(k.Read("to", 200)), 200)
	foz.WaitReady(http.StatusOK)
}

func TestBrokerListensOnLoopbackOnly(t *testing.T) {
	t.Parallel()
	_, k := kafkaBroker(t, t.TempDir())
	// kfake advertises the address that its socket is bound to.
	if listing := kafkaCat(t, k.Address, "", "-L"); !strings.HasPrefix(k.Address, "127.0.0.1:") || !strings.Contains(listing, "broker 0 at "+k.Address) {
		t.Fatalf("it listens on %s, and kcat lists:\n%s", k.Address, listing)
	}
}

func TestBrokerCreatesTopicsForProducersOnly(t *testing.T) {
	t.Parallel()
	_, k := kafkaBroker(t, t.TempDir())
	foz := kafkaRun(t, k, kafkaInput("later"), "output: {stdout: {}}")
	foz.WaitReady(http.StatusServiceUnavailable, `topic "later" does not exist`)
	kafkaCat(t, k.Address, "from kcat\n", "-P", "-t", "later")
	foz.WaitLog("from kcat")
	foz.WaitReady(http.StatusOK)

	_, k = kafkaBroker(t, t.TempDir(), "--auto-create=false")
	kafkaRun(t, k, kafkaHello, kafkaOutput("never")).WaitLog(`topic "never" does not exist`)
}

func TestBrokerRefusesBadSettings(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	_, k := kafkaBroker(t, data)
	_, port, _ := net.SplitHostPort(k.Address)
	for want, flags := range map[string][]string{
		"address already in use":     {"--port", port},
		"another broker is using":    {"--data", data},
		"not a number of partitions": {"--topic", "t:0"},
		"is not a valid topic name":  {"--topic", "my topic"},
		"--data is empty":            {"--data", ""},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			broker := rig.Start(t, nil, append([]string{"broker", "--port", "0", "--data", t.TempDir()}, flags...)...)
			if broker.WaitLog(want); broker.Wait() == 0 {
				t.Error("the exit status is 0")
			}
		})
	}
}
