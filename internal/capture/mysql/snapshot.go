package mysql

import (
	"cmp"
	"context"
	"errors"
	"time"

	"cdcd/internal/binlog"
	"cdcd/internal/binlog/schema"
	"cdcd/internal/capture/cascade"
	"cdcd/internal/capture/projection"
	"cdcd/internal/chain/collapse"
	"cdcd/internal/change"
	"cdcd/internal/poll"
)

// Reading a table as of a position.
//
// Invariant: the rows of a snapshot, with its undo rows laid over them, are the table exactly as it was at the
// resulting cursor. So the stream can go on from there, and no change is missed or applied twice.
//
// Order:
//  1. Plan. Scan the binlog from the cursor to its end. A change without a full before-image cannot be undone: it
//     is an obstacle, and the cursor moves past it. The caller records the days passed over as a gap.
//  2. Confirm. A definition that was predicted from DDL is compared with the server's, and learned anew if wrong.
//  3. Read the table as it is now, in short statements, which hold no lock and keep no old row versions alive.
//  4. Undo. Scan from the cursor to the new end of the binlog. A key's first before-image is its row at the cursor,
//     and a key whose first change is an insert had none. A key without changes was read right whenever it was.
//
// If an obstacle arrives during 3, the attempt is spoiled. The next one reads in one consistent view of the server,
// so that only DDL can spoil it. Append mode does so from the start. The exception is an obstacle that gives the
// right row when the stream repeats it. That is let pass, and the invariant then holds from ExactFrom on.

// Progress says how far a snapshot has come, so that it can go on after a restart. It is stored.
type Progress struct {
	// Planned is where the binlog ended when rows began to be read; nil if they must be read from the beginning.
	Planned *Position `json:"Planned,omitempty"`
	// After is the last key read, in the order that Order describes.
	After binlog.Bound `json:"After,omitempty"`
	Order string       `json:"Order,omitempty"`
	// Digest is that of the projection in which rows were read.
	Digest   string `json:"Shape,omitempty"`
	Rows     int64  `json:"Rows"`
	Estimate int64  `json:"Estimate"`
	// Began is in Unix seconds.
	Began int64 `json:"Began"`
	// Plain holds the IDs of the text columns in which every value so far is plain.
	Plain []int `json:"Plain,omitempty"`
}

// SnapshotRequest asks for a table as of a cursor.
type SnapshotRequest struct {
	Projector projection.Projector
	At        *Cursor
	Progress  Progress
	// Reason is the cause of the snapshot, for messages.
	Reason string
	// DefinitionOnly is set if no rows are wanted.
	DefinitionOnly bool
	// WantsMended is for a shard that may not have fitted its history. DDL that could have mended that is an obstacle.
	WantsMended bool
	// Emit receives each step, with the cursor that it is as of and the progress that it completes.
	Emit func(step change.Step, at *Cursor, progress Progress) error
}

// SnapshotResult says what a snapshot came to.
type SnapshotResult struct {
	// At is the cursor that it is as of.
	At       *Cursor
	Progress Progress
	// Projection is nil if the table does not exist there.
	Projection *projection.Projection
	// Empty is set if the table is known to have no rows there, and nothing was read.
	Empty bool
	// Skipped is set if At has moved past obstacles. Obstacle describes the last one.
	Skipped  bool
	Obstacle string
	// Created is set if the only obstacle was the table's creation.
	Created bool
	// ExactFrom is set if a change without a before-image raced with the read, and can be repeated. The table is
	// exact once the stream has passed this cursor.
	ExactFrom *Cursor
	// Undone is set if any row had changed since At.
	Undone bool
	// Mispredicted is set if the server has shown the table's definition to be wrong.
	Mispredicted bool
}

// ErrSpoiled says that a table cannot be taken back to the cursor.
var ErrSpoiled = errors.New("the table changed during the read in a way that the binlog cannot undo")

// ErrLocked says that another session has kept a table from being read for some seconds. The Progress that was
// emitted last is good for another try.
var ErrLocked = errors.New("another session has locked the table at the source; SHOW PROCESSLIST there shows which")

// maxMissing is how often a table or column may be missing before DDL that is under way no longer explains it.
const maxMissing = 20

// maxAttempts is reached only if obstacles never pause for a few round trips.
const maxAttempts = 300

// maxUndoBytes bounds the undo rows of one step.
const maxUndoBytes = 6 << 20

// Snapshot reads a table as of a cursor or, if obstacles lie ahead of that, as of the last one. If the table must
// stop, the error is a projection.Unfollowable, and if it must wait, ErrLocked. Any other concerns the whole source.
func (s *Source) Snapshot(ctx context.Context, request SnapshotRequest) (SnapshotResult, error) {
	r := newSnapshotter(s, request)
	release := s.KeepBinlog(request.At)
	err := r.explain(ctx, r.readUntilUnspoiled(ctx))
	release(err == nil)
	return r.result, err
}

func (r *snapshotter) readUntilUnspoiled(ctx context.Context) (err error) {
	appendsRows := r.request.Projector.Rules.Appends() && !r.request.DefinitionOnly
	pauses := poll.NewBackoff(time.Millisecond, 100*time.Millisecond)
	missing := 0
	for attempt := range maxAttempts {
		at := r.result.At
		if err = r.attempt(ctx, attempt > 0 || appendsRows); !isSpoiled(err) {
			return err
		}
		r.result.Progress.Planned = nil
		if binlog.IsMissing(err) && r.result.At == at {
			missing++
		}
		if missing == maxMissing { // no DDL in the binlog accounts for it, so the definition is wrong or the table lost
			r.result.Mispredicted = true
			return err
		}
		if err := pauses.Wait(ctx); err != nil {
			return err
		}
	}
	return projection.Unfollowablef("%v, %d times; pause the writes that do so (%s) until it has been read",
		ErrSpoiled, maxAttempts, cmp.Or(r.result.Obstacle, r.request.Reason))
}

// SnapshotInPlace reads a table as of a cursor that stays where it is, for a comparison. Only DDL is an obstacle
// then, and gives ErrSpoiled. Any other leaves some rows in doubt, and sets ExactFrom.
func (s *Source) SnapshotInPlace(ctx context.Context, request SnapshotRequest) (SnapshotResult, error) {
	r := newSnapshotter(s, request)
	release := s.KeepBinlog(request.At)
	defer release(true) // nothing goes on from it
	err := r.readInPlace(ctx)
	if isSpoiled(err) {
		return r.result, ErrSpoiled
	}
	return r.result, r.explain(ctx, err)
}

func isSpoiled(err error) bool { return errors.Is(err, ErrSpoiled) || binlog.IsMissing(err) }

// snapshotter takes one snapshot.
type snapshotter struct {
	source  *Source
	server  *binlog.Server
	request SnapshotRequest
	name    schema.Name
	result  SnapshotResult
	// labelled is the definition whose labels have been looked for.
	labelled *schema.Table
}

func newSnapshotter(source *Source, request SnapshotRequest) *snapshotter {
	return &snapshotter{
		source:  source,
		server:  source.server,
		request: request,
		name:    request.Projector.Rules.Source,
		result:  SnapshotResult{At: request.At.Clone(), Progress: request.Progress},
	}
}

func (r *snapshotter) newScanner() *undoScanner {
	scanner := newUndoScanner(r.source, r.result.At, r.request.Projector)
	scanner.wantsMended = r.request.WantsMended
	return scanner
}

func (r *snapshotter) wantsRows() bool {
	return r.result.Projection != nil && !r.result.Empty && !r.request.DefinitionOnly
}

// attempt reads in short statements or, with isolate, in one consistent view of the server.
func (r *snapshotter) attempt(ctx context.Context, isolate bool) error {
	if !isolate {
		head, err := r.server.Head(ctx)
		if err != nil {
			return err
		}
		return r.attemptUpTo(ctx, head, nil)
	}
	view, err := r.server.OpenView(ctx)
	if err != nil {
		return err
	}
	defer view.Close()
	return r.attemptUpTo(ctx, view.Until, view)
}

func (r *snapshotter) attemptUpTo(ctx context.Context, head Position, view *binlog.ConsistentView) error {
	planned, err := r.planConfirmed(ctx, head)
	if err != nil || !r.wantsRows() {
		return err
	}
	var size binlog.Size
	// There may be thousands of shards, so one is only asked for its size once its read shows it to be large.
	if view != nil || !r.result.Projection.Schema.Options.Merged() {
		if size, err = r.server.Size(ctx, planned.table.Name); err != nil {
			return err
		}
	}
	if !size.Isolated { // its storage engine has no consistent views
		view = nil
	}
	switch at := r.result.At.Position; {
	case view == nil && !r.server.ShowsVisible(head, at):
		err = r.server.AwaitVisible(ctx, at)
	case view != nil && !view.From.Covers(at):
		err = ErrSpoiled
	}
	if err != nil {
		return err
	}
	if err := r.read(ctx, planned, size.Rows, view); err != nil {
		return err
	}
	if view != nil { // its transaction would hold back DDL on the table
		view.Close()
	}
	return r.undo(ctx, view, func(o *obstacle) bool { return o.repeatable })
}

func (r *snapshotter) emit(step change.Step) error {
	return r.request.Emit(step, r.result.At.Clone(), r.result.Progress)
}

// read emits the table's present rows. It goes on from the stored progress if it can.
func (r *snapshotter) read(
	ctx context.Context, planned *undoScanner, estimate int64, view *binlog.ConsistentView,
) error {
	p, progress := r.result.Projection, &r.result.Progress
	resumable := view == nil && progress.Planned != nil && progress.After != nil &&
		progress.Order == planned.table.Order() && progress.Digest == p.Digest()
	if !resumable {
		*progress = Progress{
			Planned:  &planned.at.Position,
			Order:    planned.table.Order(),
			Digest:   p.Digest(),
			Estimate: estimate,
			Began:    time.Now().Unix(),
			Plain:    cascade.TextColumns(p),
		}
		begin := change.Step{Kind: change.KindSnapshotBegin, Schema: p.Schema, WholeRows: p.Schema.KeepsEvents()}
		if err := r.emit(begin); err != nil {
			return err
		}
	}
	request := binlog.ReadRequest{Table: planned.table, Columns: p.IDs, After: progress.After, View: view}
	request.MayBeSmall = p.Schema.Options.Merged()
	if !planned.refusesWrites {
		request.Key = p.Schema.Key
	}
	pieces := 0
	return r.server.Read(ctx, request, func(piece binlog.Chunk) error {
		if pieces++; pieces == 2 && progress.Estimate == 0 {
			size, _ := r.server.Size(ctx, planned.table.Name) // it only serves to show the progress
			progress.Estimate = size.Rows
		}
		progress.After = piece.Last
		progress.Rows += int64(piece.Count)
		progress.Plain = cascade.StillPlain(p, progress.Plain, piece.Rows)
		return r.emit(change.Step{Kind: change.KindSnapshotRows, Rows: piece.Rows})
	})
}

// undo emits the rows that have changed since the cursor, as they were there. An obstacle spoils the snapshot
// unless it is tolerable.
func (r *snapshotter) undo(ctx context.Context, view *binlog.ConsistentView, tolerable func(*obstacle) bool) error {
	head, err := r.server.StrictHead(ctx)
	if err != nil {
		return err
	}
	set := collapse.NewSet(r.result.Projection.Schema)
	scanner := r.newScanner()
	scanner.emit = func(old collapse.Change) error {
		set.KeepFirst(old)
		if set.Size() < maxUndoBytes {
			return nil
		}
		full := set
		set = collapse.NewSet(r.result.Projection.Schema)
		return r.emitUndo(full)
	}
	r.result.ExactFrom = nil
	err = r.server.Scan(ctx, r.result.At.Position, &head, func(t *Transaction) error {
		scanner.definitionsOnly = view != nil && scanner.at.Position.Covers(view.Until)
		before := scanner.table
		ddlDuringRead := len(t.Statements) > 0 && scanner.at.Position.Covers(*r.result.Progress.Planned)
		found, err := scanner.pass(ctx, t)
		switch {
		case err != nil:
			return err
		case found != nil && !tolerable(found), ddlDuringRead && !selectsAlike(before, scanner.table):
			return ErrSpoiled
		case found != nil:
			r.result.ExactFrom = scanner.at.Clone()
		}
		return nil
	})
	if err != nil {
		return err
	}
	return r.emitUndo(set)
}

func (r *snapshotter) emitUndo(set *collapse.Set) error {
	step := change.Step{Kind: change.KindSnapshotUndo}
	if err := set.Encode(&step); err != nil || len(step.Rows) == 0 {
		return err
	}
	r.result.Undone = true
	r.result.Progress.Plain = cascade.StillPlain(r.result.Projection, r.result.Progress.Plain, step.Rows)
	return r.emit(step)
}

func (r *snapshotter) readInPlace(ctx context.Context) error {
	scanner := r.newScanner()
	if scanner.projection == nil {
		return ErrSpoiled
	}
	r.result.Projection = scanner.projection
	head, err := r.server.Head(ctx)
	if err != nil {
		return err
	}
	scanner.definitionsOnly = true
	err = r.server.Scan(ctx, r.result.At.Position, &head, func(t *Transaction) error {
		found, err := scanner.pass(ctx, t)
		if found != nil {
			return ErrSpoiled
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := r.server.AwaitVisible(ctx, r.result.At.Position); err != nil {
		return err
	}
	if err := r.read(ctx, scanner, 0, nil); err != nil {
		return err
	}
	return r.undo(ctx, nil, func(o *obstacle) bool { return !o.fromDDL })
}

// selectsAlike reports whether a SELECT written for one definition means the same in a later one.
func selectsAlike(table, later *schema.Table) bool {
	for _, column := range table.Columns {
		i := later.Index(column.ID)
		if i >= 0 && (later.Columns[i].Name != column.Name || later.Columns[i].Charset != column.Charset) {
			return false
		}
	}
	return table.Name == later.Name && table.Order() == later.Order()
}
