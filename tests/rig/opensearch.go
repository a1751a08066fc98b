package rig

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// OpenSearch is a throwaway server.
type OpenSearch struct {
	URL string
	// Remove stops the server and deletes its data.
	Remove func()
}

// NewOpenSearch starts a server with these Java options, or small ones, and NAME=value settings.
func NewOpenSearch(t T, java string, settings ...string) *OpenSearch {
	t.Helper()
	script := filepath.Join(Root(), "scripts", "opensearch")
	if out, err := exec.Command(script, "install").CombinedOutput(); err != nil { // it may outlast Patience
		t.Fatalf("scripts/opensearch install: %v\n%s", err, out)
	}
	dir, err := os.MkdirTemp("", "foz-opensearch-")
	Check(t, err)
	address := FreeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	cmd := exec.Command(script, "run", dir, port)
	for _, setting := range settings {
		cmd.Args = append(cmd.Args, "-E"+setting)
	}
	var log Buffer
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "OPENSEARCH_JAVA_OPTS="+java, "UNTIL_EOF=1"), &log, &log
	_, err = cmd.StdinPipe() // the server ends when this closes, so also when a test panics
	Check(t, err)
	Check(t, cmd.Start())
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // the log says why
		close(exited)
	}()

	s := &OpenSearch{URL: "http://" + address, Remove: func() {
		_ = cmd.Process.Kill()
		<-exited
		_ = os.RemoveAll(dir)
	}}
	eventuallyWithin(t, 3*Patience, func() error { // a JVM starts slowly beside other tests
		select {
		case <-exited:
			s.Remove()
			t.Fatalf("OpenSearch ended:\n%s", &log)
		default:
		}
		_, err := s.Try(http.MethodGet, "/_cluster/health?wait_for_status=yellow", "")
		return err
	})
	return s
}

var (
	sharedSearch     *OpenSearch
	sharedSearchOnce sync.Once
)

// SharedOpenSearch is the server that a package's tests share. It takes requests of
// up to 1 MiB, and doesn't create an index whose name starts with "manual".
func SharedOpenSearch(t T) *OpenSearch {
	t.Helper()
	sharedSearchOnce.Do(func() {
		sharedSearch = NewOpenSearch(t, "", "http.max_content_length=1mb", "action.auto_create_index=-manual*,+*")
		atExit = append(atExit, sharedSearch.Remove)
	})
	if sharedSearch == nil {
		t.Fatalf("OpenSearch did not start")
	}
	return sharedSearch
}

// Try makes a request, and fails on any answer but a 2xx.
func (s *OpenSearch) Try(method, path, body string) ([]byte, error) {
	request, err := http.NewRequest(method, s.URL+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Timeout: Patience}).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s: %s %.500s", method, path, response.Status, answer)
	}
	return answer, err
}

// Do is Try for a request that must work.
func (s *OpenSearch) Do(t T, method, path, body string) []byte {
	t.Helper()
	answer, err := s.Try(method, path, body)
	Check(t, err)
	return answer
}

// Documents gives the stored bytes of up to 10,000 documents, by id.
func (s *OpenSearch) Documents(t T, index string) map[string]string {
	t.Helper()
	s.Do(t, http.MethodPost, "/"+index+"/_refresh", "")
	var answer struct {
		Hits struct {
			Total struct{ Value int }
			Hits  []struct {
				ID     string          `json:"_id"`
				Source json.RawMessage `json:"_source"`
			}
		}
	}
	Check(t, json.Unmarshal(s.Do(t, http.MethodGet, "/"+index+"/_search?size=10000&track_total_hits=true", ""), &answer))
	documents := map[string]string{}
	for _, hit := range answer.Hits.Hits {
		documents[hit.ID] = string(hit.Source)
	}
	if len(documents) != answer.Hits.Total.Value {
		t.Fatalf("%s has %d documents, and gave %d ids", index, answer.Hits.Total.Value, len(documents))
	}
	return documents
}
