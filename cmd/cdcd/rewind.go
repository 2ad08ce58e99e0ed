package main

import (
	"context"

	"github.com/spf13/cobra"

	"cdcd/internal/change"
	"cdcd/internal/monitor"
	"cdcd/internal/pipeline"
)

func (a *app) rewindCommand() *cobra.Command {
	var day dayFlag
	var yes bool
	c := &cobra.Command{
		Use: "rewind --to DAY [TABLE…]", Short: "Undo a day and those after it, so that the next run replays them",
		Long: "Take history and position back to the beginning of a day. It first proves that Kafka, or the\n" +
			"binlog where there is no Kafka, can give those days again. Without --yes it only shows its plan.",
		Example: "  cdcd rewind --to 2026-01-31\n  cdcd rewind --to 2026-01-31 --yes app.users",
		RunE: a.with(func(ctx context.Context, p *pipeline.Pipeline, _ *monitor.Monitor, tables []string) error {
			plan, err := p.Rewind(ctx, tables, change.Period(day.Unix()), yes)
			if err != nil {
				return err
			}
			verbs := map[bool][2]string{false: {"would remove", "reopen"}, true: {"removed", "reopened"}}[yes]
			for _, t := range plan {
				a.print("%s: %s %s, and %s %d", t.Name, verbs[0], monitor.Count(t.Removed, "version"), verbs[1], t.Reopened)
			}
			if yes {
				a.print("Rewound to the beginning of %s. A running daemon, or the next run, replays from there.", &day)
			} else {
				a.print("Nothing has changed. The log can give %s and the days after it again; add --yes to rewind.", &day)
			}
			return nil
		}),
	}
	c.Flags().Var(&day, "to", "the first day to undo, as YYYY-MM-DD")
	c.Flags().BoolVar(&yes, "yes", false, "act, instead of showing the plan")
	_ = c.MarkFlagRequired("to")
	return c
}
