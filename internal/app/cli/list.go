package cli

import (
	"encoding/json"
	"os"
	"reflect"

	"github.com/urfave/cli/v2"

	"github.com/foz-stream/foz/internal/app/configtest"
	"github.com/foz-stream/foz/internal/config/catalog"
	"github.com/foz-stream/foz/internal/config/jsonschema"
)

// listCommand is Benthos's, with a JSON Schema that serves an editor.
func (a app) listCommand() *cli.Command {
	return &cli.Command{
		Name:        "list",
		Usage:       "List the components, or print the JSON Schema of a config",
		ArgsUsage:   "[KIND...]",
		Description: "A KIND, such as inputs or rate-limits, narrows the list.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "format", Value: "text", Usage: "text, json, json-full, jsonschema or cue"},
			&cli.StringFlag{Name: "status", Usage: "list only the stable, beta or experimental ones"},
			&cli.StringSliceFlag{Name: "templates", Aliases: []string{"t"}, Usage: "take component templates from these files (a quoted glob)"},
		},
		Action: a.list,
	}
}

func (a app) list(c *cli.Context) error {
	if c.String("format") != "jsonschema" {
		line := []string{"foz", "list", "--format", c.String("format"), "--status", c.String("status")}
		for _, pattern := range listFlag(c, "templates") {
			line = append(line, "--templates", pattern)
		}
		return a.benthos(c.Context, append(line, c.Args().Slice()...))
	}
	if err := a.lintFields(c); err != nil { // takes in the templates
		return err
	}
	all, err := catalog.Of(a.schema())
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(jsonschema.Of(all, reflect.TypeFor[configtest.Case]()))
}
