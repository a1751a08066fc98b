package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/foz-stream/foz/tests/rig"
)

// longFunction has 300 lines and ten imports, some of the largest among them. ‸ is its last statement but one.
func longFunction() string {
	code := `package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
	"go.uber.org/zap"
)

var db *sql.DB

`
	for i := 0; strings.Count(code, "\n") < 290; i++ {
		code += fmt.Sprintf(`func step%d(ctx context.Context, value string, log *zap.Logger) (string, error) {
	var row struct{ ID int64 }
	if err := json.Unmarshal([]byte(value), &row); err != nil {
		return "", fmt.Errorf("reading: %%w", err)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.ToLower(gjson.Get(value, "url").Str), nil)
	if err != nil || db.PingContext(ctx) != nil {
		log.Warn("Failed", zap.Error(err), zap.Time("at", time.Now()))
	}
	return sjson.Set(value, "host", req.Host)
}

`, i)
	}
	return code + "func process(value, key string, headers map[string]string, log *zap.Logger) ([]ProcessResult, error) {\n\t‸\n\treturn nil, nil\n}\n"
}

// BenchmarkConsole times the editor's requests over HTTP. The baseline is foz lint on the same function.
func BenchmarkConsole(b *testing.B) {
	const requests = 100
	head, tail, _ := strings.Cut(longFunction(), "‸")
	dir := b.TempDir()
	rig.WriteFile(b, dir, "process.go", head+tail)
	config := rig.WriteFile(b, dir, "pipeline.yaml", "pipeline: { processors: [ go_function: { file: process.go } ] }")
	c := rig.StartConsole(b, nil, config)
	var lints []float64
	for range rounds {
		began := time.Now()
		if rig.Start(b, nil, "lint", config).Wait() != 0 {
			b.Fatal("the function fails lint")
		}
		lints = append(lints, time.Since(began).Seconds()*1000)
	}
	report(b, median(lints), "lint-ms")

	for _, kind := range []struct{ name, route, line, want string }{
		{"check", "check", "_ = nowhere", `#(text=="undefined: nowhere")`},
		{"member", "complete", "if http.DefaultClient.", `items.#(label=="Do")`},
		{"name", "complete", "_ = s", `items.#(label=="step0")`},
		{"import", "complete", "_ = template.", `items.#(label=="Must").import`},
		{"value", "complete", "_ = regexp.MustCompile(key).", `items.#(label=="Split").import`},
	} {
		var times []float64
		for i := range requests {
			body := rig.Body{"code": fmt.Sprint(head, kind.line, tail, "// ", i)}
			if kind.route == "complete" {
				body["offset"] = len(head + kind.line)
			}
			began := time.Now()
			answer := c.Call(kind.route, body)
			if times = append(times, time.Since(began).Seconds()*1000); !gjson.Get(answer, kind.want).Exists() {
				b.Fatalf("%s gives %.300s", kind.name, answer)
			}
		}
		report(b, median(times), kind.name+"-ms")
		report(b, median(times)/median(lints), kind.name+"/lint")
		atMost(b, slices.Max(times), 100, kind.name+"-worst-ms")
	}
	report(b, peakMB(b, c.Process), "MB")
}
