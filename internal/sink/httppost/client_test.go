package httppost

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/delivery/retry"
)

func TestRetryAfter(t *testing.T) {
	const noon = "Mon, 01 Jan 2035 12:00:00 GMT"
	for _, c := range []struct {
		status      int
		after, date string
		want        time.Duration
	}{
		{429, "120", "", 2 * time.Minute},
		{400, "120", "", 2 * time.Minute},
		{503, "86400", "", 5 * time.Minute},
		{503, "99999999999999999999999", "", 5 * time.Minute},
		{503, "Sat, 01 Jan 2000 00:01:30 GMT", "", 90 * time.Second}, // the fake clock starts at midnight
		{503, "Saturday, 01-Jan-00 00:01:30 GMT", "", 90 * time.Second},
		{503, "Mon, 01 Jan 2035 12:00:40 GMT", noon, 40 * time.Second},
		{503, noon, "", 5 * time.Minute},
		{503, "Mon, 01 Jan 2035 11:00:00 GMT", noon, 0},
		{503, "-5", "", 0},
		{503, "soon", "", 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			var at []time.Time
			client := inMemoryClient(t, Config{}, func(w http.ResponseWriter, _ *http.Request) {
				if at = append(at, time.Now()); len(at) == 1 {
					w.Header().Set("Retry-After", c.after)
					w.Header().Set("Date", c.date)
					w.WriteHeader(c.status)
				}
			})
			_ = retry.Do(t.Context(), service.MockResources(), "", func(ctx context.Context) error { return client.Post(ctx, newMessage("a")) })
			if got := at[1].Sub(at[0]).Truncate(time.Second); got != c.want {
				t.Errorf("%+v: waited %v", c, got)
			}
		})
	}
}

func TestRetryAfterKeepsOtherMessagesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		requests := 0
		c := inMemoryClient(t, Config{}, func(w http.ResponseWriter, _ *http.Request) {
			if requests++; requests == 1 {
				w.Header().Set("Retry-After", "60")
				w.WriteHeader(http.StatusTooManyRequests)
			}
		})
		_ = c.Post(t.Context(), newMessage("a"))
		time.Sleep(59 * time.Second)
		if err := c.Post(t.Context(), newMessage("b")); err == nil || failure.IsBad(err) || !strings.Contains(err.Error(), "429") || requests != 1 {
			t.Errorf("%d requests, error %v", requests, err)
		}
		time.Sleep(time.Second)
		if err := c.Post(t.Context(), newMessage("b")); err != nil {
			t.Error(err)
		}
	})
}

func TestRedirects(t *testing.T) {
	for _, c := range []struct {
		status   int
		to       string
		requests int
		err      string
	}{
		{307, "/new", 2, ""},
		{308, "http://127.0.0.1:1/new", 2, ""},
		{301, "/new", 1, "301 Moved Permanently, to a URL at http://127.0.0.1:1, which was not followed"},
		{302, "/new?s3cret", 1, "not followed"},
		{303, "/new", 1, "not followed"},
		{307, "http://u:s3cret@127.0.0.1:2/new", 1, "at http://127.0.0.1:2,"},
		{308, "https://127.0.0.1:1/new", 1, "not followed"},
		{307, "/hook", 1 + maxRedirects, "not followed"},
		{307, "", 1, "307"},
		{307, "/%zzs3cret", 1, "invalid URL"},
	} {
		requests := 0
		client := inMemoryClient(t, Config{Auth: Auth{Token: "token"}}, func(w http.ResponseWriter, r *http.Request) {
			requests++
			if body, _ := io.ReadAll(r.Body); r.Method != http.MethodPost || string(body) != "a" || r.Header.Get("Authorization") != "Bearer token" || r.Referer() != "" {
				t.Errorf("%+v: %s %q with %q", c, r.Method, body, r.Header)
			}
			if r.URL.Path == "/hook" {
				w.Header().Set("Location", c.to)
				w.WriteHeader(c.status)
			}
		})
		err := client.Post(t.Context(), newMessage("a"))
		if text := fmt.Sprint(err); requests != c.requests || (err == nil) != (c.err == "") || failure.IsBad(err) || !strings.Contains(text, c.err) || strings.Contains(text, "s3cret") {
			t.Errorf("%+v: %d requests, error %v", c, requests, err)
		}
	}
}

func TestAnErrorQuotesTheReasonButNoSecretOrRow(t *testing.T) {
	const row = `{"card":"4111"}`
	conf := Config{URL: "http://ana:pass-s3cret@127.0.0.1:1/hooks/path-s3cret?v=1&key=q%2Fs3cret", Headers: byName("X-Key", "Key head-s3cret")}
	for reply, want := range map[string]string{
		`{"error":{"message":"no total"},"input":` + row + `}`: ": no total",
		`{"input":` + row + `}`:                                "",
		fmt.Sprintf(`{"detail":%q}`, "can't take "+row):        ": can't take ***",
		fmt.Sprintf("can't take %q\r\n in v1", row):            `: can't take "***" in v1`,
		"/hooks/path-s3cret q%2Fs3cret q/s3cret head-s3cret":   ": *** *** *** ***",
		"pass-s3cret YW5hOnBhc3MtczNjcmV0":                     ": *** ***",
		strings.Repeat("é", 195) + "pass-s3cret and more":      ": " + strings.Repeat("é", 195) + "*** a",
		"<html>": "",
	} {
		c := inMemoryClient(t, conf, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusBadRequest)
			_, _ = io.WriteString(w, reply)
		})
		if err := c.Post(t.Context(), newMessage(row)); !failure.IsBad(err) || err.Error() != "http://127.0.0.1:1 answered 400 Bad Request"+want {
			t.Errorf("%s: got %v", reply, err)
		}
	}
}

func TestAReplyIsReadUpToTheCapAndItsConnectionKept(t *testing.T) {
	const limit = 100 << 10
	var mu sync.Mutex
	var peers []string
	conf := Config{MaxReply: limit, Timeout: time.Hour}
	serve(t, false, &conf, func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		peers = append(peers, r.RemoteAddr)
		mu.Unlock()
		body, _ := io.ReadAll(r.Body)
		if string(body) == "refused" {
			w.WriteHeader(http.StatusBadGateway)
		}
		for _, err := w.Write(make([]byte, limit)); err == nil && string(body) == "endless"; {
			_, err = w.Write(make([]byte, limit))
		}
	})
	c := newClient(t, conf)
	for _, value := range []string{"a", "refused", "endless", "b"} {
		if err := c.Post(t.Context(), newMessage(value)); (err != nil) != (value == "refused") {
			t.Fatalf("%s: %v", value, err)
		}
	}
	mu.Lock()
	defer mu.Unlock()
	if peers[0] != peers[1] || peers[1] != peers[2] || peers[2] == peers[3] {
		t.Errorf("the connections were %q", peers)
	}
}

func TestAKeptConnectionThatClosesIsNoFault(t *testing.T) {
	var requests atomic.Int64
	var conf Config
	serve(t, false, &conf, func(_ http.ResponseWriter, r *http.Request) {
		if _, _ = io.Copy(io.Discard, r.Body); requests.Add(1) == 2 {
			panic(http.ErrAbortHandler)
		}
	})
	c := newClient(t, conf)
	if err := errors.Join(c.Post(t.Context(), newMessage("a")), c.Post(t.Context(), newMessage("b"))); err != nil || requests.Load() != 3 {
		t.Errorf("%d requests, error %v", requests.Load(), err)
	}
}

// issuer is a token server, and a server that takes only its latest token.
type issuer struct {
	mu              sync.Mutex
	issued, revoked int
	refusal         http.HandlerFunc
}

func (s *issuer) client(t *testing.T) *Client {
	grant := &clientcredentials.Config{TokenURL: "http://127.0.0.1:2/token", ClientID: "foz", ClientSecret: "s3cret"}
	return inMemoryClient(t, Config{Auth: Auth{OAuth2: grant}}, func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(time.Millisecond) // so that workers overlap
		s.mu.Lock()
		defer s.mu.Unlock()
		switch {
		case r.URL.Path == "/hook":
			if r.Header.Get("Authorization") != fmt.Sprint("Bearer t", s.issued) || s.issued <= s.revoked {
				w.WriteHeader(http.StatusUnauthorized)
			}
		case s.refusal != nil:
			s.refusal(w, r)
		default:
			s.issued++
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"access_token":"t%d","expires_in":3600}`, s.issued)
		}
	})
}

func TestWorkersShareATokenUntilItExpiresOrIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &issuer{}
		c := s.client(t)
		for i, before := range []func(){func() {}, func() { time.Sleep(time.Hour) }, func() { s.revoked = s.issued }} {
			before()
			var workers sync.WaitGroup
			for range 8 {
				workers.Go(func() {
					if err := errors.Join(c.Post(t.Context(), newMessage("a")), c.Post(t.Context(), newMessage("b"))); err != nil {
						t.Error(err)
					}
				})
			}
			if workers.Wait(); s.issued != i+1 {
				t.Fatalf("%d tokens after round %d", s.issued, i+1)
			}
		}
		s.revoked = 1000
		if err := c.Post(t.Context(), newMessage("a")); err == nil || failure.IsBad(err) || s.issued != 4 {
			t.Errorf("%d tokens, error %v", s.issued, err)
		}
	})
}

func TestNoTokenIsAFaultThatHoldsNoSecret(t *testing.T) {
	for want, refusal := range map[string]http.HandlerFunc{
		"token_url answered 400 Bad Request invalid_client": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprint(w, `{"error":"invalid_client","error_description":"s3cret is wrong"}`)
		},
		"token_url answered 307 Temporary Redirect": func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Port() != "2" {
				t.Error("the secret went to another host")
			}
			http.Redirect(w, r, "http://127.0.0.1:3/token", http.StatusTemporaryRedirect)
		},
		"token_url answered 429 Too Many Requests; waiting 7s, for its Retry-After": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "7")
			w.WriteHeader(http.StatusTooManyRequests)
		},
	} {
		if err := (&issuer{refusal: refusal}).client(t).Post(t.Context(), newMessage("a")); fmt.Sprint(err) != want || failure.IsBad(err) {
			t.Errorf("got %v; want %s", err, want)
		}
	}
}

func TestATokenFileIsReadAgainAfterA401(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	var valid string
	var seen []string
	c := inMemoryClient(t, Config{Auth: Auth{TokenFile: file}}, func(w http.ResponseWriter, r *http.Request) {
		if seen = append(seen, r.Header.Get("Authorization")); seen[len(seen)-1] != "Bearer "+valid {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	if err := c.Post(t.Context(), newMessage("a")); !errors.Is(err, os.ErrNotExist) || failure.IsBad(err) {
		t.Errorf("with no file: %v", err)
	}
	for _, valid = range []string{"one", "two"} {
		if err := errors.Join(os.WriteFile(file, []byte(valid+"\n"), 0o600), c.Post(t.Context(), newMessage("a"))); err != nil {
			t.Fatal(err)
		}
	}
	if want := []string{"Bearer one", "Bearer one", "Bearer two"}; !slices.Equal(seen, want) {
		t.Errorf("got %q", seen)
	}
}

func TestAuthSettingsAreChecked(t *testing.T) {
	for _, c := range []struct {
		conf Config
		want string
	}{
		{Config{URL: "http://a:s3cret@127.0.0.1", Auth: Auth{Token: "s3cret"}}, "only one of"},
		{Config{URL: "http://127.0.0.1", Auth: Auth{Token: "s3cret"}, Headers: byName("authorization", "s3cret")}, "only one of"},
		{Config{URL: "http://127.0.0.1", Auth: Auth{Token: "s3cret\nmore"}}, "one line"},
		{Config{URL: "http://127.0.0.1", Auth: Auth{Basic: url.User("a:s3cret")}}, "no colon"},
		{Config{URL: "http://127.0.0.1", Auth: Auth{OAuth2: &clientcredentials.Config{TokenURL: "s3cret"}}}, "token_url"},
	} {
		if _, err := New(service.MockResources(), c.conf); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("got %v; want %q", err, c.want)
		}
	}
}

func TestPlainHTTPToATLSPortIsAFault(t *testing.T) {
	var conf Config
	serve(t, true, &conf, nil)
	conf.URL = strings.Replace(conf.URL, "https", "http", 1)
	if err := newClient(t, conf).Post(t.Context(), newMessage("")); err == nil || failure.IsBad(err) {
		t.Errorf("got %v", err)
	}
}

func TestABodyThatIsRefusedUnreadIsBad(t *testing.T) {
	var conf Config
	serve(t, false, &conf, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Expect") == "" {
			panic(http.ErrAbortHandler) // the reset overtakes the 413
		}
		w.WriteHeader(http.StatusRequestEntityTooLarge)
	})
	if err := newClient(t, conf).Post(t.Context(), newMessage(strings.Repeat("x", 1<<20))); !failure.IsBad(err) {
		t.Errorf("got %v", err)
	}
}

// Were it sent, the reset that follows could overtake the refusal.
func TestARefusedBodyIsNotSentAgain(t *testing.T) {
	for _, path := range []string{"/", "/moved"} {
		var conf Config
		sent := make(chan int64, 1)
		serve(t, false, &conf, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Expect") == "" {
				panic(http.ErrAbortHandler)
			} else if r.URL.Path == "/moved" {
				http.Redirect(w, r, "/", http.StatusTemporaryRedirect)
				return
			}
			conn, rest, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
			n, _ := io.CopyN(io.Discard, rest, 1)
			sent <- n
		})
		conf.URL += path
		if err := newClient(t, conf).Post(t.Context(), newMessage(strings.Repeat("x", 1<<20))); !failure.IsBad(err) {
			t.Fatalf("%s: got %v", path, err)
		}
		if <-sent > 0 {
			t.Errorf("%s: the body was sent", path)
		}
	}
}

func TestAServerThatCannotBeAskedFirstIsAFault(t *testing.T) {
	var conf Config
	serve(t, false, &conf, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Expect") == "" {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(http.StatusExpectationFailed)
	})
	if err := newClient(t, conf).Post(t.Context(), newMessage(strings.Repeat("x", 1<<20))); err == nil || failure.IsBad(err) {
		t.Errorf("got %v", err)
	}
}
