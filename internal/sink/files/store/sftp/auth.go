package sftp

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// Account has the user's credentials.
type Account struct {
	User, Password string
	// PrivateKey is the text of a key file.
	PrivateKey, Passphrase string
}

// methods returns the authentication methods other than the password.
func (a Account) methods() (methods []ssh.AuthMethod, err error) {
	if a.PrivateKey != "" {
		key := []byte(strings.TrimSpace(strings.TrimPrefix(a.PrivateKey, "\uFEFF")))
		signer, err := ssh.ParsePrivateKey(key)
		if errors.As(err, new(*ssh.PassphraseMissingError)) {
			if a.Passphrase == "" {
				return nil, errors.New("the private key is encrypted: set private_key_pass")
			}
			signer, err = ssh.ParsePrivateKeyWithPassphrase(key, []byte(a.Passphrase))
		}
		if err != nil {
			return nil, fmt.Errorf("reading the private key, which must be in OpenSSH or PEM form with its line breaks: %w", err)
		}
		methods = append(methods, ssh.PublicKeys(signer))
	}
	if methods == nil && a.Password == "" {
		return nil, errors.New("set password, private_key or private_key_file")
	}
	return methods, nil
}

// Host is how the server is verified.
type Host struct {
	// Key is a public key or its SHA256 fingerprint.
	Key string
	// KnownHosts is a file. If neither is set, ~/.ssh/known_hosts is used.
	KnownHosts string
	Insecure   bool
}

func (h Host) verifier(address string) (*ssh.ClientConfig, error) {
	switch key := strings.TrimSpace(h.Key); {
	case h.Insecure:
		return &ssh.ClientConfig{HostKeyCallback: ssh.InsecureIgnoreHostKey()}, nil
	case strings.HasPrefix(key, "SHA256:"):
		// A fingerprint doesn't include the key type, so prefer the type that ssh would have shown.
		return pinned(strings.TrimRight(key, "="), algorithms(ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521, ssh.KeyAlgoRSA)), nil
	case key != "":
		public, _, _, _, err := ssh.ParseAuthorizedKey([]byte(key))
		if err != nil {
			return nil, errors.New("host_key must be a public key, such as ssh-ed25519 AAAA…, or a fingerprint, such as SHA256:…")
		}
		return pinned(ssh.FingerprintSHA256(public), algorithms(public.Type())), nil
	}
	file := h.KnownHosts
	if file == "" {
		home, _ := os.UserHomeDir() // without one, the file is missing
		file = filepath.Join(home, ".ssh", "known_hosts")
	}
	check, err := knownhosts.New(file)
	if err != nil {
		return nil, fmt.Errorf("the server's key can't be verified; set host_key or known_hosts_file: %w", err)
	}
	return known(check, file, address), nil
}

func pinned(fingerprint string, algorithms []string) *ssh.ClientConfig {
	return &ssh.ClientConfig{HostKeyAlgorithms: algorithms, HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
		if ssh.FingerprintSHA256(key) != fingerprint {
			return fmt.Errorf("the server's host key is %s %s, but host_key is %s", key.Type(), ssh.FingerprintSHA256(key), fingerprint)
		}
		return nil
	}}
}

func known(check ssh.HostKeyCallback, file, address string) *ssh.ClientConfig {
	// The server might offer a key type that the file lacks. Checking a wrong key against the file reveals the types that it has.
	var kinds []string
	wrong, _ := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	if mismatch := (*knownhosts.KeyError)(nil); errors.As(check(address, &net.TCPAddr{}, wrong), &mismatch) {
		for _, want := range mismatch.Want {
			kinds = append(kinds, want.Key.Type())
		}
	}
	return &ssh.ClientConfig{HostKeyAlgorithms: algorithms(kinds...), HostKeyCallback: func(host string, remote net.Addr, key ssh.PublicKey) error {
		if err := check(host, remote, key); err != nil {
			return fmt.Errorf("the server's host key, %s %s, does not match its entry in %s: %w", key.Type(), ssh.FingerprintSHA256(key), file, err)
		}
		return nil
	}}
}

func algorithms(kinds ...string) (all []string) {
	for _, kind := range kinds {
		if kind == ssh.KeyAlgoRSA {
			all = append(all, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
		}
		all = append(all, kind)
	}
	return all
}
