package ops

import (
	"context"
	"slices"
	"strings"

	"cdcd/internal/change"
	"cdcd/internal/config"
	"cdcd/internal/sink/admin"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
	"cdcd/internal/status"
)

// found is the tables that some names mean, in their pipeline.
type found struct {
	tables   []status.Table
	pipeline *status.Pipeline
}

// find looks names up. Without any it finds the tables of all the histories that are still configured.
func (o *Operator) find(ctx context.Context, conn *pg.Conn, names []string) (*found, error) {
	current, err := o.readStatus(ctx, conn)
	switch {
	case err != nil:
		return nil, err
	case len(current.Tables) == 0:
		return nil, catalog.ErrNoHistory
	case len(names) == 0:
		return &found{configuredTables(current.Tables), current}, nil
	}
	index, seen := newNameIndex(current.Tables), map[int]bool{}
	result := &found{pipeline: current}
	for _, name := range names {
		matches, err := index.match(name)
		if err != nil {
			return nil, err
		}
		for _, i := range matches {
			if !seen[i] {
				seen[i], result.tables = true, append(result.tables, current.Tables[i])
			}
		}
	}
	return result, nil
}

// configuredTables keeps a shard that has left the configuration, since its history is still the worse for that.
func configuredTables(tables []status.Table) []status.Table {
	merged := map[string]bool{}
	for _, t := range tables {
		if t.IsShard() && !t.Unconfigured {
			merged[change.HistoryOf(t.Name)] = true
		}
	}
	return filter(tables, func(t status.Table) bool {
		return !t.Unconfigured || t.IsShard() && merged[change.HistoryOf(t.Name)]
	})
}

// wholeHistories returns the names of the merged histories of which all the shards have been found.
func (f *found) wholeHistories() map[string]bool {
	missing := map[string]int{}
	for _, t := range f.pipeline.Tables {
		if t.IsShard() {
			missing[change.HistoryOf(t.Name)]++
		}
	}
	whole := map[string]bool{}
	for _, t := range f.tables {
		if history := change.HistoryOf(t.Name); t.IsShard() {
			missing[history]--
			whole[history] = missing[history] == 0
		}
	}
	return whole
}

// refuseSingleShards is for a command that works on whole histories.
func (f *found) refuseSingleShards(command string) error {
	whole := f.wholeHistories()
	for _, t := range f.tables {
		if history := change.HistoryOf(t.Name); t.IsShard() && !whole[history] {
			return config.Errorf("%s is one shard of %s, and %s takes a merged history whole; name that",
				t.Label(), history, command)
		}
	}
	return nil
}

// selectionOf groups tables by their branches.
func selectionOf(tables []status.Table) admin.Selection {
	selection := admin.Selection{}
	for _, t := range tables {
		selection[branchOf(&t)] = append(selection[branchOf(&t)], t.Name)
	}
	return selection
}

// findHistory is find for one name. Of a source table that is listed twice, it picks the one in history mode. If the
// name is that of one shard among several, it returns that too.
func (o *Operator) findHistory(
	ctx context.Context, conn *pg.Conn, name string,
) (table status.Table, shard string, err error) {
	f, err := o.find(ctx, conn, []string{name})
	if err != nil {
		return table, "", err
	}
	table = f.tables[max(0, slices.IndexFunc(f.tables, func(t status.Table) bool { return t.Mode == change.ModeHistory }))]
	history := change.HistoryOf(table.Name)
	if !table.IsShard() || f.wholeHistories()[history] {
		return table, "", nil
	}
	shards := filter(f.tables, func(t status.Table) bool { return change.HistoryOf(t.Name) == history })
	if len(shards) > 1 {
		return table, "", config.Errorf("%s is %d of the shards of %s; name one, as in %s, or the history",
			name, len(shards), history, table.Label())
	}
	return table, table.Shard, nil
}

// nameIndex finds tables by the names that they go by.
type nameIndex struct {
	tables []status.Table
	// exact has the names of histories, shards and source tables, and loose what people may write for the latter.
	exact, loose map[string][]int
}

func newNameIndex(tables []status.Table) nameIndex {
	x := nameIndex{tables, map[string][]int{}, map[string][]int{}}
	plain := map[string]string{}
	for i, t := range tables {
		history := change.HistoryOf(t.Name)
		if plain[history] == "" {
			plain[history] = config.PlainName(history)
		}
		exact := []string{t.Source, t.Label(), t.Shard, t.History, plain[history], config.Qualify(t.Server, t.Name)}
		for _, name := range slices.Compact(slices.Sorted(slices.Values(exact))) {
			x.exact[name] = append(x.exact[name], i)
		}
		folded := strings.ToLower(t.Source)
		x.loose[folded] = append(x.loose[folded], i)
		for _, rest, more := strings.Cut(t.Source, "."); more; _, rest, more = strings.Cut(rest, ".") {
			x.loose["."+rest] = append(x.loose["."+rest], i)
		}
	}
	delete(x.exact, "")
	return x
}

// match returns the tables that a name means: as a history, as database.table with or without its source, or as a table
// alone. They are those of one source table, or of one history.
func (x nameIndex) match(name string) ([]int, error) {
	plain := config.PlainName(name)
	var matches []int
	for _, list := range [][]int{x.exact[name], x.exact[plain], x.loose[strings.ToLower(plain)], x.loose["."+plain]} {
		if matches == nil {
			matches = list
		}
	}
	if matches == nil {
		return nil, config.Errorf("%s is not one table of this pipeline; cdcd status lists them, as database.table", name)
	}
	labels, histories := map[string]bool{}, map[string]bool{}
	for _, i := range matches {
		labels[x.tables[i].Label()], histories[change.HistoryOf(x.tables[i].Name)] = true, true
	}
	if len(labels) > 1 && len(histories) > 1 {
		return nil, config.Errorf("%s is not one table of this pipeline, but several, such as %s; name one, or its history",
			name, x.tables[matches[0]].Label())
	}
	return matches, nil
}

func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
