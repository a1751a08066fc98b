package engines

import (
	"flag"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"

	"github.com/foz-stream/foz/internal/function"
	"github.com/foz-stream/foz/internal/function/interpreter"
)

var record = flag.Bool("record", false, "rewrite the results in testdata/programs from the compiler, and the verdicts from the rules")

// Each program gets these in turn, in one process.
var values = []string{
	`{"id":1042,"name":" Maria Conceição ","email":"Maria@Example.com","total":199.9,"paid":true,"at":"2024-03-10T02:30:00Z","tags":["b","a","b"],"note":null,` +
		`"address":{"city":"Recife","zip":"50000-000"},"items":[{"sku":"A1","qty":2,"price":50,"gift":true},{"sku":"B2","qty":1,"price":99.9},{"qty":3}]}`,
	`{"id":7,"name":"bo","total":-5,"paid":false,"at":"2023-12-31T23:59:59-03:00","tags":[],"items":[{"sku":"C3","qty":0,"price":1.5}]}`,
}

// snippet is an entry in testdata/programs. Its text is any declarations and a
// line "---", the body of a func(value string) string, and a line with what was
// recorded: "=>", a verdict and the compiler's results.
type snippet struct{ code, verdict, want string }

func parseSnippet(file txtar.File) snippet {
	code, recorded, _ := strings.Cut(string(file.Data), "\n=> ")
	verdict, want, _ := strings.Cut(strings.TrimSpace(recorded), " ")
	return snippet{code: strings.TrimSpace(code), verdict: verdict, want: want}
}

var importable = strings.Fields(`bufio bytes cmp compress/gzip container/heap container/list context crypto/hmac crypto/md5 crypto/sha256
	encoding/base64 encoding/binary encoding/csv encoding/hex encoding/json encoding/xml errors fmt hash/crc32 hash/fnv io maps math math/big
	net net/url os path reflect regexp slices sort strconv strings sync sync/atomic text/template time unicode unicode/utf8
	github.com/tidwall/gjson github.com/tidwall/sjson go.uber.org/zap go.uber.org/zap/zapcore`)

var qualifier = regexp.MustCompile(`\b([a-z]\w+)\.[A-Z]`)

// source makes a file of code, with the imports that it seems to need.
func source(pkg, code string) string {
	used := map[string]bool{}
	for _, match := range qualifier.FindAllStringSubmatch(code, -1) {
		used[match[1]] = true
	}
	head := "package " + pkg + "\n"
	for _, importPath := range importable {
		if used[path.Base(importPath)] {
			head += fmt.Sprintf("import %q\n", importPath)
		}
	}
	return head + code
}

func (s snippet) declarations() string {
	declarations, body, found := strings.Cut(s.code, "\n---\n")
	if !found {
		declarations, body = "", s.code
	}
	return declarations + "\nfunc Run(value string) string {\n" + body + `
}
func js(v any) string { b, err := json.Marshal(v); if err != nil { return err.Error() }; return string(b) }
func row(value string) map[string]any { var m map[string]any; json.Unmarshal([]byte(value), &m); return m }
`
}

const processHead = "func process(value, key string, headers map[string]string, log *zap.Logger) ([]ProcessResult, error) {\n"

func (s snippet) load(t *testing.T) *function.Program {
	return load(t, map[string]string{"process.go": source("main", s.declarations()+processHead+"return []ProcessResult{{Value: Run(value)}}, nil }")})
}

func (r *running) results(t *testing.T, key string) string {
	var got []string
	for _, value := range values {
		out, err := r.call(t.Context(), message{Value: value, Key: key})
		if err != nil {
			return "failed: " + err.Error()
		}
		got = append(got, out[0].Value)
	}
	return fmt.Sprintf("%#q", got)
}

func archives(t *testing.T) []string {
	paths, err := filepath.Glob("testdata/programs/*.txtar")
	must(t, err)
	return paths
}

func TestPrograms(t *testing.T) {
	t.Parallel()
	for _, file := range archives(t) {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txtar"), func(t *testing.T) {
			t.Parallel()
			archive, err := txtar.ParseFile(file)
			must(t, err)
			if *record {
				rerecord(t, archive)
				must(t, os.WriteFile(file, txtar.Format(archive), 0o600))
			}
			for _, entry := range archive.Files {
				t.Run(entry.Name, func(t *testing.T) {
					t.Parallel()
					parseSnippet(entry).test(t)
				})
			}
		})
	}
}

func (s snippet) test(t *testing.T) {
	r, verdict, why := s.start(t)
	if verdict != s.verdict {
		t.Fatalf("the verdict is %q, and was recorded as %q\n%v", verdict, s.verdict, why)
	}
	if r != nil {
		if got := r.results(t, ""); got != s.want {
			t.Errorf("\ninterpreted %s\ncompiled    %s", got, s.want)
		}
	}
}

var loadFailure = regexp.MustCompile(`^[^\n]*the interpreter can't run the function: [^\n]+; use engine: compiled\)$`)

// start gives the verdict: the program runs, is refused by Check, or stops as yaegi loads it.
func (s snippet) start(t *testing.T) (r *running, verdict string, why error) {
	command, refusals := interpret(t, s.load(t))
	if refusals != nil {
		return nil, "refused", refusals
	}
	r, err := start(t, command)
	if err != nil && loadFailure.MatchString(err.Error()) {
		return nil, "stops", err
	}
	must(t, err)
	return r, "runs", nil
}

func TestEveryRuleFires(t *testing.T) {
	t.Parallel()
	unfired := slices.Clone(interpreter.Rules)
	for _, file := range archives(t) {
		archive, err := txtar.ParseFile(file)
		must(t, err)
		for _, entry := range archive.Files {
			if s := parseSnippet(entry); s.verdict == "refused" {
				_, refusals := interpret(t, s.load(t))
				unfired = slices.DeleteFunc(unfired, func(rule interpreter.Rule) bool { return strings.Contains(refusals.Error(), rule.What+": "+rule.Why) })
			}
		}
	}
	for _, rule := range unfired {
		t.Errorf("no program is refused for %s", rule.What)
	}
}

// rerecord builds one function, with a package for each program and the key to choose.
func rerecord(t *testing.T, archive *txtar.Archive) {
	files := map[string]string{"go.mod": "module bundle\n\ngo 1.26.0\n"}
	var imports, table string
	for _, entry := range archive.Files {
		files["p_"+entry.Name+"/program.go"] = source("program", parseSnippet(entry).declarations())
		imports += fmt.Sprintf("import p_%s \"bundle/p_%[1]s\"\n", entry.Name)
		table += fmt.Sprintf("%q: p_%[1]s.Run,\n", entry.Name)
	}
	files["process.go"] = source("main", imports+"var programs = map[string]func(string) string{\n"+table+"}\n"+
		processHead+"return []ProcessResult{{Value: programs[key](value)}}, nil }")
	r, err := start(t, compile(t, load(t, files)))
	must(t, err)
	for i, entry := range archive.Files {
		t.Run("record", func(t *testing.T) {
			s := parseSnippet(entry)
			_, verdict, _ := s.start(t)
			archive.Files[i].Data = fmt.Appendf(nil, "%s\n=> %s %s\n", s.code, verdict, r.results(t, entry.Name))
		})
	}
}
