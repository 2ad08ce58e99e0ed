package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"cdcd/internal/change"
	"cdcd/internal/config"
	"cdcd/internal/monitor"
	"cdcd/internal/pipeline"
)

// dayFlag is a date on the command line.
type dayFlag struct{ time.Time }

func (d *dayFlag) Type() string { return "DAY" }

func (d *dayFlag) Set(text string) (err error) {
	d.Time, err = config.ParseDay(text)
	return err
}

func (d *dayFlag) String() string {
	if d.IsZero() {
		return ""
	}
	return change.Period(d.Unix()).Date()
}

func (a *app) waitCommand() *cobra.Command {
	var day dayFlag
	var timeout time.Duration
	c := &cobra.Command{
		Use: "wait --day DAY [TABLE…]", Short: "Block until a day is complete",
		Long:    "Block until a day is over and will not change, in every table or in those named.\nIt exits 3 if such a table is stopped, and 1 at the timeout.",
		Example: "  cdcd wait --day 2026-01-31 --timeout 30m && dbt run",
		RunE: a.with(func(ctx context.Context, p *pipeline.Pipeline, _ *monitor.Monitor, tables []string) error {
			stopped, err := p.Wait(ctx, tables, day.String(), timeout)
			if err == nil && stopped == nil {
				a.print("%s is complete", &day)
			} else if err == nil {
				return stoppedError(stopped)
			}
			return err
		}),
	}
	c.Flags().Var(&day, "day", "the day, as YYYY-MM-DD")
	c.Flags().DurationVar(&timeout, "timeout", 0, "give up after this long, as in 30m (default: never)")
	_ = c.MarkFlagRequired("day")
	return c
}
