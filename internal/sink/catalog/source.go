package catalog

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"cdcd/internal/chain/quote"
	"cdcd/internal/config"
	"cdcd/internal/sink/pg"
)

// Source is one that a pipeline has, or had.
type Source struct {
	Name string
	// Branch is empty until the source has been reached.
	Branch     Branch
	Lanes      int
	Configured bool
	// Merges holds one for each target of the merged entries that take tables from it.
	Merges map[string]Merge
}

// Merge says that a source may have shards of some histories. None of their days completes until it has said which.
type Merge struct {
	// Like matches their plain names.
	Like string `json:"like"`
	// Since is the day through which they were complete when the source was added to them, if any.
	Since string `json:"since,omitempty"`
}

// Sources lists the pipeline's.
func (p Pipeline) Sources(ctx context.Context, tx *pg.Tx) ([]Source, error) {
	return pg.Query[Source](ctx, tx, `SELECT name, coalesce(branch, ''), lanes, configured, merges FROM cdcd.source
		WHERE pipeline = $1 ORDER BY name COLLATE "C"`, p)
}

// Register brings the pipeline's sources in line with a configuration, in which this branch has the named source and
// some number of lanes. Any branch may be the first to write a merged history, so each enters the others too.
func (b Branch) Register(ctx context.Context, conn *pg.Conn, cfg *config.Config, name string, lanes int) error {
	pipeline := b.Pipeline()
	stored, err := pipeline.Sources(ctx, conn.Autocommit())
	if err != nil || reflect.DeepEqual(stored, b.wantedSources(stored, cfg, name, lanes, nil)) {
		return err
	}
	tx := conn.Begin(pg.ReadCommitted)
	tx.Queue(pg.SourcesLock.Take())
	if stored, err = pipeline.Sources(ctx, tx); err != nil {
		return err
	}
	listed, err := pipeline.listedDays(ctx, tx)
	if err != nil {
		return err
	}
	tx.Defer("DELETE FROM cdcd.source WHERE pipeline = " + pipeline.literal())
	for _, s := range b.wantedSources(stored, cfg, name, lanes, listed) {
		tx.Defer(fmt.Sprintf("INSERT INTO cdcd.source VALUES (%s, %s, %s, %d, %t, %s)", pipeline.literal(),
			quote.Text(s.Name), quote.TextOrNull(string(s.Branch)), s.Lanes, s.Configured, jsonLiteral(s.Merges)))
	}
	return tx.Commit(ctx)
}

// wantedSources returns the rows that Register leaves, in order. listed is a result of listedDays.
func (b Branch) wantedSources(
	stored []Source, cfg *config.Config, own string, lanes int, listed map[string]string,
) []Source {
	byName := map[string]Source{}
	for _, s := range stored {
		if s.Branch != b && s.Branch != "" || cfg.HasSource(s.Name) || s.Name == own {
			byName[s.Name] = s
		}
	}
	for _, name := range cfg.SourceNames() {
		s := Source{Name: name, Branch: byName[name].Branch, Lanes: max(1, byName[name].Lanes), Merges: map[string]Merge{}}
		if name == own {
			s.Branch, s.Lanes = b, lanes
		} else if s.Branch == b {
			s.Branch = ""
		}
		for target, sources := range cfg.Merges {
			if !slices.Contains(sources, name) {
				continue
			}
			merge, known := byName[name].Merges[target]
			if !known {
				merge = Merge{Like: config.LikePattern(target), Since: listed[target]}
			}
			s.Merges[target] = merge
		}
		byName[name] = s
	}
	var wanted []Source
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		s := byName[name]
		s.Configured = cfg.HasSource(name)
		wanted = append(wanted, s)
	}
	return wanted
}

// listedDays returns, for each merged target, the latest day through which any source has listed its shards.
func (p Pipeline) listedDays(ctx context.Context, tx *pg.Tx) (map[string]string, error) {
	rows, err := pg.Query[struct{ Target, Day string }](ctx, tx, `SELECT key, max(value)
		FROM cdcd.lane, jsonb_each_text(listed) WHERE split_part(branch, '/', 1) = $1 GROUP BY key`, p)
	days := map[string]string{}
	for _, row := range rows {
		days[row.Target] = row.Day
	}
	return days, err
}
