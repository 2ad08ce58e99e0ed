package main

import (
	"context"

	"github.com/spf13/cobra"

	"cdcd/internal/change"
	"cdcd/internal/monitor"
	"cdcd/internal/ops"
)

func (a *app) rewindCommand() *cobra.Command {
	var day dayFlag
	var yes bool
	c := &cobra.Command{
		Use: "rewind --to DAY [TABLE…]", Short: "Undo a day and those after it, so that the next run replays them",
		Long: "Take history and position back to the beginning of a day. It first proves that Kafka, or the\n" +
			"binlog where there is no Kafka, can give those days again. Without --yes it only shows its plan.",
		Example: "  cdcd rewind --to 2026-01-31\n  cdcd rewind --to 2026-01-31 --yes app.users",
		RunE: a.operate(func(ctx context.Context, o *ops.Operator, tables []string) error {
			plan, err := o.Rewind(ctx, tables, change.Period(day.Unix()), yes)
			if err != nil {
				return err
			}
			a.printRewind(plan, &day, yes)
			return nil
		}),
	}
	c.Flags().Var(&day, "to", "the first day to undo, as YYYY-MM-DD")
	c.Flags().BoolVar(&yes, "yes", false, "act, instead of showing the plan")
	_ = c.MarkFlagRequired("to")
	return c
}

func (a *app) printRewind(plan []*ops.Rewound, day *dayFlag, done bool) {
	line := "%s: would remove %s, and reopen %d"
	summary := "Nothing has changed. The log can give %s and the days after it again; add --yes to rewind."
	if done {
		line = "%s: removed %s, and reopened %d"
		summary = "Rewound to the beginning of %s. A running daemon, or the next run, replays from there."
	}
	for _, table := range plan {
		a.print(line, table.Name, monitor.Count(table.Removed, "version"), table.Reopened)
	}
	a.print(summary, day)
}
