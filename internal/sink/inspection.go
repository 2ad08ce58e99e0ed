package sink

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"cdcd/internal/chain"
	"cdcd/internal/change"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
)

// maxProbedRows is how many rows show that a history has not been emptied. Every start reads that many of
// every table.
const maxProbedRows = 100

// store is a table that holds rows: a history's partition, or a table in current mode.
type store struct {
	name string
	// month is empty for the present rows.
	month string
}

func storesOf(history *chain.History) (stores []store) {
	if !history.Appends() {
		stores = append(stores, store{name: history.OpenTable()})
	}
	for _, month := range history.Months {
		stores = append(stores, store{history.MonthTable(month), month})
	}
	return stores
}

// soundness is what the inspections of a table have found, and what they have yet to do.
type soundness struct {
	// damage says what the last one found missing, and storedDamaged is what the catalog says of that.
	damage        string
	storedDamaged bool
	// uninspected asks for one before the commit, and untidy for a look at what has expired.
	uninspected, untidy bool
	// probed is set once one has found the rows there, until the next is to look again.
	probed bool
}

// inspection is a look at one table.
type inspection struct {
	table *Table
	// brief is set if the transaction will soon end, so that it may claim a merged table for what is not urgent.
	brief bool
}

// run goes by what PostgreSQL says of the whole history, and of each of its stores. With probe, it also looks for the
// rows.
func (in inspection) run(
	ctx context.Context, tx *pg.Tx, whole catalog.Relation, stores []catalog.Relation, probe bool,
) error {
	t := in.table
	// A store without a grant stops the feed at its next write. Counting its rows would fail the whole lane.
	if slices.ContainsFunc(stores, func(r catalog.Relation) bool { return r.Exists && !r.Readable }) {
		return in.followRowSecurity(ctx, tx, whole.RowSecurity)
	}
	damage, err := in.examine(ctx, tx, whole, stores, probe)
	if err != nil {
		return err
	}
	if damage != "" && t.sharing != nil {
		// Other appliers may have been at work meanwhile, so it takes a second look with all of them locked out.
		if damage, err = in.examineAlone(ctx, tx, whole.Exists, probe); err != nil {
			return err
		}
	}
	t.damage = damage
	if damaged := damage != ""; damaged != t.storedDamaged {
		t.storedDamaged = damaged
		t.Ref().SetDamaged(tx, damaged)
	}
	t.Save(tx)
	return nil
}

func (in inspection) examine(
	ctx context.Context, tx *pg.Tx, whole catalog.Relation, stores []catalog.Relation, probe bool,
) (damage string, err error) {
	if !whole.Exists {
		return "its history " + change.HistoryOf(in.table.name) + " has been dropped or renamed" + restoreHistory, nil
	}
	damage, err = in.findDamage(ctx, tx, stores)
	if err == nil {
		err = in.followRowSecurity(ctx, tx, whole.RowSecurity)
	}
	if err == nil && damage == "" {
		err = in.identifyRows(ctx, tx, append([]catalog.Relation{whole}, stores...))
	}
	if err == nil && damage == "" && probe {
		return in.probe(ctx, tx)
	}
	return damage, err
}

func (in inspection) examineAlone(ctx context.Context, tx *pg.Tx, exists, probe bool) (damage string, err error) {
	t := in.table
	if exists {
		lockOf(t).lockOutWriters(tx)
	}
	if err := t.refresh(ctx, tx); err != nil || !t.history.Loaded {
		return "", err
	}
	relations, err := relationsOf(ctx, tx, []*Table{t})
	if err != nil {
		return "", err
	}
	return in.examine(ctx, tx, relations[0][0], relations[0][1:], probe)
}

// relationsOf looks up each of some tables, and then its stores.
func relationsOf(ctx context.Context, tx *pg.Tx, tables []*Table) (found [][]catalog.Relation, err error) {
	var names []string
	var histories, counts []int
	for _, t := range tables {
		stores := append([]store{{name: chain.TableName(t.history.Schema.Options)}}, storesOf(&t.history)...)
		for _, s := range stores {
			names, histories = append(names, s.name), append(histories, t.history.ID)
		}
		counts = append(counts, len(stores))
	}
	relations, err := catalog.Relations(ctx, tx, names, histories)
	if err != nil {
		return nil, fmt.Errorf("sink: %w", err)
	}
	for _, count := range counts {
		found, relations = append(found, relations[:count]), relations[count:]
	}
	return found, nil
}

// mayEdit reports whether the inspection can store what it has found. If not, the next finds it again.
func (in inspection) mayEdit(ctx context.Context, tx *pg.Tx) (bool, error) {
	if in.table.sharing != nil && !in.brief {
		return in.table.sharing.claimed == tx, nil
	}
	return in.table.claimIfFree(ctx, tx)
}

// findDamage says what is wrong with the table's stores. If nothing is, it remembers their files.
func (in inspection) findDamage(ctx context.Context, tx *pg.Tx, found []catalog.Relation) (damage string, err error) {
	t := in.table
	partitioned := t.history.Mode() != change.ModeCurrent
	files := map[string]uint32{}
	for i, s := range storesOf(&t.history) {
		files[s.name] = found[i].File
		switch {
		case !found[i].Exists:
			damage = "its partition " + s.name + " has been dropped" + restoreHistory
		case !found[i].Attached && partitioned:
			damage = "its partition " + s.name + " has been detached" + restoreHistory
		case found[i].File != t.history.Files[s.name]:
			truncated, err := in.wasTruncated(ctx, tx, s)
			if err != nil {
				return "", err
			}
			if truncated {
				damage = "its history has lost most rows of " + s.name + ", as by TRUNCATE" + restoreHistory
			}
		}
	}
	if damage != "" || maps.Equal(files, t.history.Files) {
		return damage, nil
	}
	allowed, err := in.mayEdit(ctx, tx)
	if allowed {
		t.Edit().Files = files
	}
	return "", err
}

// wasTruncated reports whether a store with a new file has under half the rows that the tallies give it.
// VACUUM FULL and a restore make new files too, and users may delete a few rows by hand.
func (in inspection) wasTruncated(ctx context.Context, tx *pg.Tx, s store) (bool, error) {
	expected, err := in.talliedRows(ctx, tx, s)
	if err != nil {
		return false, err
	}
	enough := (expected + 1) / 2
	if in.table.history.Files[s.name] == 0 { // cdcd has just made the file, or has not seen it before
		enough = min(enough, 100)
	}
	if enough <= 0 {
		return false, nil
	}
	found, err := tx.Exec(ctx, fmt.Sprintf("SELECT count(*) FROM (SELECT FROM %s LIMIT %d) rows", s.name, enough))
	return err == nil && found.Int(0) < enough, err
}

// probe says what is wrong if under half of the present rows are left, or in append mode of all changes. Closed
// versions do not count, since erasing one key's chain may well empty a month.
func (in inspection) probe(ctx context.Context, tx *pg.Tx) (damage string, err error) {
	t := in.table
	stores := storesOf(&t.history)
	var expected int64
	if t.history.Appends() {
		var tally catalog.Tally
		tally, err = t.Ref().SumTallies(ctx, tx, t.history.KeptFrom, "")
		expected = tally.Opened
	} else {
		stores = stores[:1]
		expected, err = in.talliedRows(ctx, tx, stores[0])
	}
	if err != nil {
		return "", err
	}
	sought := min((expected+1)/2, maxProbedRows)
	for _, s := range stores {
		if sought <= 0 {
			break
		}
		// Rolling back lets go of the locks, of which thousands of tables would take more than the server has.
		tx.Queue("SAVEPOINT probe")
		found, err := tx.Exec(ctx, fmt.Sprintf("SELECT count(*) FROM (SELECT FROM %s LIMIT %d) rows", s.name, sought))
		if err != nil {
			return "", err
		}
		if err := tx.Run(ctx, "ROLLBACK TO SAVEPOINT probe", "RELEASE SAVEPOINT probe"); err != nil {
			return "", err
		}
		sought -= found.Int(0)
	}
	if sought > 0 {
		return "its history has lost most of its rows, as by DELETE" + restoreHistory, nil
	}
	t.probed = true
	return "", nil
}

// writeOff follows a snapshot that has left the table with some number of present rows. Any more that the tallies
// give it were deleted by hand, and must not count as missing when the table has shrunk.
func (t *Table) writeOff(ctx context.Context, tx *pg.Tx, present int64) error {
	t.Save(tx)
	tally, err := t.Ref().SumTallies(ctx, tx, "", "")
	if err != nil {
		return err
	}
	t.Edit().WrittenOff = max(0, tally.Opened-tally.Closed-present)
	return nil
}

// talliedRows returns the least number of rows that the tallies give a store.
func (in inspection) talliedRows(ctx context.Context, tx *pg.Tx, s store) (int64, error) {
	t := in.table
	if s.month == "" {
		tally, err := t.Ref().SumTallies(ctx, tx, "", "")
		return tally.Opened - tally.Closed - t.history.WrittenOff, err
	}
	first := chain.ParseDay(s.month).Time()
	next := first.AddDate(0, 1, 0)
	if t.history.Schema.Options.Closed { // a version that the first of a month closes may lie in the month before
		first = first.AddDate(0, 0, 1)
	}
	tally, err := t.Ref().SumTallies(ctx, tx, first.Format(time.DateOnly), next.Format(time.DateOnly))
	if t.history.Appends() {
		return tally.Opened, err
	}
	return tally.Closed, err
}

// identifyRows gives a replica identity to the tables that an earlier release has made, once a publication needs one.
func (in inspection) identifyRows(ctx context.Context, tx *pg.Tx, found []catalog.Relation) error {
	t := in.table
	if !slices.ContainsFunc(found, func(r catalog.Relation) bool { return r.Unidentified }) {
		return nil
	}
	if err := lockOf(t).lockOutReaders(ctx, tx, 0); err != nil {
		return err
	}
	tx.Queue(chain.IdentifyRows(t.Terms().Table))
	for _, s := range storesOf(&t.history) {
		tx.Queue(chain.IdentifyRows(s.name))
	}
	return tx.Run(ctx)
}

// followRowSecurity makes the views obey the history's row-level security if it has any, and otherwise run with
// their owner's rights. If a reader is in the way, the next inspection tries again.
func (in inspection) followRowSecurity(ctx context.Context, tx *pg.Tx, enabled bool) error {
	t := in.table
	if !t.history.Versioned() || enabled == t.history.Invoker {
		return nil
	}
	if allowed, err := in.mayEdit(ctx, tx); !allowed {
		return err
	}
	queries, err := catalog.Queries(ctx, tx, t.Terms())
	if err != nil {
		return err
	}
	refusal, err := tx.TryWithin(ctx, laneLockWait, queries.Views(enabled))
	if refusal == nil && err == nil {
		t.Edit().Invoker = enabled
	}
	return err
}
