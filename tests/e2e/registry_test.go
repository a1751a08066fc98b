package e2e

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/foz-stream/foz/tests/rig"
)

const registryRow = `{"type":"record","name":"Row","fields":[{"name":"id","type":"long"},{"name":"total","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}}]}`

func registryDecode(url string, fields ...string) string {
	return fmt.Sprintf("pipeline: {processors: [schema_registry_decode: {url: %q, %s}]}", url, strings.Join(fields, ", "))
}

func TestRecordsOfConfluentsSerializers(t *testing.T) {
	t.Parallel()
	b, registry := pgNewBed(t, 1, "set timezone = 'UTC'"), rig.NewRegistry(t)
	script := exec.Command(filepath.Join(rig.Root(), "scripts", "readers"), "testdata/serializers.py", registry.URL())
	var failure rig.Buffer
	script.Stderr = &failure
	lines, err := script.Output()
	if err != nil {
		t.Fatalf("%v: %s", err, failure.String())
	}
	for line := range strings.Lines(string(lines)) {
		var r struct {
			Key, Value []byte
			Headers    []kgo.RecordHeader
		}
		rig.Check(t, json.Unmarshal([]byte(line), &r))
		b.send(&kgo.Record{Key: r.Key, Value: r.Value, Headers: r.Headers})
	}
	kafkaRun(t, b.Kafka, kafkaInput(b.topic), registryDecode(registry.URL()), b.output())

	const total, at = "-12345678901234567890.123456789", "1969-12-31 23:59:59.999999+00"
	for table, want := range map[string]struct{ ids, row, types string }{
		"avro": {"9007199254740993 9007199254740994", total + "|" + at + `|2031-01-02|00000000-0000-0000-0000-000000000001|0.1|\x00ff|{"city": "Évora"}|{a,"\""}|9223372036854775807|PAID`,
			"bigint, numeric(29,9), timestamp with time zone, date, uuid, real, bytea, jsonb, text[], jsonb, text"},
		"protobuf": {"18446744073709551614 18446744073709551615", total + "|" + at + `|2031-01-02|{"city": "Évora"}|{-1,2}|0|<null>`,
			"numeric(20,0), numeric, timestamp with time zone, date, jsonb, integer[], integer, bigint"},
		"json": {"9007199254740993 9007199254740994", at + "|<null>|0.1", "bigint, timestamp with time zone, text, numeric"},
	} {
		first, second, _ := strings.Cut(want.ids, " ")
		b.want(fmt.Sprintf("select * from %q order by id", table), first+"|"+want.row, second+"|"+want.row)
		b.want(fmt.Sprintf("select string_agg(format_type(atttypid, atttypmod), ', ' order by attnum) from pg_attribute where attrelid = 'public.%s'::regclass and attnum > 0", table), want.types)
	}
	b.want(`select count(*) from _foz_positions where "offset" >= 0`, "1") // so it deduplicates
}

func TestARegistryThatFailsIsNoBadMessage(t *testing.T) {
	t.Parallel()
	b, registry := pgNewBed(t, 1, "create table t (id int primary key, total numeric)"), rig.NewRegistry(t)
	var status, requests atomic.Int32
	registry.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		code := int(status.Load())
		if requests.Add(1); code != 0 {
			http.Error(w, "not with s3cret", code)
		}
		return code != 0
	})
	row := registry.Avro(registryRow)
	status.Store(http.StatusServiceUnavailable)
	b.send(rig.Record("", row+rig.Avro(1, "\x01"), "table", "t"))
	foz := kafkaRun(t, b.Kafka, kafkaInput(b.topic), registryDecode(registry.URL()), b.output("on_error: dlq", "dlq: dead"))
	foz.WaitReady(503, "schema registry", "503")
	status.Store(http.StatusNotFound)
	foz.WaitReady(503, "check url")
	kafkaNoSecrets(t, foz)
	status.Store(0)
	b.want("select * from t", "1|0.01")
	foz.WaitReady(200)

	requests.Store(0)
	bad := []string{"\x00\x00\x00\x01\x00\x02", row + rig.Avro(2), row + rig.Avro(2, "\x01", 1), `{"id":2}`}
	for _, value := range append(bad, row+rig.Avro(3, "\xff")) {
		b.send(rig.Record("", value, "table", "t"))
	}
	b.want("select * from t order by id", "1|0.01", "3|-0.01")
	letters := b.Read(b.dead, len(bad))
	kafkaEqual(t, kafkaValues(letters), bad...)
	for i, cause := range []string{"schema 256: the schema registry at", "field total is cut short", "1 bytes after its end", "it has no schema id"} {
		fnContains(t, strings.Join(kafkaHeaders(letters[i]), " "), fmt.Sprint("offset ", i+1), cause)
	}
	if requests.Load() != 1 {
		t.Errorf("it made %d more requests; want one, for the unknown id", requests.Load())
	}
}

func TestSigningInToARegistry(t *testing.T) {
	t.Parallel()
	registry, dir := rig.NewRegistry(t), t.TempDir()
	rig.WriteFile(t, dir, "row.bin", registry.Avro(registryRow)+rig.Avro(1, "\x01"))
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch user, password, _ := r.BasicAuth(); {
		case r.URL.Path == "/token" && user == "foz" && password == "s3cret":
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"access_token":"s3cret","token_type":"Bearer"}`)
		case user == "ana" && password == "s3cret", r.Header.Get("Authorization") == "Bearer s3cret" && r.Header.Get("Pool") == "a":
			registry.Handler().ServeHTTP(w, r)
		default:
			http.Error(w, r.Header.Get("Authorization"), http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	trust := fmt.Sprintf("tls: {root_cas_file: %q}, ", rig.WriteFile(t, dir, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))))
	for fields, cause := range map[string]string{
		trust + "basic_auth: {username: ana, password: s3cret}":                                                              "",
		trust + "bearer: {token: s3cret}, headers: {Pool: a}":                                                                "",
		trust + "headers: {Pool: a}, bearer: {client_id: foz, client_secret: s3cret, token_url: '" + server.URL + "/token'}": "",
		trust + "bearer: {token: wrong-s3cret}":                                                                              "401 Unauthorized: check basic_auth or bearer",
		"basic_auth: {username: ana, password: s3cret}":                                                                      "certificate",
	} {
		config := rig.WriteFile(t, dir, "config.yaml", registryDecode(server.URL, fields)+fmt.Sprintf(`
tests:
  - name: a row
    input_batch: [{file_content: row.bin, key: !!binary %s}]
    output_batches: [[{content_equals: '{"id":1,"total":"0.01"}', key_equals: '7', headers_equal: {types: '{"id":"bigint","total":"numeric(9,2)"}'}}]]
`, base64.StdEncoding.EncodeToString([]byte(registry.Avro(`"long"`)+rig.Avro(7)))))
		if said := output(command(t, min(len(cause), 1), "test", config)); !strings.Contains(said, cause) || strings.Contains(said, "s3cret") {
			t.Errorf("with %s, it says %s", fields, said)
		}
	}
}

func TestAnUndecodedRecordNamesTheProcessor(t *testing.T) {
	t.Parallel()
	b := pgNewBed(t, 1, "select 1")
	b.send(rig.Record("", "\x00\x00\x00\x00\x07\x02", "table", "t"))
	files := "output: {file_roll: {directory: %q, format: %s}}"
	for _, rest := range []string{b.output(), fmt.Sprintf(files, t.TempDir(), "ndjson"), fmt.Sprintf(files, t.TempDir(), "parquet"), "pipeline: {processors: [debezium: {}]}\n" + b.output()} {
		foz := kafkaRun(t, b.Kafka, fmt.Sprintf("input: {kafka_franz: {topics: [%s], consumer_group: %s}}", b.topic, rig.Name("group")), rest)
		if strings.Contains(rest, "debezium") {
			foz.WaitReady(503, "set the processor's schema_registry")
		} else {
			foz.WaitReady(503, "add the schema_registry_decode processor")
		}
		foz.Kill()
	}
}
