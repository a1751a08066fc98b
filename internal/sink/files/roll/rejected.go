package roll

import (
	"errors"
	"path"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/letter"
	"github.com/foz-stream/foz/internal/model/redact"
)

// rejectedDir is next to _foz. Most query engines skip names that start with an underscore.
const rejectedDir = "_rejected"

var errEmpty = errors.New("the value is empty, so Parquet has no row for it")

// rejectedName names the file of the messages that a Parquet file leaves out.
func rejectedName(name string) string {
	return path.Join(rejectedDir, strings.TrimSuffix(name, path.Ext(name))+".ndjson")
}

// rejectedLine is a message and why it is left out.
func rejectedLine(m *service.Message, cause error) []byte { return letter.Line(m, redact.Error(cause)) }
