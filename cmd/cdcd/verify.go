package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"cdcd/internal/change"
	"cdcd/internal/monitor"
	"cdcd/internal/pipeline"
	"cdcd/internal/sink"
)

func (a *app) verifyCommand() *cobra.Command {
	var repair bool
	c := &cobra.Command{
		Use: "verify [TABLE…]", Short: "Compare with the source, and check the chains",
		Long: "Compare today's rows with the source, and check every chain. Writes and the daemon may go on.\n" +
			"It exits 3 if it finds something and leaves it.",
		Example: "  cdcd verify\n  cdcd verify --repair app.users",
		RunE: a.with(func(ctx context.Context, p *pipeline.Pipeline, _ *monitor.Monitor, tables []string) error {
			wrong, err := a.verify(ctx, p, tables)
			mendable := slices.DeleteFunc(slices.Clone(wrong), func(v pipeline.Verdict) bool { return !v.Differs() })
			if err == nil && repair && len(mendable) > 0 {
				a.print("repairing %s", monitor.Count(int64(len(mendable)), "table"))
				tables = nil
				for _, v := range wrong {
					tables = append(tables, v.Name)
				}
				if err = p.Repair(ctx, mendable); err == nil {
					wrong, err = a.verify(ctx, p, tables)
				}
			}
			if err != nil || wrong == nil {
				return err
			}
			return unsound{describe(wrong)}
		}),
	}
	c.Flags().BoolVar(&repair, "repair", false, "apply the differences as today's change")
	return c
}

func describe(wrong []pipeline.Verdict) error {
	var causes []error
	for _, v := range wrong {
		switch {
		case v.State == change.Stopped:
			causes = append(causes, stoppedError([]sink.TableStatus{v.TableStatus}))
		case v.Differs():
			causes = append(causes, fmt.Errorf("%s differs from the source; run cdcd verify --repair", v.Source))
		default:
			causes = append(causes, fmt.Errorf("%s has broken chains, so something else has written to it; "+
				"run cdcd rewind to a day before that, or correct the rows by hand", v.Source))
		}
	}
	return errors.Join(causes...)
}

// verify prints each table's verdict, and returns those that are not sound.
func (a *app) verify(ctx context.Context, p *pipeline.Pipeline, tables []string) (wrong []pipeline.Verdict, err error) {
	const samples = 5
	err = p.Verify(ctx, tables, func(v pipeline.Verdict) {
		if !v.Sound() {
			wrong = append(wrong, v)
		}
		switch {
		case v.Skipped != "":
			a.print("%s: not compared: %s", v.Source, v.Skipped)
		case v.Sound():
			a.print("%s: ok, %s", v.Source, monitor.Count(v.Rows, "row"))
		default:
			a.print("%s: %s at the source", v.Source, monitor.Count(v.Rows, "row"))
		}
		for _, kind := range [][2]string{{"missing", "missing from the history"}, {"extra", "only in the history"}, {"different", "with other values"}} {
			var keys []string
			var total int64
			for _, d := range v.Differences {
				if d.Kind == kind[0] && len(keys) < samples {
					keys, total = append(keys, "("+shorten(printable(d.Key))+")"), d.Total
				}
			}
			if keys != nil {
				a.print("  %s %s, such as %s", monitor.Count(total, "key"), kind[1], strings.Join(keys, " "))
			}
		}
		for _, f := range v.Faults {
			a.print("  %s: %d, as at key (%s)", f.Kind, f.Count, shorten(printable(f.Key)))
		}
	})
	return wrong, err
}
