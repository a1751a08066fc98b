package tsql

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"io"
	"math/big"
	"net"
	"strings"
	"testing"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// negativeSerial is a certificate such as SQL Server makes for itself, and Go refuses to.
func negativeSerial() tls.Certificate {
	key, serial := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), []byte("\x7fserial")
	template := &x509.Certificate{SerialNumber: new(big.Int).SetBytes(serial), NotAfter: time.Now().Add(time.Hour)}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	der[bytes.Index(der, serial)] = 0xff
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}

const tdsHeader, tdsReply, tdsPrelogin = 8, 0x04, 0x12

func readPacket(r io.Reader) ([]byte, error) {
	header := make([]byte, tdsHeader)
	if _, err := io.ReadFull(r, header); err != nil {
		return nil, err
	}
	body := make([]byte, binary.BigEndian.Uint16(header[2:])-tdsHeader)
	_, err := io.ReadFull(r, body)
	return body, err
}

func packet(kind byte, body []byte) []byte {
	header := binary.BigEndian.AppendUint16([]byte{kind, 1}, uint16(tdsHeader+len(body)))
	return append(append(header, 0, 0, 1, 0), body...)
}

// handshakeConn carries a TLS handshake in TDS packets, and what follows it bare.
type handshakeConn struct {
	net.Conn
	unread bytes.Buffer
	bare   bool
}

func (c *handshakeConn) Read(p []byte) (int, error) {
	if c.bare {
		return c.Conn.Read(p)
	} else if c.unread.Len() == 0 {
		body, err := readPacket(c.Conn)
		if err != nil {
			return 0, err
		}
		c.unread.Write(body)
	}
	return c.unread.Read(p)
}

func (c *handshakeConn) Write(p []byte) (int, error) {
	_, err := c.Conn.Write(packet(tdsPrelogin, p))
	return len(p), err
}

// signIn connects to a server that hangs up once it has the login packet. That is nil if none came.
func signIn(t *testing.T, settings string) (login []byte, err error) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	logins := make(chan []byte, 1)
	go func() {
		defer close(logins)
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		_, _ = readPacket(conn)
		// Options 1 and 6, of a byte each: encryption is on, and Entra ID is offered.
		_, _ = conn.Write(packet(tdsReply, []byte{1, 0, 11, 0, 1, 6, 0, 12, 0, 1, 0xff, 1, 0}))
		inner := &handshakeConn{Conn: conn}
		secure := tls.Server(inner, &tls.Config{Certificates: []tls.Certificate{negativeSerial()}, MaxVersion: tls.VersionTLS12})
		if inner.bare = secure.Handshake() == nil; inner.bare {
			login, _ := readPacket(secure)
			logins <- login
		}
	}()
	_, err = Dialer(must(ParseDSN("sqlserver://" + listener.Addr().String() + "?" + settings)))(t.Context())
	_ = listener.Close()
	return <-logins, err
}

func TestCertificateWithANegativeSerial(t *testing.T) {
	const user = "user+id=foz&password=p"
	if login, err := signIn(t, user+"&TrustServerCertificate=true"); login == nil {
		t.Errorf("it does not sign in: %v", err)
	}
	if login, err := signIn(t, user); login != nil || !strings.Contains(err.Error(), "TrustServerCertificate=true") {
		t.Errorf("one that is not trusted gives %v", err)
	}
	t.Setenv("GODEBUG", "x509negativeserial=0") // as in another module's binary
	if _, err := signIn(t, user+"&TrustServerCertificate=true"); !strings.Contains(err.Error(), "GODEBUG=x509negativeserial=1") {
		t.Errorf("the error is %v", err)
	}
}

// A ready token is the one way that asks no other server.
func TestFedAuth(t *testing.T) {
	login, err := signIn(t, "TrustServerCertificate=true&fedauth=ActiveDirectoryServicePrincipalAccessToken&password=to%7D%3Bken")
	if !bytes.Contains(login, []byte("t\x00o\x00}\x00;\x00k\x00e\x00n\x00")) {
		t.Errorf("the login lacks the token: %q, %v", login, err)
	}
	for dsn, want := range map[string]string{
		"server=127.0.0.1;fedauth=hunter2":                                     "fedauth in dsn is unknown",
		"server=127.0.0.1;fedauth=ActiveDirectoryServicePrincipal":             "lacks a parameter",
		"server=127.0.0.1;Authentication=Active Directory Interactive":         "interactive authentication",
		"server=127.0.0.1;Authentication=Sql Password;user id=foz;password=pw": "",
		"server=127.0.0.1;Authentication=SqlPassword;user id=foz;password=pw":  "",
	} {
		if _, err := ParseDSN(dsn); (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%q gives %v; want %q", dsn, err, want)
		}
	}
}
