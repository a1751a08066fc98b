// Package boot connects a compiled function to Foz before its own variables and
// init functions run.
package boot

import "github.com/foz-stream/foz/internal/function/child"

func init() { child.Connect() }
