package capture

import (
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"cdcd/internal/binlog/schema"
	"cdcd/internal/capture/mysql"
	"cdcd/internal/capture/projection"
	"cdcd/internal/change"
)

// confirmer checks what DDL did.
//
// Invariant: a day that rests on DDL does not complete until the server has confirmed cdcd's prediction of it.
// The server can only show its present. So a table is confirmed at its last DDL: from there on its definition is
// the present one, and agreement confirms all the DDL before.
//
// Order:
//  1. The stream follows DDL as predicted, and marks the feed as unconfirmed.
//  2. Before the next transaction, a lookahead gathers evidence for every table with DDL up to the present.
//  3. At a table's last DDL, its definition and those of its ancestors are compared with the evidence, and sample
//     rows go to the sink, which compares them with the history.
//  4. If anything disagrees, the table is learned and read again as of that DDL. The days from the first
//     unconfirmed DDL up to it are a gap.
type confirmer struct {
	ledger *ledger
	source *mysql.Source
	group  *errgroup.Group
	// mispredicted holds the samples that the sink has rejected in an earlier run.
	mispredicted map[change.Misprediction]bool

	// evidence is what the lookaheads have found. lookedAfterGoal is set if the last began past a single run's goal.
	evidence        map[change.FeedID]*mysql.Evidence
	lookedAfterGoal bool
	// findings delivers those of the tracks that are catching up.
	findings chan finding
}

// finding is the outcome of one lookahead.
type finding struct {
	track    *track
	evidence map[change.FeedID]*mysql.Evidence
}

// lockedRetry is how long a table that another session has locked at the source streams on unconfirmed.
const lockedRetry = 5 * time.Second

// expectation is what the rows must look like just after some DDL. Capture can check it without the sink.
type expectation struct {
	at    mysql.Position
	empty bool
	// added holds the IDs of the new columns, in which every row must have the column's Fill.
	added []int
}

// newExpectation is for a feed whose projection is still that from before the DDL.
func newExpectation(f *Feed, table *schema.Table, at mysql.Position, empty bool) *expectation {
	expected := &expectation{at: at.Clone(), empty: empty}
	if f.projection == nil || f.projection.Table.Lineage != table.Lineage {
		return expected
	}
	for _, column := range table.Columns {
		if f.projection.Table.Index(column.ID) < 0 {
			expected.added = append(expected.added, column.ID)
		}
	}
	return expected
}

func (x *expectation) contradictedBy(e *mysql.Evidence, p *projection.Projection) bool {
	if x == nil || !x.at.Equal(e.At) || !e.HasRowsOf(p) {
		return false
	}
	return x.empty && !e.Empty() || !e.Filled(p, x.added)
}

// confirm judges the unconfirmed feeds whose last DDL the track being served has just passed.
func (c *confirmer) confirm(ctx context.Context, t *track) error {
	if t.looking {
		return nil
	}
	t.index.unconfirmed = slices.DeleteFunc(t.index.unconfirmed, func(f *Feed) bool {
		return f.Unconfirmed == 0 || f.state != streaming
	})
	var due []*Feed
	for _, f := range t.index.unconfirmed {
		if time.Now().After(f.confirmAfter) {
			due = append(due, f)
		}
	}
	if slices.ContainsFunc(due, c.lacksEvidence) {
		if err := c.lookAhead(ctx, t, due); err != nil || t.looking {
			return err
		}
	}
	for _, f := range due {
		evidence := c.evidence[f.Target]
		if !c.ledger.running.Position.Covers(evidence.At) {
			continue // it has more DDL to come
		}
		delete(c.evidence, f.Target)
		c.ledger.stirred = true
		if evidence.Inconclusive {
			f.confirmAfter = time.Now().Add(lockedRetry)
			continue
		}
		f.confirmAfter = time.Time{}
		c.judge(f, evidence)
		if c.ledger.replan { // definitions have been forgotten, which the others must not be judged by
			return nil
		}
	}
	return nil
}

// lacksEvidence reports whether a feed has none, or only such as can no longer be judged by.
func (c *confirmer) lacksEvidence(f *Feed) bool {
	evidence, at := c.evidence[f.Target], c.ledger.running.Position
	if evidence == nil {
		return true
	}
	return at.Covers(evidence.At) && (evidence.Inconclusive || !evidence.At.Covers(at))
}

// lookAhead gathers evidence for some feeds, and for all that have DDL ahead or will have once they exist. A track
// that is catching up may have days of binlog to look through, so it stands still while the others go on.
func (c *confirmer) lookAhead(ctx context.Context, t *track, feeds []*Feed) error {
	store := c.ledger.store
	request := evidenceRequest{
		source:  c.source,
		from:    t.cursor.Clone(),
		zone:    store.Zone,
		privacy: store.privacy(),
		known:   map[change.FeedID]projection.Projector{},
	}
	for _, f := range store.all() {
		request.known[f.Target] = store.projector(f)
	}
	for _, f := range feeds {
		request.due = append(request.due, f.Target)
	}
	if t.id == front {
		c.lookedAfterGoal = c.ledger.afterGoal
		evidence, err := request.gather(ctx)
		c.receive(finding{t, evidence})
		return err
	}
	t.looking = true
	c.group.Go(func() error {
		evidence, err := request.gather(ctx)
		if err != nil {
			return err
		}
		return send(ctx, c.findings, finding{t, evidence})
	})
	return nil
}

// receive takes the place of the earlier evidence, but for that which feeds at other cursors still wait with.
func (c *confirmer) receive(found finding) {
	found.track.looking = false
	isElsewhere := func(id change.FeedID) bool {
		f := c.ledger.store.feeds[id]
		return f != nil && f.Cursor != found.track.id && c.evidence[id] != nil
	}
	maps.DeleteFunc(c.evidence, func(id change.FeedID, _ *mysql.Evidence) bool { return !isElsewhere(id) })
	for id, evidence := range found.evidence {
		if !isElsewhere(id) {
			c.evidence[id] = evidence
		}
	}
}

// evidenceRequest is all that a lookahead needs, in a form that another goroutine may have.
type evidenceRequest struct {
	source  *mysql.Source
	from    *mysql.Cursor
	zone    string
	privacy *projection.Privacy
	known   map[change.FeedID]projection.Projector
	due     []change.FeedID
}

func (r evidenceRequest) gather(ctx context.Context) (map[change.FeedID]*mysql.Evidence, error) {
	lookahead, err := r.source.LookAhead(ctx, r.from)
	if err != nil {
		return nil, err
	}
	wanted := map[change.FeedID]projection.Projector{}
	for _, name := range lookahead.Redefined() {
		for _, entry := range r.source.Config.Select(name.Database, name.Table) {
			id := projection.FeedID(name, &entry)
			projector, exists := r.known[id]
			if !exists {
				projector = projection.Projector{Rules: projection.NewRules(name, &entry, r.zone), Privacy: r.privacy}
			}
			wanted[id] = projector
		}
	}
	for _, id := range r.due {
		wanted[id] = r.known[id]
	}
	return lookahead.Gather(ctx, wanted)
}

// awaitsDDL reports whether a single run should first stream on to some table's last DDL.
func (c *confirmer) awaitsDDL() bool {
	return !c.lookedAfterGoal && slices.ContainsFunc(c.ledger.index.unconfirmed, func(f *Feed) bool {
		return f.Unconfirmed != 0 && f.state == streaming && c.evidence[f.Target] != nil
	})
}

// departedMispredicted reports whether a table that has left a feed's name by a rename was found mispredicted.
func (c *confirmer) departedMispredicted(f *Feed) bool {
	evidence := c.evidence[f.Target]
	return evidence != nil && evidence.Departed != ""
}

func (c *confirmer) judge(f *Feed, evidence *mysql.Evidence) {
	running := c.ledger.running
	sample := change.Misprediction{Feed: f.Target, At: running.Position.String()}
	switch disagreement := evidence.Disagreement(running.Catalog); {
	case disagreement != "":
		c.reject(f, disagreement)
	case evidence.Departed != "":
		c.reject(f, evidence.Departed)
	case evidence.Unreadable:
		c.reject(f, "whether its rows can be read")
	case f.expected.contradictedBy(evidence, f.projection):
		c.reject(f, "its rows")
	case c.mispredicted[sample]:
		c.reject(f, "its rows")
		// The rows may as well have differed long before the DDL, through a write that was not logged.
		f.Snapshot.Checks = surprise{Reason: "a sample after DDL found changes that the binlog did not show"}
	default:
		// An upgrade confirms definitions alone. Rows of any age are for verify, which compares them all.
		afterDDL := !f.Inherited || f.expected != nil
		f.Unconfirmed, f.Inherited, f.expected = 0, false, nil
		if afterDDL && evidence.HasRowsOf(f.projection) && !evidence.Empty() && !f.Appends() && f.exact() {
			step := f.step(change.KindConfirm, c.ledger.period(f))
			step.At = sample.At
			step.Rows = evidence.Samples()
			c.ledger.pending.Add(step)
		}
	}
}

// reject has a table learned and read again, as of the running cursor.
func (c *confirmer) reject(f *Feed, disagreement string) {
	c.ledger.running.ForgetFamily(f.Source)
	c.ledger.requestSnapshot(f, "DDL did not do what cdcd took it to do, as to "+disagreement)
	f.Snapshot.Since = min(f.Snapshot.Since, f.Unconfirmed)
	if f.Inherited { // the earlier release may have been wrong ever since it last read the table
		f.Snapshot.Checks = surprise{Reason: "an earlier release misread DDL", Since: max(f.ReplayableFrom-1, 1)}
	}
	f.Created = false
}
