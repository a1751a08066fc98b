// Package gcs registers the gcs_roll output, which writes rolling files to Google Cloud Storage.
package gcs

import (
	"fmt"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/config/fields"
	"github.com/foz-stream/foz/internal/sink/files"
	"github.com/foz-stream/foz/internal/sink/files/store"
	"github.com/foz-stream/foz/internal/sink/files/store/gcs"
)

func init() {
	files.Kind{
		Name:    "gcs_roll",
		Summary: "Writes rolling NDJSON or Parquet files to a Google Cloud Storage bucket.",
		Fields: []*service.ConfigField{
			service.NewStringField("bucket").Description("The bucket, which must exist. The account needs the role Storage Object User on it."),
			service.NewStringField("credentials_file").Description("A key file. With no credentials set, the default credentials are used.").Default(""),
			service.NewStringField("credentials_json").Description("The text of a key file.").Default("").Secret(),
			service.NewStringField("endpoint").Description("Another server, such as an emulator. It gets no credentials unless `credentials_file` or `credentials_json` is set.").
				Example("http://localhost:4443").Default("").Advanced(),
			files.TimeoutField(),
		},
		Every: "300s", Idle: "0s", Period: 500 * time.Millisecond, // each batch is an operation to pay for
		Open: open,
	}.Register()
}

func open(f *fields.Reader, folder string, _ *service.Logger) (store.Store, string) {
	c := gcs.Config{
		Bucket: strings.TrimSuffix(strings.TrimPrefix(f.Required("bucket"), "gs://"), "/"), Folder: folder,
		Credentials: f.TextOrFile("credentials_json", "credentials_file"), Endpoint: f.String("endpoint"), Timeout: f.Duration("timeout"),
	}
	if strings.Contains(c.Bucket, "/") {
		f.Check(fmt.Errorf("bucket is %q; put its folders in prefix", c.Bucket))
	}
	st, err := gcs.New(c)
	f.Check(err)
	return st, c.Bucket
}
