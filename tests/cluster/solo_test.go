package cluster

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/foz-stream/foz/tests/rig"
)

const (
	password = "a-s3cret,=word"
	// sessionLasts is how often SCRAM-SHA-256 must authenticate again on a connection.
	sessionLasts = 3 * time.Second
)

// solo is one broker that enforces ACLs, and compacts and aborts without delay. On its first address anyone may do anything.
type solo struct {
	*rig.Kafka
	*listeners
	t *testing.T
}

type listeners struct {
	open, sasl, saslTLS, mutualTLS string
	ca                             identity
}

var soloBroker struct {
	sync.Once
	*listeners
}

func useSolo(t *testing.T) *solo {
	t.Helper()
	soloBroker.Do(func() {
		b, controller := rig.NewBroker(t), rig.FreeAddress(t)
		rig.AtExit(b.Remove)
		l := &listeners{open: b.Address, sasl: rig.FreeAddress(t), saslTLS: rig.FreeAddress(t), mutualTLS: rig.FreeAddress(t), ca: newIdentity(t, "ca", nil)}
		own := newIdentity(t, "broker", &l.ca)
		b.Settings = append(b.Settings,
			fmt.Sprintf("listeners=PLAINTEXT://%s,SASL_PLAINTEXT://%s,SASL_SSL://%s,SSL://%s,CONTROLLER://%s", l.open, l.sasl, l.saslTLS, l.mutualTLS, controller),
			"controller.quorum.voters=1@"+controller,
			"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL,CONTROLLER:PLAINTEXT",
			"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users=User:ANONYMOUS",
			"ssl.keystore.type=PEM", "ssl.keystore.location="+rig.WriteFile(t, b.Dir, "own.pem", own.keyPEM+own.certPEM),
			"ssl.truststore.type=PEM", "ssl.truststore.location="+rig.WriteFile(t, b.Dir, "ca.pem", l.ca.certPEM),
			"listener.name.ssl.ssl.client.auth=required", "sasl.enabled.mechanisms=SCRAM-SHA-256,SCRAM-SHA-512",
			fmt.Sprint("listener.name.sasl_ssl.scram-sha-256.connections.max.reauth.ms=", sessionLasts.Milliseconds()),
			"log.cleaner.backoff.ms=100", "transaction.abort.timed.out.transaction.cleanup.interval.ms=200",
			"group.consumer.heartbeat.interval.ms=300", "group.consumer.min.heartbeat.interval.ms=300",
		)
		for _, listener := range []string{"sasl_plaintext", "sasl_ssl"} {
			for _, mechanism := range []string{"scram-sha-256", "scram-sha-512"} {
				b.Settings = append(b.Settings, fmt.Sprintf("listener.name.%s.%s.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;", listener, mechanism))
			}
		}
		b.Start(t)
		soloBroker.listeners = l
	})
	if soloBroker.listeners == nil {
		t.Fatal("Kafka did not start")
	}
	return &solo{rig.KafkaAt(t, soloBroker.open), soloBroker.listeners, t}
}

// user makes one who has no permissions.
func (s *solo) user() string {
	s.t.Helper()
	name := rig.Name("user")
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		altered, err := s.Admin.AlterUserSCRAMs(s.t.Context(), nil, []kadm.UpsertSCRAM{{User: name, Mechanism: mechanism, Iterations: 4096, Password: password}})
		rig.Check(s.t, err)
		rig.Check(s.t, altered.Error())
	}
	client := newClient(s.t, s.sasl, kgo.SASL(scram.Auth{User: name, Pass: password}.AsSha512Mechanism()))
	rig.Eventually(s.t, func() error { return client.Ping(s.t.Context()) }) // the broker hears of it after the controller
	return name
}

func signIn(mechanism, user, password string) string {
	return fmt.Sprintf("sasl: [{mechanism: %s, username: %s, password: %q}]", mechanism, user, password)
}

// as is the config of a user's connection.
func (s *solo) as(user string) string {
	return connection(s.sasl, signIn("SCRAM-SHA-512", user, password))
}

func onTopic(name string) *kadm.ACLBuilder { return kadm.NewACLs().Topics(name) }
func onGroup(name string) *kadm.ACLBuilder { return kadm.NewACLs().Groups(name) }

func acl(user string, right kadm.ACLOperation, on *kadm.ACLBuilder) *kadm.ACLBuilder {
	return on.ResourcePatternType(kadm.ACLPatternLiteral).Allow("User:" + user).AllowHosts("*").Operations(right)
}

func (s *solo) grant(user string, right kadm.ACLOperation, on *kadm.ACLBuilder) {
	s.t.Helper()
	_, err := s.Admin.CreateACLs(s.t.Context(), acl(user, right, on))
	rig.Check(s.t, err)
	s.waitACLs(on, 1)
}

func (s *solo) revoke(user string, right kadm.ACLOperation, on *kadm.ACLBuilder) {
	s.t.Helper()
	_, err := s.Admin.DeleteACLs(s.t.Context(), acl(user, right, on))
	rig.Check(s.t, err)
	s.waitACLs(on, 0)
}

func (s *solo) waitACLs(filter *kadm.ACLBuilder, n int) {
	s.t.Helper()
	rig.Eventually(s.t, func() error {
		found, err := s.Admin.DescribeACLs(s.t.Context(), filter)
		if err == nil && len(found[0].Described) != n {
			err = fmt.Errorf("the broker has %v; want %d", found[0].Described, n)
		}
		return err
	})
}

// identity is a certificate for 127.0.0.1, and its key.
type identity struct {
	cert            *x509.Certificate
	key             *ecdsa.PrivateKey
	certPEM, keyPEM string
}

// newIdentity makes an authority if there is no issuer.
func newIdentity(t *testing.T, name string, issuer *identity) (id identity) {
	t.Helper()
	var err error
	id.key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	rig.Check(t, err)
	id.cert = &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: issuer == nil, BasicConstraintsValid: true,
	}
	if issuer == nil {
		issuer = &id
	}
	cert, err := x509.CreateCertificate(rand.Reader, id.cert, issuer.cert, id.key.Public(), issuer.key)
	rig.Check(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(id.key)
	rig.Check(t, err)
	id.certPEM = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}))
	id.keyPEM = string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	return id
}
