package cli

import (
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/urfave/cli/v2"

	"github.com/foz-stream/foz/internal/config/graph"
)

const streamsAPI = "streams-api"

func runFlags() []cli.Flag {
	return []cli.Flag{&cli.BoolFlag{
		Name:  streamsAPI,
		Usage: "with streams: let HTTP callers read, add and change streams, secrets included. Needs http.basic_auth, or a loopback http.address",
	}}
}

// closeAPI turns off the streams API, which Benthos has on by default.
func closeAPI(c *cli.Context) error {
	if anyLevel(c, streamsAPI) {
		return nil
	}
	if !c.Args().Present() {
		return errors.New("foz streams has nothing to run: name config files or a directory, or add --streams-api to let HTTP callers create streams")
	}
	return c.Set("no-api", "true")
}

// checkAuthentication refuses to serve other hosts, with no authentication, an API that runs
// what a caller sends. It is called before any such API is registered.
func checkAuthentication(conf *service.ParsedConfig, streamsAPIIsOn bool, g *graph.Graph) error {
	opener := "--" + streamsAPI
	if !streamsAPIIsOn {
		if opener = "a dynamic input or output"; !slices.ContainsFunc(g.All, func(c *graph.Component) bool { return c.Kind == "dynamic" }) {
			return nil
		}
	}
	// Benthos has parsed these.
	enabled, _ := conf.FieldBool("http", "enabled")
	authenticates, _ := conf.FieldBool("http", "basic_auth", "enabled")
	address, _ := conf.FieldString("http", "address")
	name, _, _ := net.SplitHostPort(address)
	if !enabled || authenticates || name == "localhost" || net.ParseIP(name).IsLoopback() {
		return nil
	}
	return fmt.Errorf("%s lets HTTP callers run any config, and http.address %q is open to other hosts with no authentication: "+
		"set http.basic_auth, or set http.address to 127.0.0.1:4195", opener, address)
}
