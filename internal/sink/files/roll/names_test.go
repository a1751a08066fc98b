package roll

import (
	"strings"
	"testing"
	"time"
)

func TestNames(t *testing.T) {
	opened := time.Date(2031, 1, 2, 1, 4, 5, 0, time.FixedZone("the machine's", 9*3600))
	for _, c := range []struct {
		Naming
		want string
	}{
		{Naming{Template: `day={{ now | date "2006-01-02" }}/p_{{ now | date "150405Z" }}.x`}, "day=2031-01-01/p_160405Z.x"},
		{Naming{Template: `{{ now | date "15" }}-{{ now.Hour }}-{{ now | htmlDate }}`, Timezone: "America/Sao_Paulo"}, "13-13-2031-01-01"},
		{Naming{Template: `{{ now | dateModify "-24h" | date "02" }}-{{ .WriterID | upper }}` + "\r\n", Writer: "w", Prefix: "erp_"}, "erp_31-W"},
	} {
		names, err := c.Names()
		if err != nil {
			t.Fatal(err)
		}
		if got, err := names.Render(opened); got != c.want {
			t.Errorf("%s gives %q, %v", c.Template, got, err)
		}
	}
}

func TestBadNames(t *testing.T) {
	for template, want := range map[string]string{
		"../x": "leave", `a/{{ ".." }}/x`: "leave", "/etc/x": "leaves", `a\..\x`: "backslash", "a//x": "no name", "a/": "no name", " ": "empty",
		"a/_FOZ/x": "staging directory", "a\nb": "line break", `${! @table }`: "Bloblang", strings.Repeat("x", 221): "220 bytes",
		`{{ range 100000000 }}a/{{ end }}`: "900 bytes", "{{ now": "unclosed", "{{ .Topic }}": "Topic", `{{ getHostByName "x" }}`: "not defined",
	} {
		if _, err := (Naming{Template: template}).Names(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gives %v", template, err)
		}
	}
}

func TestSuffix(t *testing.T) {
	for name, want := range map[string]string{"a.b/c": "a.b/c_1", "c.v2.parquet": "c.v2_1.parquet", "c.ndjson.gz": "c_1.ndjson.gz", "c.gz": "c_1.gz"} {
		if got := withSuffix(name, "1"); got != want {
			t.Errorf("%s gives %s", name, got)
		}
	}
}
