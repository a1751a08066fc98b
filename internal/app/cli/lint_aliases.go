package cli

import (
	"fmt"

	"github.com/foz-stream/foz/internal/config/configfile"
)

// checkAliases reports processors that Benthos would leave out without a word.
func checkAliases(file config) (problems []error) {
	_ = file.root.Walk(func(c configfile.Component) error { // Benthos reports a broken config
		if line := c.Node.Alias("processors"); line > 0 && (c.Type == "input" || c.Type == "output") {
			problems = append(problems, fmt.Errorf("%s(%d,1) the processors of an %s can't be an alias, as none of them would run: "+
				"list them, or use a processor resource", file.Path, line, c.Type))
		}
		return nil
	})
	return problems
}
