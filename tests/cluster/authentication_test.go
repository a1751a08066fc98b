package cluster

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/foz-stream/foz/tests/rig"
)

// trusting is the tls field of a client that trusts an authority, and may have a certificate.
func trusting(t *testing.T, ca identity, own ...identity) string {
	dir, certs := t.TempDir(), ""
	for _, id := range own {
		certs = fmt.Sprintf("{cert_file: %q, key_file: %q}", rig.WriteFile(t, dir, "cert.pem", id.certPEM), rig.WriteFile(t, dir, "key.pem", id.keyPEM))
	}
	return fmt.Sprintf("tls: {enabled: true, root_cas_file: %q, client_certs: [%s]}", rig.WriteFile(t, dir, "ca.pem", ca.certPEM), certs)
}

// mayCopy makes two topics, and grants the permissions to copy one to the other in a group named after the first.
func (s *solo) mayCopy(user string) (from, to string) {
	s.t.Helper()
	from, to = s.Topic(2), s.Topic(2)
	s.grant(user, kadm.OpRead, onTopic(from))
	s.grant(user, kadm.OpRead, onGroup(from))
	s.grant(user, kadm.OpWrite, onTopic(to))
	return from, to
}

func TestEachAuthenticationMethodWorks(t *testing.T) {
	t.Parallel()
	s := useSolo(t)
	user := s.user()
	for name, way := range map[string]struct{ principal, connection string }{
		"SCRAM-SHA-256":          {user, connection(s.sasl, signIn("SCRAM-SHA-256", user, password))},
		"SCRAM-SHA-512 over TLS": {user, connection(s.saslTLS, signIn("SCRAM-SHA-512", user, password), trusting(t, s.ca))},
		"mutual TLS":             {"CN=" + user, connection(s.mutualTLS, trusting(t, s.ca, newIdentity(t, user, &s.ca)))},
	} {
		t.Run(name, func(t *testing.T) {
			s := useSolo(t)
			from, to := s.mayCopy(way.principal)
			s.Produce(from, series(0, 100)...)
			foz := rig.Run(t, way.connection+input(from, from)+output(to))
			s.WaitCommitted(from, from)
			foz.WaitReady(http.StatusOK)
			stopsQuietly(t, foz)
			onceInOrder(t, numbersOf(t, s.Read(to, 100)), 100)
		})
	}
}

func TestASessionThatExpiresIsRenewed(t *testing.T) {
	t.Parallel()
	s := useSolo(t)
	user := s.user()
	from, to := s.mayCopy(user)
	load := startLoad(t, s.open, from)
	foz := rig.Run(t, connection(s.saslTLS, signIn("SCRAM-SHA-256", user, password), trusting(t, s.ca))+input(from, from)+output(to))
	waitFlowing(t, s.Kafka, from, from)
	for start := time.Now(); time.Since(start) < sessionLasts; {
		waitFlowing(t, s.Kafka, from, from)
	}
	waitFlowing(t, s.Kafka, from, from)
	n := load.stop()
	s.WaitCommitted(from, from)
	foz.WaitReady(http.StatusOK)
	stopsQuietly(t, foz)
	onceInOrder(t, numbersOf(t, s.Read(to, n)), n)
}

func TestEachAuthenticationFailureIsNamed(t *testing.T) {
	t.Parallel()
	s := useSolo(t)
	user, stranger := s.user(), newIdentity(t, "ca", nil)
	from, to := s.mayCopy(user)
	right := signIn("SCRAM-SHA-512", user, password)
	cases := []struct {
		name, connection, want string
		foz                    *rig.Process
	}{
		{name: "a wrong password", connection: connection(s.sasl, signIn("SCRAM-SHA-512", user, password+"!")), want: "check the username and password"},
		{name: "another mechanism", connection: connection(s.sasl, signIn("PLAIN", user, password)), want: "check sasl.mechanism"},
		{name: "no sasl", connection: connection(s.sasl), want: "sasl"},
		{name: "sasl that is not asked for", connection: connection(s.open, right), want: "check sasl.mechanism"},
		{name: "no tls", connection: connection(s.saslTLS, right), want: "tls"},
		{name: "tls that is not offered", connection: connection(s.sasl, right, trusting(t, s.ca)), want: "tls"},
		{name: "an unknown authority", connection: connection(s.saslTLS, right, "tls: {enabled: true}"), want: "is not trusted: check tls.root_cas_file"},
		{name: "another host's certificate", connection: connection(strings.Replace(s.saslTLS, "127.0.0.1", "localhost", 1), right, trusting(t, s.ca)), want: "is not trusted"},
		{name: "no client certificate", connection: connection(s.mutualTLS, trusting(t, s.ca)), want: "check tls.client_certs"},
		{name: "a stranger's client certificate", connection: connection(s.mutualTLS, trusting(t, s.ca, newIdentity(t, user, &stranger))), want: "check tls.client_certs"},
	}
	for i, c := range cases { // side by side, as some take seconds to fail
		cases[i].foz = rig.Run(t, c.connection+input(from, from)+output(to))
	}
	for _, c := range cases {
		t.Log(c.name)
		c.foz.WaitLog(c.want, "level=error", "path=root.input")
		c.foz.WaitLog(c.want, "level=error", "path=root.output")
		c.foz.WaitReady(http.StatusServiceUnavailable, c.want)
		if c.foz.Kill(); strings.Contains(c.foz.Log(), password) {
			t.Error("the log has the password")
		}
	}
}
