// Package promise finds the places in a config that give up order or delivery, or would stall.
package promise

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/foz-stream/foz/internal/config/configfile"
)

// Finding is one such place.
type Finding struct {
	Line int
	Text string
}

// Config is a stream, with the files that hold its resources.
type Config struct {
	Root      configfile.Node
	Resources []configfile.Node
	// Ours reports whether a type of output is Foz's.
	Ours func(kind string) bool
}

type checker struct {
	Config
	inputs   []component
	outputs  []output
	findings []Finding
}

// Check lists the findings, by line.
func Check(config Config) []Finding {
	c := &checker{Config: config}
	c.walkInput(c.at(c.Root.Get("input"), component{}))
	c.walkOutput(output{component: c.at(c.Root.Get("output"), component{})})
	for _, function := range c.Root.Find("go_function") {
		c.walkDeadLetters(c.at(function, component{}))
	}
	c.checkOrder()
	c.checkDelivery()
	c.checkStalls()
	slices.SortStableFunc(c.findings, func(a, b Finding) int { return a.Line - b.Line })
	return c.findings
}

func (c *checker) report(line int, format string, args ...any) {
	if f := (Finding{line, fmt.Sprintf(format, args...)}); !slices.Contains(c.findings, f) {
		c.findings = append(c.findings, f)
	}
}

var allowance = regexp.MustCompile(`(?i)#\s*foz:\s*allow\b`)

// Allows reports whether a line of a config accepts what is found there.
func Allows(line string) bool { return allowance.MatchString(line) }
