package warehouse

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/golang-jwt/jwt/v5"
)

// Key is the key of the stand-in's user.
var Key = sync.OnceValue(func() *rsa.PrivateKey {
	key, _ := rsa.GenerateKey(rand.Reader, 2048) // the size is valid
	return key
})

// The user's other secrets, and names.
const (
	Token    = "token-of-the-stand-in"
	Password = "password-of-the-stand-in"

	account, user = "foz-test", "loader"
	// observer is the application of a test's own sessions, which are neither logged nor disturbed.
	observer = "FozTest"
)

// Interceptor sees each of Foz's statements. run has the engine run it. A zero Reply is HTTP 503.
type Interceptor func(sql string, run func() Reply) Reply

// StandIn speaks Snowflake's protocol for one database. The engine runs its SQL.
type StandIn struct {
	database string

	mu         sync.Mutex
	sessions   []*session
	statements []string
	intercept  Interceptor
}

type session struct {
	id            int64
	observes      bool
	token, master string // token is "" once it has expired
	// A request that is sent again gets the same answer, and doesn't run again.
	lastRequest string
	lastReply   Reply
}

var sessionIDs atomic.Int64

func (s *StandIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	bearer := strings.Trim(strings.TrimPrefix(r.Header.Get("Authorization"), "Snowflake Token="), `"`)
	s.mu.Lock()
	var from *session
	if i := slices.IndexFunc(s.sessions, func(x *session) bool { return strings.HasPrefix(bearer, x.master) }); i >= 0 {
		from = s.sessions[i]
	}
	expired := from != nil && bearer != from.token
	s.mu.Unlock()

	reply := Reply{Success: true}
	switch {
	case r.URL.Path == "/session/v1/login-request":
		reply = s.logIn(r)
	case from == nil:
		reply = Refusal("390114", "08001", "Authentication token has expired. The user must authenticate again.")
	case r.URL.Path == "/session/token-request":
		reply = s.grant(from)
	case expired:
		reply = Refusal("390112", "08001", "Your session has expired. Please login again.")
	case r.URL.Path == "/session":
		reply = askEngine("close", engineRequest{Session: from.id})
	case r.URL.Path == "/queries/v1/query-request":
		reply = s.query(from, r)
	}
	if !reply.Success && reply.Code == "" {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_ = json.NewEncoder(w).Encode(reply) // the client may be gone
}

func (s *StandIn) logIn(r *http.Request) Reply {
	var body struct {
		Data struct {
			Account     string          `json:"ACCOUNT_NAME"`
			User        string          `json:"LOGIN_NAME"`
			Way         string          `json:"AUTHENTICATOR"`
			Token       string          `json:"TOKEN"`
			Password    string          `json:"PASSWORD"`
			Parameters  json.RawMessage `json:"SESSION_PARAMETERS"`
			Environment struct {
				Application string `json:"APPLICATION"`
			} `json:"CLIENT_ENVIRONMENT"`
		}
	}
	_ = json.NewDecoder(r.Body).Decode(&body) // what is missing is refused
	switch given := body.Data; {
	case given.Way == "SNOWFLAKE_JWT" && !validJWT(given.Token):
		return Refusal("390144", "08004", "JWT token is invalid.")
	case given.Way == "OAUTH" && given.Token != Token:
		return Refusal("390303", "08004", "Invalid OAuth access token.")
	case given.Account != account, given.Token == "" && (given.User != user || given.Password != Password):
		return Refusal("390100", "08004", "Incorrect username or password was specified.")
	case !strings.EqualFold(r.URL.Query().Get("databaseName"), s.database):
		return Refusal("390201", "08004", "The requested database does not exist or not authorized.")
	}
	opened := &session{id: sessionIDs.Add(1), master: rand.Text(), observes: body.Data.Environment.Application == observer}
	if reply := askEngine("open", engineRequest{Database: s.database, Session: opened.id, Parameters: body.Data.Parameters}); !reply.Success {
		return reply
	}
	s.mu.Lock()
	s.sessions = append(s.sessions, opened)
	s.mu.Unlock()
	return s.grant(opened)
}

func validJWT(text string) bool {
	public, _ := x509.MarshalPKIXPublicKey(Key().Public()) // RSA is supported
	fingerprint, subject := sha256.Sum256(public), strings.ToUpper(account+"."+user)
	_, err := jwt.Parse(text, func(*jwt.Token) (any, error) { return Key().Public(), nil }, jwt.WithValidMethods([]string{"RS256"}),
		jwt.WithSubject(subject), jwt.WithIssuer(subject+".SHA256:"+base64.StdEncoding.EncodeToString(fingerprint[:])))
	return err == nil
}

func (s *StandIn) grant(to *session) Reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	to.token = to.master + rand.Text()
	return Reply{Success: true, Data: fmt.Appendf(nil, `{"token":%q,"sessionToken":%[1]q,"masterToken":%q,"sessionId":%d}`, to.token, to.master, to.id)}
}

func (s *StandIn) query(from *session, r *http.Request) Reply {
	var body struct{ SQLText string }
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		return Reply{}
	}
	request := r.URL.Query().Get("requestId")
	run := func() Reply {
		s.mu.Lock()
		again, reply := from.lastRequest == request, from.lastReply
		if !again && !from.observes {
			s.statements = append(s.statements, body.SQLText)
		}
		s.mu.Unlock()
		if !again {
			reply = askEngine("run", engineRequest{Session: from.id, SQL: body.SQLText})
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		from.lastRequest, from.lastReply = request, reply
		return reply
	}
	s.mu.Lock()
	intercept := s.intercept
	s.mu.Unlock()
	if intercept == nil || from.observes {
		return run()
	}
	return intercept(body.SQLText, run)
}

// Intercept replaces the interceptor; nil removes it.
func (s *StandIn) Intercept(i Interceptor) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = i
}

// Statements returns those that Foz has run since the last call.
func (s *StandIn) Statements() (run []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	run, s.statements = s.statements, nil
	return run
}

func (s *StandIn) eachOfFoz(do func(*session)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, x := range s.sessions {
		if !x.observes {
			do(x)
		}
	}
}

// ExpireTokens makes the driver renew the token of each of Foz's sessions, as it must each hour.
func (s *StandIn) ExpireTokens() { s.eachOfFoz(func(x *session) { x.token = "" }) }

// EndSessions ends Foz's sessions, as four idle hours do.
func (s *StandIn) EndSessions() {
	s.eachOfFoz(func(x *session) {
		x.master = rand.Text()
		askEngine("close", engineRequest{Session: x.id})
	})
}

// AbortTransactions rolls back Foz's transactions and tells nobody, as five idle minutes do.
func (s *StandIn) AbortTransactions() {
	s.eachOfFoz(func(x *session) { askEngine("abort", engineRequest{Session: x.id}) })
}
