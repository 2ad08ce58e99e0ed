package mysql

import (
	"context"
	"errors"
	"slices"

	"cdcd/internal/binlog"
	"cdcd/internal/binlog/rowimage"
	"cdcd/internal/binlog/schema"
	"cdcd/internal/capture/cascade"
	"cdcd/internal/capture/projection"
	"cdcd/internal/chain/collapse"
	"cdcd/internal/change"
	"cdcd/internal/config"
)

// undoScanner follows one table from a cursor towards the present, through renames and harmless DDL. It gives the
// rows that changes replaced, and finds the obstacles that keep present rows from being taken back.
type undoScanner struct {
	source *Source
	at     *Cursor
	// projection is the table where the scan began; nil if it cannot be followed there.
	projection *projection.Projection
	// table is the same table at the cursor.
	table *schema.Table
	// emit receives each key's row from before a change.
	emit func(collapse.Change) error
	// definitionsOnly is set to ignore rows, and refusesWrites to take any change of a row for an obstacle.
	definitionsOnly, refusesWrites bool
	// wantsMended is as in SnapshotRequest.
	wantsMended bool

	cache decoderCache
	// net and worst belong to the transaction being scanned.
	net   NetRows
	worst *obstacle
}

// obstacle is a change that has no full before-image.
type obstacle struct {
	reason string
	// repeatable is set if playing it forward gives the right row whether or not the snapshot has seen it.
	repeatable bool
	// fromDDL is set if it came from DDL, emptied if that left no rows, and created if it made the table.
	fromDDL, emptied, created bool
}

func newUndoScanner(source *Source, from *Cursor, projector projection.Projector) *undoScanner {
	name := projector.Rules.Source
	u := &undoScanner{
		source: source,
		at:     from.Clone(),
		table:  from.Catalog.Tables[name],
		emit:   func(collapse.Change) error { return nil },
		cache:  decoderCache{server: source.server},
	}
	if from.Catalog.Understood(name) {
		u.projection, _ = projector.Project(u.table) // the caller reports the error, unless later DDL mends it
	}
	if u.projection != nil && projector.Rules.Appends() {
		u.refusesWrites = u.projection.Schema.Key == nil || u.projection.Schema.Unenforced
	}
	return u
}

// pass moves the scanner past a transaction, and returns its worst obstacle or nil.
func (u *undoScanner) pass(ctx context.Context, t *Transaction) (*obstacle, error) {
	before := u.at.Catalog
	move, err := u.source.advance(ctx, u.at, t)
	if err != nil {
		return nil, err
	}
	if move.HasStatements() {
		if found := u.passStatements(t, &move, before); found != nil {
			return found, nil
		}
	}
	concerned := slices.ContainsFunc(t.Tables, func(m *binlog.TableMap) bool {
		return m.Name == u.table.Name || u.at.Catalog.Children(m.Name) != nil
	})
	if u.projection == nil || u.definitionsOnly || !concerned {
		return nil, nil
	}

	u.net, u.worst = NetRows{}, nil
	if err := t.EachRows(ctx, func(rows *Rows) error { return u.passRows(ctx, t, rows) }); err != nil {
		return nil, err
	}
	if t.Large() && u.net.Tangled() {
		u.found(TangledReason, false)
	}
	return u.worst, u.undoNet()
}

func (u *undoScanner) passStatements(t *Transaction, move *Move, before *schema.Catalog) *obstacle {
	outcomes := move.Outcomes()
	outcome := outcomes[u.table.Name]
	redefined := before != u.at.Catalog && slices.ContainsFunc(Family(before, u.table.Name), func(name schema.Name) bool {
		_, touched := outcomes[name]
		return touched
	})
	now := u.at.Catalog.Lineage(u.table.Lineage)
	rowsLost := now == nil || outcome.Emptied || outcome.Unlogged && (redefined || !u.definitionsOnly)
	if rowsLost || redefined && !u.fits(now) {
		return &obstacle{
			reason:  move.Reason(),
			fromDDL: redefined || outcome.Emptied,
			emptied: outcome.Emptied && !outcome.Unlogged && len(t.Tables) == 0,
			created: outcome.Created,
		}
	}
	u.table = now
	return nil
}

// fits reports whether a later definition still has the projection's columns with the same types, and its key
// unique and spelt the same.
func (u *undoScanner) fits(later *schema.Table) bool {
	if u.projection == nil || !u.at.Catalog.Understood(later.Name) {
		return false
	}
	if u.wantsMended && u.mayMend(later) {
		return false
	}
	key := u.projection.KeyIDs()
	if !u.projection.Schema.Unenforced && !later.Unique(key) {
		return false
	}
	for _, column := range u.projection.Schema.Columns {
		i := later.Index(column.ID)
		if i < 0 || later.Columns[i].Target() != column.Type {
			return false
		}
		if column.Type == change.Numeric && later.Columns[i].Scale != column.Scale && slices.Contains(key, column.ID) {
			return false
		}
	}
	return true
}

// mayMend reports whether a later definition has another key, or a column that the where option has lacked.
func (u *undoScanner) mayMend(later *schema.Table) bool {
	has := func(word string) bool {
		return slices.ContainsFunc(u.projection.Schema.Columns, func(c change.Column) bool {
			return config.HasColumn(append([]string{c.Name}, c.Aliases...), word)
		})
	}
	gains := func(word string) bool { return later.Find(word) >= 0 && !has(word) }
	return !slices.Equal(u.table.Key(), later.Key()) ||
		slices.ContainsFunc(u.projection.Schema.Options.WhereWords(), gains)
}

func (u *undoScanner) found(reason string, repeatable bool) {
	if u.worst == nil || u.worst.repeatable {
		u.worst = &obstacle{reason: reason, repeatable: repeatable}
	}
}

func (u *undoScanner) passRows(ctx context.Context, t *Transaction, rows *Rows) error {
	if rows.Table.Name == u.table.Name {
		err := u.undoRows(ctx, rows)
		if IsMismatch(err) {
			u.at.Forget(u.table.Name)
		}
		if IsIncomplete(err) {
			u.found(err.Error(), false)
		} else if err != nil {
			return err
		}
	}
	if t.Large() {
		if err := u.undoNet(); err != nil {
			return err
		}
	}
	return u.cache.firings(ctx, u.at.Catalog, rows, u.passFiring)
}

func (u *undoScanner) undoRows(ctx context.Context, rows *Rows) error {
	reader, err := u.cache.reader(ctx, rows, u.table, u.projection)
	if err != nil {
		return err
	}
	if u.refusesWrites {
		u.found("a write during the read", false)
		return nil
	}
	return reader.decoder.Each(&rows.Event, func(before, after *rowimage.Image) error {
		if reader.schema.KeepsEvents() {
			return u.net.add(reader, before, after)
		}
		err := reader.undo(before, after, u.emit)
		if errors.Is(err, errPartial) {
			u.found(rowimage.ErrAbsent.Error(), true)
			return nil
		}
		return err
	})
}

func (u *undoScanner) passFiring(firing Firing) {
	hop, catalog := firing.Hop, u.at.Catalog
	reaches := func(h cascade.Hop) bool { return h.Child.Name == u.table.Name }
	indirect := slices.ContainsFunc(hop.Downstream(catalog), reaches)
	if !indirect && !reaches(hop) {
		return
	}
	// Only a last hop can be repeated: rows that the snapshot has missed could not pass it on to their children.
	isLast := !indirect && hop.Next(catalog) == nil
	repeatable := isLast && hop.ParentDeleted && firing.Match != nil &&
		!u.projection.Schema.Unenforced && hop.MatchColumns(u.projection, catalog) != nil
	u.found(firing.Reason(), repeatable)
}

// undoNet hands on the net changes so far of a table without an enforced key. Each row is its own key.
func (u *undoScanner) undoNet() error {
	for _, row := range u.net.Take() {
		undone := collapse.Change{Op: change.OpDelete, Key: row.Image, Image: row.Image, Encoder: row.Encoder}
		if row.Op == change.OpDelete {
			undone.Op = change.OpUpsert
		}
		if err := u.emit(undone); err != nil {
			return err
		}
	}
	return nil
}
