package oauth

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/oauth2/clientcredentials"
)

func TestATokenIsCachedUntilItIsInvalidated(t *testing.T) {
	name := filepath.Join(t.TempDir(), "s3cret")
	source := FromFile(name)
	if _, _, err := source.Token(t.Context()); !errors.Is(err, fs.ErrNotExist) || strings.Contains(err.Error(), "s3cret") {
		t.Errorf("a missing file gives %v", err)
	}
	for _, step := range []struct {
		inFile, want       string
		cached, invalidate bool
	}{
		{"\uFEFFfirst\r\n", "first", false, false},
		{"second", "first", true, true},
		{"second", "second", false, false},
	} {
		if err := os.WriteFile(name, []byte(step.inFile), 0o600); err != nil {
			t.Fatal(err)
		}
		token, cached, err := source.Token(t.Context())
		if err != nil || token.AccessToken != step.want || cached != step.cached {
			t.Fatalf("%+v: got %v, cached %v, %v", step, token, cached, err)
		}
		if step.invalidate {
			source.Invalidate(token)
		}
	}
}

func TestErrorsOfTheEndpointHoldNoSecret(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprint(w, `{"error":"invalid s3cret","error_description":"s3cret"}`)
	}))
	source := FromClientCredentials(&clientcredentials.Config{TokenURL: server.URL + "/?key=s3cret", ClientSecret: "s3cret"}, server.Client())
	if _, _, err := source.Token(t.Context()); fmt.Sprint(err) != "token_url answered 401 Unauthorized invalid ***" {
		t.Errorf("a refusal gives %v", err)
	}
	server.Close()
	if _, _, err := source.Token(t.Context()); err == nil || strings.Contains(err.Error(), "s3cret") {
		t.Errorf("a server that is down gives %v", err)
	}
}
