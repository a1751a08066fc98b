// Package symbols lets interpreted code call zap, gjson and sjson. Run go generate
// here when one of them changes.
package symbols

import "reflect"

//go:generate go run github.com/traefik/yaegi/internal/cmd/extract go.uber.org/zap go.uber.org/zap/zapcore github.com/tidwall/gjson github.com/tidwall/sjson

// Symbols is filled by the generated files.
var Symbols = map[string]map[string]reflect.Value{}
