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
	"cdcd/internal/ops"
	"cdcd/internal/status"
)

func (a *app) verifyCommand() *cobra.Command {
	var repair bool
	c := &cobra.Command{
		Use: "verify [TABLE…]", Short: "Compare with the source, and check the chains",
		Long: "Compare today's rows with the source, and check every chain. Writes and the daemon may go on.\n" +
			"It exits 3 if it finds something and leaves it.",
		Example: "  cdcd verify\n  cdcd verify --repair app.users",
		RunE: a.operate(func(ctx context.Context, o *ops.Operator, tables []string) error {
			wrong, err := a.verify(ctx, o, tables)
			if err == nil && repair {
				wrong, err = a.repair(ctx, o, wrong)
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

func describe(wrong []ops.Verdict) error {
	var causes []error
	for _, v := range wrong {
		switch {
		case v.State == change.Stopped:
			causes = append(causes, stoppedError([]status.Table{v.Table}))
		case v.Differs():
			causes = append(causes, fmt.Errorf("%s differs from the source; run cdcd verify --repair", v.Label()))
		default:
			causes = append(causes, fmt.Errorf("%s has broken chains, so something else has written to it; "+
				"run cdcd rewind to a day before that, or correct the rows by hand", v.Source))
		}
	}
	return errors.Join(causes...)
}

// verify prints each table's verdict, and returns those that are not sound.
func (a *app) verify(ctx context.Context, o *ops.Operator, tables []string) (wrong []ops.Verdict, err error) {
	err = o.Verify(ctx, tables, func(v ops.Verdict) {
		if !v.Sound() {
			wrong = append(wrong, v)
		}
		a.printVerdict(v)
	})
	return wrong, err
}

// repair mends what it can of some verdicts, and returns those that are still not sound.
func (a *app) repair(ctx context.Context, o *ops.Operator, wrong []ops.Verdict) ([]ops.Verdict, error) {
	mendable := slices.DeleteFunc(slices.Clone(wrong), func(v ops.Verdict) bool { return !v.Differs() })
	if len(mendable) == 0 {
		return wrong, nil
	}
	a.print("repairing %s", monitor.Count(int64(len(mendable)), "table"))
	if err := o.Repair(ctx, mendable); err != nil {
		return nil, err
	}
	var tables []string
	for _, v := range wrong {
		tables = append(tables, v.Reference())
	}
	return a.verify(ctx, o, tables)
}

// differenceKinds has the words for each kind of difference, in the order in which they are printed.
var differenceKinds = []struct{ kind, words string }{
	{"missing", "missing from the history"},
	{"extra", "only in the history"},
	{"different", "with other values"},
}

func (a *app) printVerdict(v ops.Verdict) {
	const examples = 5
	switch {
	case v.Merged != nil:
		a.printMerged(v)
	case v.Skipped != "":
		a.print("%s: not compared: %s", v.Label(), v.Skipped)
	case v.Sound():
		a.print("%s: ok, %s", v.Label(), monitor.Count(v.Rows, "row"))
	default:
		a.print("%s: %s at the source", v.Label(), monitor.Count(v.Rows, "row"))
	}
	for _, k := range differenceKinds {
		var keys []string
		var total int64
		for _, difference := range v.Differences {
			if difference.Kind == k.kind && len(keys) < examples {
				keys = append(keys, "("+shorten(printable(difference.Key))+")")
				total = difference.Total
			}
		}
		if keys != nil {
			a.print("  %s %s, such as %s", monitor.Count(total, "key"), k.words, strings.Join(keys, " "))
		}
	}
	for _, fault := range v.Faults {
		a.print("  %s: %d, as at key (%s)", fault.Kind, fault.Count, shorten(printable(fault.Key)))
	}
}

func (a *app) printMerged(v ops.Verdict) {
	compared := monitor.Count(v.Rows, "row") + " in " + monitor.Count(int64(v.Merged.Compared), "shard")
	switch {
	case v.Merged.Wrong > 0:
		a.print("%s: %s compared; %s not sound", v.Source, compared, monitor.Count(int64(v.Merged.Wrong), "shard"))
	case v.Sound():
		a.print("%s: ok, %s", v.Source, compared)
	default:
		a.print("%s: %s", v.Source, compared)
	}
	if v.Merged.Shared > 0 {
		a.print("  %s open in more than one shard, such as (%s)",
			monitor.Count(v.Merged.Shared, "key"), shorten(printable(v.Merged.SharedKey)))
	}
}
