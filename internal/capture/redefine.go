package capture

import (
	"slices"

	"cdcd/internal/binlog/schema"
	"cdcd/internal/capture/mysql"
)

// redefine brings the feeds in the stream to the catalog that a transaction's statements have left. before is the
// catalog that they found. With writesRows, the transaction goes on to write some.
func redefine(l *ledger, registry *registry, before *schema.Catalog, move *mysql.Move, writesRows bool) {
	catalog, outcomes := l.running.Catalog, move.Outcomes()
	registry.onStatements(before, outcomes)
	isRedefined := func(name schema.Name) bool { return outcomes[name].Redefined }

	for _, f := range l.store.all() {
		outcome, touched := outcomes[f.Source]
		if touched && before != catalog {
			l.retry(f) // the statement may have been the fix
			if f.parked && registry.redefined != nil {
				registry.redefined(f.Target)
			}
		}
		if f.Cursor != l.runningID || f.wantsSnapshot() || f.Skipped {
			continue
		}
		table := catalog.Tables[f.Source]
		switch {
		case table == nil && touched && f.projection != nil:
			l.truncate(f, nil)
		case table == nil:
		case f.stopped(): // it is new, and was stopped as it was made
			l.requestSnapshot(f, outcome.Reason)
		case !catalog.Understood(f.Source):
			l.requestSnapshot(f, move.Reason())
		case touched:
			f.expected = newExpectation(f, table, l.running.Position, outcome.Emptied && !writesRows)
			followStatement(l, f, table, outcome)
		}
		if f.state == streaming && slices.ContainsFunc(mysql.Family(catalog, f.Source), isRedefined) {
			l.markUnconfirmed(f)
		}
	}
	l.replan = true
}

// followStatement takes the cheap path where a statement has plainly left a table's values alone, or emptied it.
// Otherwise it orders a snapshot.
func followStatement(l *ledger, f *Feed, table *schema.Table, outcome mysql.Outcome) {
	next, err := l.store.projector(f).Project(table)
	switch {
	case err != nil: // the snapshot stops the feed, unless later DDL mends the cause
		l.requestSnapshot(f, outcome.Reason)
	case outcome.Emptied && !outcome.Unlogged:
		l.truncate(f, next)
	case f.Appends() && f.Loaded:
		if outcome.Unlogged || f.projection == nil || table.Lineage != f.projection.Table.Lineage {
			l.onUnloggedChange(f, outcome.Reason)
		}
		l.define(f, next)
	case outcome.Unlogged || f.projection == nil || !next.Continues(f.projection):
		l.requestSnapshot(f, outcome.Reason)
	default:
		l.define(f, next)
	}
}
