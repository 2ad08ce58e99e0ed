package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"cdcd/internal/buffer"
	"cdcd/internal/capture"
	"cdcd/internal/change"
	"cdcd/internal/config"
	"cdcd/internal/pipeline"
	"cdcd/internal/sink"
	"cdcd/internal/sink/admin"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
)

// What keep will delete of a history.
type (
	// Pruning is all of it.
	Pruning = admin.Pruning
	// Months is one part.
	Months = admin.Months
)

// Findings is the result of looking at one server. Problems keep the pipeline or a table from running.
type Findings struct {
	Part, Summary      string
	Problems, Warnings []error
	// Prunings says what keep will delete.
	Prunings []Pruning
}

func (f *Findings) add(err error) {
	if err != nil {
		f.Problems = append(f.Problems, err)
	}
}

// Check looks at every server as a run would, and changes nothing.
func (o *Operator) Check(ctx context.Context) []Findings {
	warehouse := Findings{Part: "sink"}
	var stored []storedBranch
	conn, err := o.connect(ctx)
	warehouse.add(err)
	if err == nil {
		defer conn.Close()
		stored = o.checkSink(ctx, conn, &warehouse)
	}
	sources := o.checkSources(ctx, stored)
	var all []Findings
	var selected selection
	for _, source := range sources {
		all, selected.tables = append(all, source.Findings), append(selected.tables, source.tables...)
		selected.now = cmp.Or(selected.now, source.now)
	}
	if conn != nil {
		o.checkTargets(ctx, conn, selected, &warehouse)
		o.checkShards(ctx, conn, sources, &warehouse)
		o.checkSettings(ctx, conn, selected, &warehouse)
		o.checkKeep(ctx, conn, selected, &warehouse)
	}
	all = append(all, warehouse)
	for _, source := range sources {
		if o.Config.Kafka != nil {
			all = append(all, checkKafka(ctx, buffer.InSlot(o.Config, source.slot)))
		}
	}
	return all
}

// storedBranch is capture's state of one source, as the sink has it.
type storedBranch struct {
	catalog.Source
	state change.State
}

// checkSink returns the branches that the sink has.
func (o *Operator) checkSink(ctx context.Context, conn *pg.Conn, found *Findings) (stored []storedBranch) {
	found.Summary = "PostgreSQL " + conn.Release()
	problems, err := sink.CheckDatabase(ctx, conn)
	found.Problems = problems
	found.add(err)
	if len(found.Problems) > 0 || catalog.Readable(ctx, conn.Autocommit()) != nil {
		return nil
	}
	sources, err := o.catalog().Sources(ctx, conn.Autocommit())
	found.add(err)
	for _, source := range sources {
		if source.Branch != "" {
			_, state, err := pipeline.JoinLanes(ctx, conn, o.Config.For(source.Name), source.Branch)
			found.add(err)
			stored = append(stored, storedBranch{source, state})
		}
	}
	return stored
}

// selection is the tables that the configuration selects, and the time at their source.
type selection struct {
	tables []capture.Surveyed
	now    time.Time
}

// histories returns one table for each history.
func (s selection) histories() []capture.Surveyed {
	seen := map[string]bool{}
	return filter(s.tables, func(table capture.Surveyed) bool {
		history := change.HistoryOf(table.Feed)
		first := !seen[history]
		seen[history] = true
		return first
	})
}

func (s selection) options() (all []change.Options) {
	for _, table := range s.histories() {
		all = append(all, table.Options)
	}
	return all
}

// checkTargets finds out whether the sink can take each history.
func (o *Operator) checkTargets(ctx context.Context, conn *pg.Conn, selected selection, found *Findings) {
	for _, table := range selected.histories() {
		found.add(sink.CheckTarget(ctx, conn, o.catalog(), table.Options))
		if table.Schema == nil {
			continue
		}
		if err := sink.CheckSlice(ctx, conn, table.Schema); err != nil {
			found.add(fmt.Errorf("%s: %w", table.Name, err))
		}
	}
}

// checkShards finds the new shards that would not fit their histories.
func (o *Operator) checkShards(ctx context.Context, conn *pg.Conn, sources []checkedSource, found *Findings) {
	byHistory := map[catalog.HistoryKey][]sink.NewShard{}
	for _, source := range sources {
		for _, table := range source.tables {
			if change.IsShard(table.Feed) && table.Schema != nil && !table.Loaded {
				key := o.catalog().Branch("").HistoryOf(table.Feed)
				name := config.Qualify(source.name, table.Name.String())
				byHistory[key] = append(byHistory[key], sink.NewShard{Name: name, Schema: table.Schema})
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(byHistory)) {
		misfits, err := sink.CheckShards(ctx, conn, key, byHistory[key])
		found.Problems = append(found.Problems, misfits...)
		found.add(err)
	}
}

func (o *Operator) checkSettings(ctx context.Context, conn *pg.Conn, selected selection, found *Findings) {
	histories := selected.options()
	found.add(sink.CheckLocks(ctx, conn, len(histories), len(selected.tables)-len(histories)))
	if sources := len(o.Config.Sources); sources > 1 {
		lanes := 1
		if o.Config.Kafka != nil {
			lanes = o.Config.Kafka.Partitions
		}
		found.add(sink.CheckConnections(ctx, conn, sources, lanes))
	}
	advice, err := sink.CheckPublications(ctx, conn, histories)
	found.Warnings = append(found.Warnings, advice...)
	found.add(err)
}

// checkKeep finds out what keep will delete.
func (o *Operator) checkKeep(ctx context.Context, conn *pg.Conn, selected selection, found *Findings) {
	pruned := filter(selected.options(), func(t change.Options) bool { return t.Keep > 0 && t.Mode != change.ModeCurrent })
	if len(pruned) == 0 {
		return
	}
	switch err := catalog.Readable(ctx, conn.Autocommit()); {
	case err == nil:
		found.Prunings, err = admin.PlanPruning(ctx, conn, o.catalog(), pruned, selected.now)
		found.add(err)
	case errors.Is(err, catalog.ErrNoHistory):
		for _, options := range pruned {
			found.Prunings = append(found.Prunings, Pruning{Options: options})
		}
	case errors.Is(err, catalog.ErrOldFormat):
		found.Warnings = append(found.Warnings, fmt.Errorf(`what "keep:" will delete is not known yet: %w`, err))
	}
}

func checkKafka(ctx context.Context, cfg *config.Config) Findings {
	name := cfg.Kafka.Topic
	found := Findings{Part: "kafka", Summary: "topic " + name + " will be created"}
	topic, err := buffer.Dial(cfg)
	if err != nil {
		found.add(err)
		return found
	}
	defer topic.Close()
	exists, _, err := topic.Describe(ctx)
	if err != nil || !exists {
		found.add(err)
		return found
	}
	found.Summary = fmt.Sprintf("topic %s, %d partitions", name, topic.Partitions)
	_, err = topic.Tail(ctx)
	found.add(err)
	found.Warnings = topic.Advice()
	return found
}
