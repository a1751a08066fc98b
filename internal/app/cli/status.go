package cli

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/foz-stream/foz/internal/delivery/operator"
	"github.com/foz-stream/foz/internal/delivery/retry"
	"github.com/foz-stream/foz/internal/model/redact"
)

const (
	// rateInterval is the time over which rates are measured.
	rateInterval = time.Second
	// maxListed is how many partitions or snapshots of an input are printed.
	maxListed = 10
)

func statusCommand() *cli.Command {
	return undecided(&cli.Command{
		Name:        "status",
		Usage:       "Show a running pipeline's lag, rates and snapshots, and what is stuck",
		ArgsUsage:   "CONFIG",
		Description: "Exits with status 0 if nothing is stuck, 1 if something is, and 2 if the pipeline can't be reached.",
		Flags:       []cli.Flag{formatFlag(), pidFlag()},
		Action:      status,
	})
}

func status(c *cli.Context) error {
	if err := checkUsage(c, 1); err != nil {
		return err
	}
	processes, err := operator.Find(c.Context, c.Args().First(), c.Int("pid"))
	if err != nil {
		return err
	}
	ask := func() (all []operator.ProcessStatus, err error) {
		for i := 0; i < len(processes) && err == nil; i++ {
			err = operator.Status.Call(c.Context, processes[i], struct{}{}, func(s operator.ProcessStatus) { all = append(all, s) })
		}
		return all, err
	}
	before, err := ask()
	if err = cmp.Or(err, retry.Sleep(c.Context, rateInterval)); err != nil {
		return err
	}
	now, err := ask()
	if err != nil {
		return err
	}
	for i, s := range now {
		for n := range min(len(s.Inputs), len(before[i].Inputs)) {
			s.Inputs[n].Rate = math.Round(max(float64(s.Inputs[n].Messages-before[i].Inputs[n].Messages), 0) / s.Time.Sub(before[i].Time).Seconds())
		}
		if !wantsJSON(c) {
			printStatus(s)
		}
	}
	if wantsJSON(c) {
		err = printJSON(map[string][]operator.ProcessStatus{"processes": now})
	}
	if err == nil && slices.ContainsFunc(now, func(s operator.ProcessStatus) bool { return len(s.Stuck) > 0 }) {
		return errReported
	}
	return err
}

func printLine(format string, args ...any) {
	fmt.Println(redact.Printable(fmt.Sprintf(format, args...)))
}

func printStatus(s operator.ProcessStatus) {
	state := "nothing is stuck"
	if len(s.Stuck) > 0 {
		state = "stuck"
	}
	printLine("Process %d: %s", s.PID, state)
	for _, in := range s.Inputs {
		printInput(in)
	}
	printLine("  Dead letters since the start: %s", humanize.Comma(s.DeadLetters))
	for _, r := range s.Stuck {
		if r.Position != "" {
			r.Position = " at " + r.Position
		}
		printLine("  Stuck for %v in %s%s:", s.Time.Sub(r.Since).Round(time.Second), r.Component, r.Position)
		printLine("    %s", r.Cause)
		if r.Command != "" {
			printLine("    Fix that, and Foz goes on by itself. Or set the message aside with: %s", r.Command)
		}
	}
}

func printInput(in operator.InputStatus) {
	if !in.Reading {
		printLine("  %s is not reading %s: it is connecting, standing by, or stopped", in.Component, in.Source)
		return
	}
	if in.Position != "" {
		in.Position = ", up to " + in.Position
	}
	printLine("  %s reads %s%s", in.Component, in.Source, in.Position)
	printLine("    Rate: %s messages a second, %s since the start", humanize.Comma(int64(in.Rate)), humanize.Comma(in.Messages))
	if in.Partitions == nil {
		printLine("    Lag: %.1f s", in.LagSeconds)
	} else {
		var total int64
		for _, p := range in.Partitions {
			total += p.Lag
		}
		printLine("    Lag: %s offsets in %d partition(s)", humanize.Comma(total), len(in.Partitions))
	}
	slices.SortStableFunc(in.Partitions, func(a, b operator.PartitionLag) int { return cmp.Compare(b.Lag, a.Lag) })
	for _, p := range in.Partitions[:min(len(in.Partitions), maxListed)] {
		if p.Lag > 0 {
			printLine("      topic %s partition %d: %s", p.Topic, p.Partition, humanize.Comma(p.Lag))
		}
	}
	for _, t := range in.Snapshots[:min(len(in.Snapshots), maxListed)] {
		printLine("    Snapshot of %s: %s of about %s rows", t.Table, humanize.Comma(t.Rows), humanize.Comma(max(t.Estimate, t.Rows)))
	}
	if more := len(in.Snapshots) - maxListed; more > 0 {
		printLine("    Snapshots of %d more tables are to come", more)
	}
}
