package main

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/spf13/cobra"

	"cdcd/internal/monitor"
	"cdcd/internal/ops"
	"cdcd/internal/status"
)

func (a *app) statusCommand() *cobra.Command {
	var asJSON, allShards bool
	c := &cobra.Command{
		Use: "status", Short: "Show the state of each table",
		Long: "Show each table's state, complete days, lag and gaps, when the log may drop its position, and what it\n" +
			"waits for. It needs only the sink and a role that can read, and exits 3 if a table is stopped.",
		Example: "  cdcd status\n  cdcd status --json | jq .lag_seconds", Args: cobra.NoArgs,
		RunE: a.read(func(ctx context.Context, o *ops.Operator, _ []string) error {
			current, err := o.Status(ctx)
			if err != nil {
				return err
			}
			if asJSON {
				encoder := json.NewEncoder(a.out)
				encoder.SetIndent("", "  ")
				err = encoder.Encode(current)
			} else {
				err = a.printStatus(current, allShards)
			}
			return cmp.Or(err, stoppedError(current.Faulty()))
		}),
	}
	c.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	c.Flags().BoolVar(&allShards, "shards", false, "list every shard of a merged history, and not only those of note")
	return c
}

func (a *app) printStatus(s *status.Pipeline, allShards bool) error {
	a.print("%s: %s", s.Name, monitor.Headline(s))
	for _, source := range s.Sources {
		if source.Name != "" {
			a.print("  %s: %s", source.Name, monitor.SourceHeadline(source))
		}
	}
	a.print("")
	rows := [][]string{{"TABLE", "HISTORY", "STATE", "COMPLETE THROUGH", "LAG", "EXPIRES IN", "NOTE"}}
	for _, history := range monitor.Fold(s) {
		rows = append(rows, statusRows(history.Table, "")...)
		for _, shard := range history.Shards {
			if allShards || history.IsOfNote(shard) {
				shard.History = " "
				rows = append(rows, statusRows(shard, "  ")...)
			}
		}
	}
	return printTable(a.out, rows)
}

// statusRows returns a table's row, and one for each of its gaps.
func statusRows(t status.Table, indent string) [][]string {
	rows := [][]string{{indent + printable(t.Label()), printable(cmp.Or(t.History, "-")), t.State,
		cmp.Or(t.Complete, "-"), monitor.Lag(t), monitor.Expiry(t), printable(monitor.Note(t))}}
	for _, gap := range t.Gaps {
		row := make([]string, len(rows[0])-1)
		rows = append(rows, append(row, "gap "+gap.First+" to "+gap.Last+": "+printable(gap.Reason)))
	}
	return rows
}
