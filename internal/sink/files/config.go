package files

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"

	"github.com/foz-stream/foz/internal/config/fields"
	"github.com/foz-stream/foz/internal/format/parquet"
	"github.com/foz-stream/foz/internal/sink/files/roll"
)

// settings holds the fileFields. The prefix is split at its last slash, as _foz is in the directory before that.
type settings struct {
	roll.Config
	naming roll.Naming
	dir    string
}

func (k Kind) read(f *fields.Reader) (s settings) {
	s.Format = readFormat(f)
	s.Limits = roll.Limits{Every: f.DurationOrZero("roll_every"), Idle: f.DurationOrZero("roll_idle")}
	size, err := humanize.ParseBytes(f.String("max_bytes"))
	if s.Limits.Bytes = int64(size); err != nil || size == 0 || size > math.MaxInt64 {
		f.Check(fmt.Errorf("max_bytes is %q; it must be a size, such as 256MiB", f.String("max_bytes")))
	}
	if s.Lease = f.Duration("lease"); s.Lease < time.Second || s.Lease > 24*time.Hour {
		f.Check(errors.New("lease must be from 1s to 24h"))
	}
	if s.Writer = strings.ToLower(f.String("writer_id")); s.Writer != "" { // SMB ignores case
		f.Check(roll.CheckWriter(s.Writer))
	}

	s.naming = roll.Naming{
		Template: cmp.Or(f.String("name_template"), `part_{{ now.UTC.Format "20060102T150405Z" }}`+extension(s.Format)),
		Timezone: f.String("timezone"), Writer: cmp.Or(s.Writer, "writer"), Check: k.CheckName,
	}
	s.dir, s.naming.Prefix = path.Split(f.String("prefix"))
	if err = roll.CheckDir(s.dir); err == nil && k.CheckName != nil {
		err = k.CheckName(s.dir + "x")
	}
	if err != nil {
		f.Check(fmt.Errorf("prefix is %q, which %w", f.String("prefix"), err))
	}
	return s
}

func readFormat(f *fields.Reader) (format roll.Format) {
	options := parquet.Options{Columns: f.StringMap("columns"), Sort: f.List("sort_columns")}
	name, compressions := f.Option("format", "ndjson", "parquet"), []string{"none", "gzip"}
	if name == "parquet" {
		format.Parquet, compressions = &options, []string{"zstd", "snappy"}
		f.Check(options.Check())
	} else if len(options.Columns)+len(options.Sort) > 0 {
		f.Check(errors.New("columns and sort_columns need format: parquet"))
	}
	if f.String("compression") != "" {
		compression := f.Option("compression", compressions...)
		format.Gzip, options.Snappy = compression == "gzip", compression == "snappy"
	}
	return format
}

func extension(format roll.Format) string {
	switch {
	case format.Parquet != nil:
		return ".parquet"
	case format.Gzip:
		return ".ndjson.gz"
	}
	return ".ndjson"
}

// lint runs the startup checks on the fields that need no secret and no file.
func (k Kind) lint(config map[string]any) (any, error) {
	text, err := yaml.Marshal(config)
	if err != nil {
		return nil, err
	}
	conf, err := service.NewConfigSpec().Fields(k.fileFields()...).ParseYAML(string(text), nil)
	if err != nil {
		return []any{}, nil //nolint:nilerr // Benthos's own lint reports a field of the wrong type
	}
	f := fields.Read(conf)
	_, err = k.read(f).naming.Names()
	if err = cmp.Or(f.Err(), err); err != nil {
		return []any{err.Error()}, nil //nolint:nilerr // a finding is the result
	}
	return []any{}, nil
}
