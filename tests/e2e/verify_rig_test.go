package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
)

// verdict is the JSON of foz verify.
type verdict struct {
	Result    string
	Tables    []tableVerdict
	Sequences []struct{ Sequence string } `json:"sequences_behind"`
	Repairs   []string
}

type tableVerdict struct {
	Table, Result, Cause                       string
	Rows, Missing, Extra, Different, Undecided int
	TableMissing                               bool     `json:"table_missing"`
	MissingColumns                             []string `json:"missing_columns"`
	Notes                                      []string
	Columns                                    []struct {
		Column     string
		Rows       int
		Everywhere bool
	}
	Keys []struct {
		Kind    string
		Key     json.RawMessage
		Columns []string
	}
}

// findings has a line for each row that is listed, sorted.
func (v verdict) findings() (lines []string) {
	for _, t := range v.Tables {
		for _, row := range t.Keys {
			lines = append(lines, strings.ToLower(strings.TrimSpace(fmt.Sprintf("%s %s %s %s", t.Table[strings.Index(t.Table, ".")+1:], row.Kind, row.Key, strings.Join(row.Columns, ",")))))
		}
	}
	slices.Sort(lines)
	return lines
}

// command runs foz, checks its exit status, and returns what it has printed on both streams.
func command(t *testing.T, status int, args ...string) (stdout, all string) {
	t.Helper()
	p := rig.Start(t, nil, args...)
	if got := p.Wait(); got != status {
		t.Fatalf("foz %q exits with status %d; want %d", args, got, status)
	}
	return p.Stdout(), p.Log()
}

func commandJSON[T any](t *testing.T, status int, args ...string) (parsed T) {
	t.Helper()
	stdout, _ := command(t, status, args...)
	rig.Check(t, json.Unmarshal([]byte(stdout), &parsed))
	return parsed
}

func (r *route) configs() []string {
	return slices.Compact([]string{r.config, cmp.Or(r.sinkConfig, r.config)})
}

func (r *route) verify(status int, flags ...string) verdict {
	r.t.Helper()
	return commandJSON[verdict](r.t, status, slices.Concat([]string{"verify", "--format", "json"}, flags, r.configs())...)
}

// verifyText checks that the command prints all the texts.
func (r *route) verifyText(status int, flags []string, texts ...string) string {
	r.t.Helper()
	_, all := command(r.t, status, slices.Concat([]string{"verify"}, flags, r.configs())...)
	fnContains(r.t, all, texts...)
	return all
}

// finds checks that verify lists exactly these rows.
func (r *route) finds(want ...string) verdict {
	r.t.Helper()
	v := r.verify(1)
	fnEqual(r.t, "the findings", v.findings(), slices.Sorted(slices.Values(want)))
	return v
}
