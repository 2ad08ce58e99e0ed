package ops

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"cdcd/internal/capture"
	"cdcd/internal/change"
	"cdcd/internal/config"
	"cdcd/internal/pipeline"
	"cdcd/internal/poll"
	"cdcd/internal/sink/admin"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
	"cdcd/internal/status"
)

// Verdict is what verify found for one table.
type Verdict struct {
	status.Table
	admin.Outcome
	// Skipped is why the table was not compared, if it was not.
	Skipped string
	// Merged is set on the verdict that follows those on the shards of a history. Its Source is the history's name.
	Merged *MergedVerdict
}

// MergedVerdict sums up a merged history.
type MergedVerdict struct {
	// Compared counts the shards that were, and Wrong those that differ or are stopped.
	Compared, Wrong int
	// Shared counts the keys that are open in more than one shard, and SharedKey is one of them.
	Shared    int64
	SharedKey string
}

// Reference returns a name by which Verify finds what the verdict is about.
func (v *Verdict) Reference() string { return config.Qualify(v.Server, v.Name) }

// Differs reports whether a repair has something to do.
func (v *Verdict) Differs() bool { return len(v.Differences) > 0 || v.State == change.Stopped }

// Sound reports whether nothing is wrong.
func (v *Verdict) Sound() bool { return !v.Differs() && len(v.Faults) == 0 }

// Verify compares tables with the source and checks their chains, while writes and the daemon go on.
func (o *Operator) Verify(ctx context.Context, names []string, report func(Verdict)) error {
	conn, err := o.connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	f, err := o.find(ctx, conn, names)
	if err != nil {
		return err
	}
	run := verification{operator: o, conn: conn, samplers: map[string]*capture.Sampler{}, report: report}
	defer run.close()
	whole, done := f.wholeHistories(), map[string]bool{}
	for _, table := range f.tables {
		switch history := change.HistoryOf(table.Name); {
		case !table.IsShard() || !whole[history]:
			_, err = run.verifyTable(ctx, table)
		case !done[history]:
			done[history] = true
			err = run.verifyMerged(ctx, f.pipeline.ShardsOf(history))
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(run.unreachable...)
}

// verification is one run of Verify.
type verification struct {
	operator *Operator
	conn     *pg.Conn
	report   func(Verdict)
	// samplers holds one for each source so far. It is nil for those that could not be reached, whose errors wait until
	// the others have been verified.
	samplers    map[string]*capture.Sampler
	unreachable []error
}

func (r *verification) close() {
	for _, sampler := range r.samplers {
		if sampler != nil {
			sampler.Close()
		}
	}
}

func (r *verification) samplerFor(ctx context.Context, table *status.Table) *capture.Sampler {
	sampler, tried := r.samplers[table.Server]
	if tried {
		return sampler
	}
	sampler, err := capture.NewSampler(ctx, r.operator.configOf(table))
	switch {
	case err == nil:
	case table.Server == "":
		r.unreachable = append(r.unreachable, err)
	default:
		r.unreachable = append(r.unreachable, fmt.Errorf("%s: %w", table.Server, err))
	}
	r.samplers[table.Server] = sampler
	return sampler
}

func (r *verification) verifyTable(ctx context.Context, table status.Table) (verdict Verdict, err error) {
	verdict = Verdict{Table: table, Skipped: reasonToSkip(table)}
	if verdict.Skipped == "" {
		v := verifier{config: r.operator.configOf(&table), conn: r.conn, branch: branchOf(&table), feed: table.Name}
		if v.sampler = r.samplerFor(ctx, &table); v.sampler == nil {
			verdict.Skipped = "its source cannot be reached"
		} else if verdict.Outcome, err = v.compare(ctx); err != nil {
			return verdict, fmt.Errorf("%s: %w", table.Label(), err)
		}
	}
	r.report(verdict)
	return verdict, nil
}

func (r *verification) verifyMerged(ctx context.Context, shards []status.Table) error {
	name := change.HistoryOf(shards[0].Name)
	whole := Verdict{Table: status.Table{Name: name, Source: name}, Merged: &MergedVerdict{}}
	for _, shard := range shards {
		verdict, err := r.verifyTable(ctx, shard)
		if err != nil {
			return err
		}
		whole.Rows += verdict.Rows
		if verdict.Skipped == "" {
			whole.Merged.Compared++
		}
		if !verdict.Sound() {
			whole.Merged.Wrong++
		}
	}
	outcome, err := admin.CheckMerged(ctx, r.conn, branchOf(&shards[0]), shards[0].Name)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	whole.Faults, whole.Merged.Shared, whole.Merged.SharedKey = outcome.Faults, outcome.Shared, outcome.SharedKey
	r.report(whole)
	return nil
}

func reasonToSkip(table status.Table) string {
	switch {
	case table.State == change.Stopped || table.State == change.Dropped:
		return table.State
	case table.Mode == change.ModeAppend:
		return "in append mode, so it has no present rows to compare"
	case table.Complete == "":
		return "still in its first load"
	}
	return ""
}

// verifier compares one feed's history with its source.
type verifier struct {
	config  *config.Config
	branch  catalog.Branch
	conn    *pg.Conn
	sampler *capture.Sampler
	feed    change.FeedID
}

const maxComparisons = 10

var errNeverSettles = errors.New("it keeps changing in ways that the binlog cannot undo; try again at a quieter time")

// compare tries again while changes that the binlog cannot undo may explain what it finds. A difference
// is real if it is still there, and the history's row the same, once the daemon has applied those.
func (v verifier) compare(ctx context.Context) (admin.Outcome, error) {
	var suspects []admin.Difference
	for range maxComparisons {
		outcome, unsettled, err := v.compareOnce(ctx)
		switch {
		case errors.Is(err, capture.ErrBehind):
			unsettled, suspects = &capture.Goal{Config: v.config}, nil
		case err != nil || unsettled == nil || len(outcome.Differences) == 0:
			return outcome, err
		default:
			found := outcome.Differences
			// If there are too many to list, two lists with nothing in common do not show that all have gone.
			partial := slices.ContainsFunc(found, func(d admin.Difference) bool { return d.Total > admin.MaxDifferences })
			outcome.Differences = persisting(suspects, found)
			if suspects != nil && (len(outcome.Differences) > 0 || !partial) {
				return outcome, nil
			}
			suspects = found
		}
		if err := v.await(ctx, unsettled); err != nil {
			return outcome, err
		}
	}
	return admin.Outcome{}, errNeverSettles
}

// persisting returns the differences that were there before too, with their totals counted anew.
func persisting(before, now []admin.Difference) (both []admin.Difference) {
	earlier := map[admin.Difference]bool{}
	for _, difference := range before {
		difference.Total = 0
		earlier[difference] = true
	}
	totals := map[string]int64{}
	for _, difference := range now {
		difference.Total = 0
		if earlier[difference] {
			both = append(both, difference)
			totals[difference.Kind]++
		}
	}
	for i := range both {
		both[i].Total = totals[both[i].Kind]
	}
	return both
}

// compareOnce also returns a goal if some rows may be off until the history has reached it.
func (v verifier) compareOnce(ctx context.Context) (admin.Outcome, *capture.Goal, error) {
	comparison, err := admin.Compare(ctx, v.conn, v.branch, v.feed)
	if err != nil {
		return admin.Outcome{}, nil, err
	}
	unsettled, err := v.readSource(ctx, comparison)
	if err != nil {
		return admin.Outcome{}, nil, errors.Join(err, comparison.Abandon(ctx))
	}
	outcome, err := comparison.Finish(ctx)
	return outcome, unsettled, err
}

func (v verifier) readSource(ctx context.Context, comparison *admin.Comparison) (*capture.Goal, error) {
	stragglers, err := comparison.Stragglers(ctx)
	if err != nil {
		return nil, err
	}
	if v.isAmong(stragglers) {
		return nil, capture.ErrBehind
	}
	emit := func(step *change.Step) error { return comparison.Step(ctx, step) }
	return v.sampler.Read(ctx, comparison.StateEntry, v.feed, emit)
}

func (v verifier) isAmong(stragglers []catalog.Straggler) bool {
	return slices.ContainsFunc(stragglers, func(s catalog.Straggler) bool { return s.Name == v.feed })
}

// await returns when a running daemon has taken the feed to a goal.
func (v verifier) await(ctx context.Context, goal *capture.Goal) error {
	const pause = 200 * time.Millisecond
	stored := v.branch
	goal.Table = v.feed
	return poll.Until(ctx, pause, pause, func() (bool, error) {
		reached, err := pipeline.Reached(ctx, v.conn, stored, goal)
		if err != nil {
			return false, err
		}
		stragglers, err := stored.Stragglers(ctx, v.conn.Autocommit())
		if err != nil || reached && !v.isAmong(stragglers) {
			return true, err
		}
		running, err := stored.IsAtWork(ctx, v.conn.Autocommit())
		if err == nil && !running {
			err = fmt.Errorf("%w; run cdcd run --once first", capture.ErrBehind)
		}
		return false, err
	})
}

// Repair reads tables again, and applies the difference as today's change. It stands in for a running daemon
// meanwhile, so that the repair takes its place in the one stream.
func (o *Operator) Repair(ctx context.Context, tables []Verdict) error {
	bySource := map[string][]status.Table{}
	for _, verdict := range tables {
		if o.Config.HasSource(verdict.Server) {
			bySource[verdict.Server] = append(bySource[verdict.Server], verdict.Table)
		}
	}
	var errs []error
	for _, source := range slices.Sorted(maps.Keys(bySource)) {
		errs = append(errs, o.repair(ctx, bySource[source]))
	}
	return errors.Join(errs...)
}

// repair takes tables of one source.
func (o *Operator) repair(ctx context.Context, tables []status.Table) error {
	daemon := o.daemonFor(tables...)
	if err := daemon.Run(ctx); err != nil {
		return err
	}
	feeds := map[change.FeedID]capture.Doubt{}
	for _, table := range tables {
		stuck := table.State == change.Stopped && o.Config.Kafka != nil
		feeds[table.Name] = capture.Doubt{Stuck: stuck, Unloaded: stuck && table.Complete == ""}
		// If the topic cannot give its steps at all, the stream must begin again without them.
		daemon.Reseed = daemon.Reseed || stuck && strings.Contains(table.Reason, "--reseed")
	}
	return daemon.RunAfter(ctx, func(state change.State) (change.State, error) {
		return capture.Reread(o.configOf(&tables[0]), state, feeds, "a repair")
	})
}
