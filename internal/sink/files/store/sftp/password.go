package sftp

import (
	"errors"
	"io"
	"net"
	"slices"

	"golang.org/x/crypto/ssh"

	"github.com/foz-stream/foz/internal/client/lockout"
)

const byPassword, byKeyboardInteractive = "password", "keyboard-interactive"

var errPassword = errors.New("the server did not accept the password")

// password is the state of one authentication attempt. A server counts each failed method and each
// answer towards a lockout, so the password is sent once, by one method.
type password struct {
	text string
	// methods are in the order of preference.
	methods []string
	asked   []string
	// sentBy is the method that sent the password, until the server accepts it.
	sentBy string
	// untried is set if the server offers the other method too.
	untried bool
}

// newPassword changes the method after each failure, as some servers offer one that never works.
func newPassword(text string, failures int) *password {
	p := &password{text: text, methods: []string{byPassword, byKeyboardInteractive}}
	if failures%2 == 1 {
		slices.Reverse(p.methods)
	}
	return p
}

// next is an [ssh.ClientAuthCallback]. It lets a private key be tried first.
func (p *password) next(hasKey bool, c *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
	if slices.Contains(c.PartialSuccessMethods, p.sentBy) {
		p.sentBy, p.asked = "", nil
	}
	open := func(method string) bool {
		return slices.Contains(c.AllowedMethods, method) && !slices.Contains(c.TriedMethods, method)
	}
	first := slices.IndexFunc(p.methods, open)
	switch {
	case p.sentBy != "":
		return nil, errPassword
	case first < 0 || hasKey && open("publickey"):
		return nil, nil
	}
	if p.untried = first == 0 && open(p.methods[1]); p.methods[first] == byPassword {
		p.sentBy = byPassword
		return ssh.Password(p.text), nil
	}
	return ssh.KeyboardInteractive(p.answer), nil
}

func (p *password) answer(_, _ string, questions []string, _ []bool) ([]string, error) {
	for _, question := range questions {
		if slices.Contains(p.asked, question) {
			return nil, errPassword
		}
		p.sentBy = byKeyboardInteractive
	}
	p.asked = append(p.asked, questions...)
	return slices.Repeat([]string{p.text}, len(questions)), nil
}

// classify marks an authentication error that may count towards an account lockout.
func (p *password) classify(err error) error {
	if p.sentBy == "" {
		return err
	}
	cutOff := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.As(err, new(net.Error))
	return lockout.Failure{Err: err, Unsure: p.untried || cutOff}
}
