package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/foz-stream/foz/internal/delivery/operator"
)

// resyncReportInterval is the least time between two lines of progress.
const resyncReportInterval = 2 * time.Second

func resyncCommand() *cli.Command {
	return &cli.Command{
		Name:      "resync",
		Usage:     "Have a running pipeline read a table again, while its changes flow",
		ArgsUsage: "CONFIG",
		Flags: []cli.Flag{
			&cli.StringSliceFlag{Name: "table", Usage: "the source table, as `SCHEMA.TABLE`"},
			&cli.StringFlag{Name: "format", Value: "text", Usage: "text, or json for one object when each table is done"},
			&cli.IntFlag{Name: "pid", Usage: "the pipeline's process, if several run with the config"},
		},
		Action: runResync,
	}
}

func runResync(c *cli.Context) error {
	config, format := c.Args().First(), c.String("format")
	switch {
	case c.NArg() != 1 || len(c.StringSlice("table")) == 0:
		return errors.New("usage: foz resync --table SCHEMA.TABLE CONFIG")
	case format != "text" && format != "json":
		return fmt.Errorf("--format is %q; it must be text or json", format)
	}
	if _, err := os.Stat(config); err != nil {
		return err
	}
	for _, table := range c.StringSlice("table") {
		var reported time.Time
		err := operator.Resync(c.Context, config, table, c.Int("pid"), func(p operator.Progress) {
			switch {
			case p.Done && format == "json":
				_ = json.NewEncoder(os.Stdout).Encode(p)
			case p.Done:
				fmt.Printf("%s: done, %d rows re-read\n", p.Table, p.Rows)
			case time.Since(reported) > resyncReportInterval:
				reported = time.Now()
				fmt.Fprintf(os.Stderr, "%s: %d of about %d rows\n", p.Table, p.Rows, max(p.Estimate, p.Rows))
			}
		})
		if err != nil {
			return fmt.Errorf("table %s: %w", table, err)
		}
	}
	return nil
}
