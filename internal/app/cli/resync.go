package cli

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/foz-stream/foz/internal/delivery/operator"
)

func resyncCommand() *cli.Command {
	return &cli.Command{
		Name:      "resync",
		Usage:     "Have a running pipeline read a table again, while its changes flow",
		ArgsUsage: "CONFIG",
		Flags:     []cli.Flag{&cli.StringSliceFlag{Name: "table", Usage: "the source table, as `SCHEMA.TABLE`"}, formatFlag(), pidFlag()},
		Action: func(c *cli.Context) error {
			if err := checkUsage(c, 1); err != nil {
				return err
			} else if len(c.StringSlice("table")) == 0 {
				return errors.New("usage: foz resync --table SCHEMA.TABLE CONFIG")
			}
			for _, table := range c.StringSlice("table") {
				if err := resync(c, table); err != nil {
					return fmt.Errorf("table %s: %w", table, err)
				}
			}
			return nil
		},
	}
}

func resync(c *cli.Context, table string) error {
	process, err := operator.Capturing(c.Context, c.Args().First(), table, c.Int("pid"))
	if err != nil {
		return err
	}
	var last operator.Progress
	update, done := showProgress()
	err = operator.Resync.Call(c.Context, process, table, func(p operator.Progress) {
		last = p
		update(p.Table, p.Rows, max(p.Estimate, p.Rows))
	})
	switch done(); {
	case err != nil && last.Table != "":
		return fmt.Errorf("%w. The re-read goes on when the pipeline does", err)
	case err != nil:
		return err
	case wantsJSON(c):
		return printJSON(last)
	}
	fmt.Printf("%s: done, %d rows re-read\n", last.Table, last.Rows)
	return nil
}
