package admin

import (
	"context"
	"time"

	"cdcd/internal/chain"
	"cdcd/internal/change"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
)

// Pruning is what the keep option will delete of one history.
type Pruning struct {
	// Options are as configured.
	Options change.Options
	// Stored is the keep that the history has had so far, and Shortened is set if the configured one is shorter.
	Stored    int
	Shortened bool
	// Due is what is too old already, and Next what goes after that. Either may be nil.
	Due, Next *Months
}

// Months is a run of monthly partitions.
type Months struct {
	// First and Last are written as YYYY-MM.
	First, Last string
	// Rows estimates their rows, by the daily tallies.
	Rows int64
	// KeptFrom is the first day that the history holds without them, and On the day on which the last gets too old.
	KeptFrom, On string
}

// PlanPruning says what keep will delete of each table that has the option. now is the source's time, if it is known.
func PlanPruning(
	ctx context.Context, conn *pg.Conn, pipeline catalog.Pipeline, tables []change.Options, now time.Time,
) (plans []Pruning, err error) {
	tx := conn.Begin(pg.RepeatableRead)
	byTable, err := loadedByTable(ctx, tx, pipeline)
	if err != nil {
		return nil, err
	}
	for _, options := range tables {
		plan := Pruning{Options: options}
		if entry := byTable[chain.TableName(options)]; entry != nil {
			if err := plan.fill(ctx, tx, entry, now); err != nil {
				return nil, err
			}
		}
		plans = append(plans, plan)
	}
	return plans, tx.Commit(ctx)
}

// loadedByTable returns a feed for each history that has been loaded, by the name of its table.
func loadedByTable(ctx context.Context, tx *pg.Tx, pipeline catalog.Pipeline) (map[string]*catalog.Entry, error) {
	sources, err := pipeline.Sources(ctx, tx)
	if err != nil {
		return nil, err
	}
	byTable := map[string]*catalog.Entry{}
	for _, source := range sources {
		entries, err := source.Branch.Entries(ctx, tx)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if entry.Layout.Loaded {
				byTable[chain.TableName(entry.Layout.Schema.Options)] = entry
			}
		}
	}
	return byTable, nil
}

// fill prunes a copy of the history as the daemon would.
func (p *Pruning) fill(ctx context.Context, tx *pg.Tx, entry *catalog.Entry, now time.Time) (err error) {
	p.Stored = entry.Layout.Schema.Options.Keep
	p.Shortened = p.Stored == 0 || p.Options.Keep < p.Stored
	history := entry.Layout.Clone()
	history.Schema = new(*history.Schema)
	history.Schema.Options.Keep = p.Options.Keep

	calendar := history.Calendar()
	complete := max(chain.ParseDay(entry.Feed.Complete), calendar.Complete(calendar.Period(now)))
	due := 0
	for trial := history.Clone(); ; trial.DropFirstMonth() {
		if _, expired := trial.ExpiredMonth(complete); !expired {
			break
		}
		due++
	}
	if p.Due, err = dropMonths(ctx, tx, &history, due); err != nil {
		return err
	}
	p.Next, err = dropMonths(ctx, tx, &history, min(1, len(history.Months)))
	return err
}

// dropMonths takes so many months out of a description of a history, and returns them.
func dropMonths(ctx context.Context, tx *pg.Tx, history *chain.History, count int) (*Months, error) {
	if count == 0 {
		return nil, nil
	}
	const month = len("2006-01")
	first, last := history.Months[0], history.Months[count-1]
	for range count {
		history.DropFirstMonth()
	}
	months := &Months{
		First: first[:month], Last: last[:month],
		KeptFrom: history.KeptFrom, On: addDays(history.KeptFrom, history.Schema.Options.Keep),
	}
	// A version is tallied on the day of the change that ends it, which a closed interval does not include.
	shift := 0
	if history.Schema.Options.Closed && history.Calendar().Dated() {
		shift = 1
	}
	ref := catalog.HistoryRef(history.ID)
	tally, err := ref.SumTallies(ctx, tx, addDays(first, shift), addDays(months.KeptFrom, shift))
	months.Rows = tally.Closed
	if history.Appends() {
		months.Rows = tally.Opened
	}
	return months, err
}
