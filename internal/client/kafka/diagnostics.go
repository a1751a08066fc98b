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
const failureTTL = 15 * time.Second

// diagnostics remembers why connections and writes fail. franz-go retries them silently, so its callers see only a timeout.
type diagnostics struct {
	conn Connection
	mu   sync.Mutex
	last map[string]failure // by address
	// rejection is why a write was last retried. [clientLog] finds most causes only while slowWrite is set.
	rejection failure
	slowWrite atomic.Bool
}

type failure struct {
	err            error
	at             time.Time
	seed           bool
	authenticating bool // the broker closed the connection during SASL authentication
}

func (f *diagnostics) seeds() string { return strings.Join(f.conn.brokers, ",") }

func address(broker kgo.BrokerMetadata) string {
	return net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port)))
}

// OnBrokerRead implements [kgo.HookBrokerRead].
func (f *diagnostics) OnBrokerRead(broker kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, err error) {
	if err != nil && (key == kmsg.SASLAuthenticate.Int16() || key == kmsg.SASLHandshake.Int16()) {
		f.mu.Lock()
		defer f.mu.Unlock()
		known := f.last[address(broker)]
		known.authenticating = true
		f.last[address(broker)] = known
	}
}

// OnBrokerE2E implements [kgo.HookBrokerE2E]. A broker closes the connection, with no error, on a request that is over its limit.
func (f *diagnostics) OnBrokerE2E(broker kgo.BrokerMetadata, key int16, e2e kgo.BrokerE2E) {
	err := e2e.Err()
	closed := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
	if closed && key == kmsg.Produce.Int16() {
		f.rejected(fmt.Errorf("the broker at %s closes the connection on a produce request: if it limits the size of a request, set max_request_bytes to that limit (%w)", address(broker), err))
	}
}

// OnBrokerConnect implements [kgo.HookBrokerConnect].
func (f *diagnostics) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	addr := address(broker)
	if err == nil {
		delete(f.last, addr)
	} else if !errors.Is(err, context.Canceled) {
		f.last[addr] = failure{err: describe(broker, err, f.last[addr].authenticating), at: time.Now(), seed: broker.NodeID < 0}
	}
}

// keepOnly forgets the failures of brokers that have left the cluster.
func (f *diagnostics) keepOnly(brokers []kmsg.MetadataResponseBroker) {
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.DeleteFunc(f.last, func(addr string, _ failure) bool {
		return !slices.ContainsFunc(brokers, func(b kmsg.MetadataResponseBroker) bool {
			return addr == address(kgo.BrokerMetadata{Host: b.Host, Port: b.Port})
		})
	})
}

func (f *diagnostics) rejected(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.rejection = failure{err: err, at: time.Now()}
}

func (f *diagnostics) rejectedSince(start time.Time) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.rejection.at.Before(start) {
		return nil
	}
	return f.rejection.err
}

func describe(broker kgo.BrokerMetadata, err error, authenticating bool) error {
	addr := address(broker)
	var (
		token   credentialError
		cert    *tls.CertificateVerificationError
		header  tls.RecordHeaderError
		closed  *kgo.ErrFirstReadEOF
		network *net.OpError
	)
	switch {
	case errors.As(err, &token):
		return fmt.Errorf("no %s for Kafka at %s: %w", token.what, addr, token.error)
	case errors.Is(err, kerr.UnsupportedSaslMechanism), errors.Is(err, kerr.IllegalSaslState):
		return fmt.Errorf("the broker at %s doesn't offer this SASL mechanism: check sasl.mechanism (%w)", addr, err)
	case authenticating, errors.Is(err, kerr.SaslAuthenticationFailed):
		return fmt.Errorf("the broker at %s refused SASL authentication: check the username and password, the token, or the IAM policy (%w)", addr, err)
	case errors.As(err, &cert):
		return fmt.Errorf("the TLS certificate of the broker at %s is not trusted: check tls.root_cas_file and the host's name (%w)", addr, err)
	case errors.As(err, &network) && network.Op == "remote error": // a TLS alert
		return fmt.Errorf("the broker at %s refused the TLS handshake: check tls.client_certs (%w)", addr, err)
	case errors.As(err, &header):
		return fmt.Errorf("the broker at %s is not using TLS: check tls.enabled and the port (%w)", addr, err)
	case errors.As(err, &closed):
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
func (c *Client) ConnectError() error { return c.latestFailure(true) }

// AdvertisedConnectError is like ConnectError, but ignores seed brokers, of which one that works is enough.
func (c *Client) AdvertisedConnectError() error { return c.latestFailure(false) }

func (c *Client) latestFailure(seeds bool) error {
	c.diagnostics.mu.Lock()
	defer c.diagnostics.mu.Unlock()
	latest := failure{at: time.Now().Add(-failureTTL)}
	for _, f := range c.diagnostics.last {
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
	if failure := c.ConnectError(); failure != nil {
		return failure
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer from Kafka at %s: check the address, tls and sasl", c.diagnostics.seeds())
	}
	if !c.diagnostics.conn.hasSASL && (errors.Is(err, io.EOF) || errors.Is(err, kerr.IllegalSaslState)) {
		return fmt.Errorf("the broker at %s closed the connection: check whether it needs sasl or tls (%w)", c.diagnostics.seeds(), err)
	}
	return fmt.Errorf("asking Kafka at %s: %w", c.diagnostics.seeds(), err)
}
