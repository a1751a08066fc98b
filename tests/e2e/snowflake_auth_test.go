package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/youmark/pkcs8"

	"github.com/foz-stream/foz/tests/rig"
	"github.com/foz-stream/foz/tests/rig/warehouse"
)

func sfKey(t *testing.T, key *rsa.PrivateKey, passphrase string) string {
	t.Helper()
	der, err := pkcs8.MarshalPrivateKey(key, []byte(passphrase), nil)
	rig.Check(t, err)
	label := "PRIVATE KEY"
	if passphrase != "" {
		label = "ENCRYPTED " + label
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der}))
}

func TestSnowflakeAuthenticates(t *testing.T) {
	t.Parallel()
	plain, key := sfKey(t, warehouse.Key(), ""), func(text string) string { return fmt.Sprintf("private_key: %q", text) }
	for name, secret := range map[string]string{
		"a key":                key(plain),
		"an encrypted key":     key(sfKey(t, warehouse.Key(), "open sesame")) + ", private_key_pass: open sesame",
		"a PKCS #1 key":        key(string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(warehouse.Key())}))),
		"a key on one line":    key(strings.ReplaceAll(plain, "\n", `\n`)),
		"a key saved by hand":  fmt.Sprintf("private_key_file: %q", rig.WriteFile(t, t.TempDir(), "key", "\uFEFF"+strings.ReplaceAll(plain, "\n", "\r\n"))),
		"a key with no labels": key(strings.Split(plain, "-----")[2]),
		"a token":              "token: " + warehouse.Token,
		"a password":           "password: " + warehouse.Password,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := sfStandInBed(t)
			b.secret = secret
			b.sendRows("sent", 1)
			b.run(sfQuick)
			b.want("select * from t", "1|sent")
		})
	}
}

func TestSnowflakeSaysWhyItCannotAuthenticateAndKeepsTheSecret(t *testing.T) {
	t.Parallel()
	other, err := rsa.GenerateKey(rand.Reader, 2048)
	rig.Check(t, err)
	encrypted := fmt.Sprintf("private_key: %q", sfKey(t, other, "right"))
	for want, secret := range map[string]string{
		"JWT token is invalid":           encrypted + ", private_key_pass: right",
		"needs private_key_pass":         encrypted,
		"private_key_pass does not open": encrypted + ", private_key_pass: hunter2",
		"goes in private_key_file":       "private_key: /keys/hunter2.p8",
		"Invalid OAuth access token":     "token: hunter2",
		"token_file: no such file":       "token_file: hunter2",
		"Incorrect username or password": "password: hunter2",
		"so as not to lock the account":  "password: hunter2",
		"environment variable set?":      "password: ''",
		"set one of private_key,":        "password: hunter2, token: hunter2",
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			b := sfStandInBed(t)
			b.secret = secret
			foz := kafkaRun(t, b.Kafka, "logger: {level: trace}", kafkaInput(b.topic), b.output())
			if foz.WaitLog(want); strings.Contains(foz.Log(), "hunter2") || strings.Contains(foz.Log(), "MII") {
				t.Error("the secret is in the log")
			}
		})
	}
}

func TestSnowflakeRenewsAnExpiredSession(t *testing.T) {
	t.Parallel()
	b, dir := sfStandInBed(t), t.TempDir()
	b.secret = fmt.Sprintf("token_file: %q", filepath.Join(dir, "token"))
	rig.WriteFile(t, dir, "token", warehouse.Token+"\n")
	foz := b.run(sfQuick)
	for i, expire := range []func(){func() {}, b.StandIn.ExpireTokens, b.StandIn.EndSessions} {
		expire()
		b.sendRows("sent", i)
		b.want("select count(*) from t", fmt.Sprint(i+1))
	}
	if strings.Contains(foz.Log(), "level=error") {
		t.Error("it logged an error")
	}

	rig.WriteFile(t, dir, "token", "expired")
	b.StandIn.EndSessions()
	b.sendRows("sent", 3)
	foz.WaitReady(http.StatusServiceUnavailable, "Invalid OAuth access token")
	rig.WriteFile(t, dir, "token", warehouse.Token)
	b.want("select count(*) from t", "4")
}

func TestSnowflakeVerifiesTheCertificate(t *testing.T) {
	t.Parallel()
	b := sfStandInBed(t)
	server := httptest.NewUnstartedServer(b.StandIn)
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server.StartTLS()
	defer server.Close()
	b.Settings.URL = server.URL
	b.run().WaitLog("connecting to Snowflake", "unknown authority")
}
