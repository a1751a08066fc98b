// Package engine is the one place where Foz reaches past Benthos's public API.
// Everything here depends on the pinned Benthos version, and its tests fail
// when an upgrade moves what it relies on.
package engine

import (
	"net/http"
	"reflect"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// hidden gives a struct's unexported field, to read or set.
func hidden(of reflect.Value, name string) reflect.Value {
	field := reflect.Indirect(of).FieldByName(name)
	return reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem()
}

func manager(res *service.Resources) reflect.Value {
	return reflect.ValueOf(res.XUnwrapper()).MethodByName("Unwrap").Call(nil)[0].Elem()
}

// Path is where a component sits in its config, such as
// ["pipeline", "processors", "0"].
func Path(res *service.Resources) []string {
	return manager(res).Interface().(interface{ Path() []string }).Path()
}

// Stream is the id of a component's stream in streams mode, and "" otherwise.
func Stream(res *service.Resources) string {
	if id := manager(res).Elem().FieldByName("stream"); id.IsValid() {
		return id.String()
	}
	return "" // service.MockResources has no streams
}

// Name is what logs and /ready call a component: its label, or else its path.
func Name(res *service.Resources) string {
	name := res.Label()
	if name == "" {
		name = strings.Join(Path(res), ".")
	}
	if stream := Stream(res); stream != "" {
		return stream + "/" + name
	}
	return name
}

// Endpoints registers HTTP endpoints.
type Endpoints interface {
	RegisterEndpoint(path, description string, handler http.HandlerFunc)
}

// WrapEndpoints has wrap's result take the endpoints of streams that are yet to be built.
func WrapEndpoints(res *service.Resources, wrap func(Endpoints) Endpoints) {
	endpoints := hidden(manager(res), "apiReg")
	endpoints.Set(reflect.ValueOf(wrap(endpoints.Interface().(Endpoints))))
}

// DefaultToOneThread makes 1 the default of pipeline.threads for the whole
// process. ConfigSchema.SetFieldDefault would miss streams mode, which builds
// its own schema; but every copy of the field points at one default value.
func DefaultToOneThread() {
	schema := service.GlobalEnvironment().FullConfigSchema("", "")
	pipeline := fieldNamed(reflect.ValueOf(schema).Elem().FieldByName("fields"), "pipeline")
	threads := fieldNamed(pipeline.FieldByName("Children"), "threads")
	*(*any)(threads.FieldByName("Default").UnsafePointer()) = 1
}

// RemoveField takes one of Benthos's own fields out of a schema.
func RemoveField(schema *service.ConfigSchema, name string) {
	fields := hidden(reflect.ValueOf(schema), "fields")
	kept := reflect.Zero(fields.Type())
	for _, field := range fields.Seq2() {
		if field.FieldByName("Name").String() != name {
			kept = reflect.Append(kept, field)
		}
	}
	fields.Set(kept)
}

func fieldNamed(fields reflect.Value, name string) reflect.Value {
	for _, field := range fields.Seq2() {
		if field.FieldByName("Name").String() == name {
			return field
		}
	}
	panic("Benthos's config schema has no field " + name)
}
