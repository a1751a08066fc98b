package lifecycle

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"
)

type stopKey struct{}

// StopsWith names the context that ends when the process is told to stop.
// Benthos tells an output so only after its input has had all acknowledged.
func StopsWith(stop context.Context, res *service.Resources) { res.SetGeneric(stopKey{}, stop) }

// Stopping reports that the process has been told to stop.
func Stopping(res *service.Resources) bool {
	stop, ok := res.GetGeneric(stopKey{})
	return ok && stop.(context.Context).Err() != nil
}
