package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// failureTTL is how long a failed connection is taken to explain other errors.
const faultLasts = 15 * time.Second

// diagnostics remembers why connections and writes fail. franz-go retries them silently, so its callers see only a timeout.
type faults struct {
	conn Connection
	mu   sync.Mutex
	last map[string]fault // by address
	// rejection is why a write was last retried. [clientLog] finds most causes only while slowWrite is set.
	refusal   fault
	slowWrite atomic.Bool
}

type fault struct {
	err       error
	at        time.Time
	seed      bool
	signingIn bool // the broker closed the connection during SASL authentication
}

func (f *faults) seeds() string { return strings.Join(f.conn.brokers, ",") }

func address(broker kgo.BrokerMetadata) string {
	return net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port)))
}

// OnBrokerRead implements [kgo.HookBrokerRead].
func (f *faults) OnBrokerRead(broker kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, err error) {
	if err != nil && (key == kmsg.SASLAuthenticate.Int16() || key == kmsg.SASLHandshake.Int16()) {
		f.mu.Lock()
		defer f.mu.Unlock()
		known := f.last[address(broker)]
		known.signingIn = true
		f.last[address(broker)] = known
	}
}

// OnBrokerE2E implements [kgo.HookBrokerE2E]. A broker closes the connection, with no error, on a request that is over its limit.
func (f *faults) OnBrokerE2E(broker kgo.BrokerMetadata, key int16, e2e kgo.BrokerE2E) {
	err := e2e.Err()
	hungUp := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
	if hungUp && key == kmsg.Produce.Int16() {
		f.refused(fmt.Errorf("the broker at %s closes the connection on a produce request: if it limits the size of a request, set max_request_bytes to that limit (%w)", address(broker), err))
	}
}

// OnBrokerConnect implements [kgo.HookBrokerConnect].
func (f *faults) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	addr := address(broker)
	if err == nil {
		delete(f.last, addr)
	} else if !errors.Is(err, context.Canceled) {
		f.last[addr] = fault{err: describe(broker, err, f.last[addr].signingIn), at: time.Now(), seed: broker.NodeID < 0}
	}
}

// keepOnly forgets the failures of brokers that have left the cluster.
func (f *faults) keepOnly(brokers []kmsg.MetadataResponseBroker) {
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.DeleteFunc(f.last, func(addr string, _ fault) bool {
		return !slices.ContainsFunc(brokers, func(b kmsg.MetadataResponseBroker) bool {
			return addr == address(kgo.BrokerMetadata{Host: b.Host, Port: b.Port})
		})
	})
}

func (f *faults) refused(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.refusal = fault{err: err, at: time.Now()}
}

func (f *faults) refusedSince(start time.Time) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.refusal.at.Before(start) {
		return nil
	}
	return f.refusal.err
}

func describe(broker kgo.BrokerMetadata, err error, signingIn bool) error {
	addr := address(broker)
	var (
		token   tokenError
		cert    *tls.CertificateVerificationError
		header  tls.RecordHeaderError
		hungUp  *kgo.ErrFirstReadEOF
		network *net.OpError
	)
	switch {
	case errors.As(err, &token):
		return fmt.Errorf("no OAUTHBEARER token for Kafka at %s: %w", addr, token.error)
	case errors.Is(err, kerr.UnsupportedSaslMechanism), errors.Is(err, kerr.IllegalSaslState):
		return fmt.Errorf("the broker at %s doesn't offer this SASL mechanism: check sasl.mechanism (%w)", addr, err)
	case signingIn, errors.Is(err, kerr.SaslAuthenticationFailed):
		return fmt.Errorf("the broker at %s refused SASL authentication: check the username and password, or the token (%w)", addr, err)
	case errors.As(err, &cert):
		return fmt.Errorf("the TLS certificate of the broker at %s is not trusted: check tls.root_cas_file and the host's name (%w)", addr, err)
	case errors.As(err, &network) && network.Op == "remote error": // a TLS alert
		return fmt.Errorf("the broker at %s refused the TLS handshake: check tls.client_certs (%w)", addr, err)
	case errors.As(err, &header):
		return fmt.Errorf("the broker at %s is not using TLS: check tls.enabled and the port (%w)", addr, err)
	case errors.As(err, &hungUp):
		return fmt.Errorf("check tls and sasl for %s: %w", addr, err)
	case errors.Is(err, context.DeadlineExceeded) && broker.NodeID < 0: // a plaintext broker waits for the rest of a TLS hello
		return fmt.Errorf("no answer from Kafka at the address %s: check seed_brokers and tls (%w)", addr, err)
	case errors.As(err, &network) && network.Op == "dial", errors.Is(err, context.DeadlineExceeded):
		if broker.NodeID >= 0 { // not a seed
			return fmt.Errorf("can't reach Kafka broker %d at the address that it advertises, %s: check that it is up, and its advertised.listeners (%w)", broker.NodeID, addr, err)
		}
		return fmt.Errorf("can't reach Kafka at the address %s: check seed_brokers (%w)", addr, err)
	}
	return fmt.Errorf("connecting to Kafka at %s: check the address, tls and sasl (%w)", addr, err)
}

// ConnectError returns the latest recent failure to connect to a broker, or nil.
func (c *Client) Fault() error { return c.latestFault(true) }

// AdvertisedConnectError is like ConnectError, but ignores seed brokers, of which one that works is enough.
func (c *Client) AdvertisedFault() error { return c.latestFault(false) }

func (c *Client) latestFault(seeds bool) error {
	c.faults.mu.Lock()
	defer c.faults.mu.Unlock()
	latest := fault{at: time.Now().Add(-faultLasts)}
	for _, f := range c.faults.last {
		if f.at.After(latest.at) && (seeds || !f.seed) {
			latest = f
		}
	}
	return latest.err
}

// Explain turns the failure of a request into one that names its cause.
func (c *Client) Explain(err error) error {
	denied := errors.Is(err, kerr.TopicAuthorizationFailed) || errors.Is(err, kerr.GroupAuthorizationFailed)
	if denied { // a broker has answered, so it doesn't matter that another is down
		return err
	}
	if fault := c.Fault(); fault != nil {
		return fault
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer from Kafka at %s: check the address, tls and sasl", c.faults.seeds())
	}
	if !c.faults.conn.signsIn && (errors.Is(err, io.EOF) || errors.Is(err, kerr.IllegalSaslState)) {
		return fmt.Errorf("the broker at %s closed the connection: check whether it needs sasl or tls (%w)", c.faults.seeds(), err)
	}
	return fmt.Errorf("asking Kafka at %s: %w", c.faults.seeds(), err)
}
