package console

import (
	"crypto/subtle"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// The editor makes its styles as it goes, so those can't be kept to files.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

// Guard keeps out other users of the machine, and other sites in the user's browser.
type Guard struct {
	// Token must come with every call of the API. It is no cookie, which other ports would be sent too.
	Token string
	// Name is the host that the user gave to listen on.
	Name string
	// Exposed is set if that is not loopback.
	Exposed bool
}

func (g Guard) wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		origin := r.Header.Get("Origin")
		switch {
		case strings.HasPrefix(r.URL.Path, "/api") && subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+g.Token)) != 1:
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeError(w, refusal{error: errors.New("the token is missing or wrong: open the URL that foz console printed"), status: http.StatusUnauthorized})
		case !g.knowsHost(r.Host):
			writeError(w, refusal{error: errors.New("the console doesn't answer to this host name: open the URL that it printed"), status: http.StatusForbidden})
		case origin != "" && !strings.EqualFold(origin, "http://"+r.Host):
			writeError(w, refusal{error: errors.New("the console answers only its own page"), status: http.StatusForbidden})
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// knowsHost refuses a name that someone else's DNS could point at us. Any port will do, for tunnels.
func (g Guard) knowsHost(hostAndPort string) bool {
	host := (&url.URL{Host: hostAndPort}).Hostname()
	if address, err := netip.ParseAddr(host); err == nil {
		return g.Exposed || address.IsLoopback()
	}
	return strings.EqualFold(host, "localhost") || host != "" && strings.EqualFold(host, g.Name)
}
